#include "fs/template/fn/service_shapes.h"

#define RECORD(go_name, ...)                                                                       \
	(&(const struct type){                                                                     \
		.name = (go_name), .kind = KIND_STRUCT, .fields = FIELDS(__VA_ARGS__) })
#define LIST(go_name) (&(const struct type){ .name = (go_name), .kind = KIND_LIST })

static int compare_field(const void *left, const void *right, const char *name)
{
	return shape_compare_strings(record_field(left, name), record_field(right, name));
}

static int compare_names(const void *left, const void *right)
{
	return compare_field(left, right, "Name");
}

static int compare_nodes_then_ids(const void *left, const void *right)
{
	int order = compare_field(left, right, "Node");

	return order ? order : compare_field(left, right, "ID");
}

static const struct shape tags = { LIST("dependency.ServiceTags"), PARTS(&shape_string),
				   shape_compare_strings };
static const struct shape strings = { &type_strings, PARTS(&shape_string), NULL };

static const struct shape nomad_instance = {
	.type = RECORD("*dependency.NomadService", "ID", "Name", "Node", "Address", "Port",
		       "Datacenter", "Tags", "JobID", "AllocID"),
	.parts = PARTS(&shape_string, &shape_string, &shape_string, &shape_string, &shape_int,
		       &shape_string, &tags, &shape_string, &shape_string),
};
static const struct shape nomad_service = {
	.type = RECORD("*dependency.NomadServicesSnippet", "Name", "Tags"),
	.parts = PARTS(&shape_string, &tags),
};

static const struct shape address = {
	.type = RECORD("api.ServiceAddress", "Address", "Port"),
	.parts = PARTS(&shape_string, &shape_int),
};
static const struct shape addresses = {
	.type = &(const struct type){ .name = "map[string]api.ServiceAddress", .kind = KIND_MAP },
	.parts = PARTS(&address),
};
static const struct shape weights = {
	.type = RECORD("api.AgentWeights", "Passing", "Warning"),
	.parts = PARTS(&shape_int, &shape_int),
};
static const struct shape check = {
	.type = RECORD("*api.HealthCheck", "Node", "CheckID", "Name", "Status", "Notes", "Output",
		       "ServiceID", "ServiceName", "ServiceTags", "Type", "CreateIndex",
		       "ModifyIndex"),
	.parts = PARTS(&shape_string, &shape_string, &shape_string, &shape_string, &shape_string,
		       &shape_string, &shape_string, &shape_string, &strings, &shape_string,
		       &shape_uint64, &shape_uint64),
};
static const struct shape checks = { LIST("api.HealthChecks"), PARTS(&check), NULL };
static const struct shape consul_instance = {
	.type = RECORD("*dependency.HealthService", "Node", "NodeID", "NodeAddress",
		       "NodeTaggedAddresses", "NodeMeta", "ServiceMeta", "Address",
		       "ServiceTaggedAddresses", "ID", "Name", "Tags", "Checks", "Status", "Port",
		       "Weights"),
	.parts = PARTS(&shape_string, &shape_string, &shape_string, &shape_string_map,
		       &shape_string_map, &shape_string_map, &shape_string, &addresses,
		       &shape_string, &shape_string, &tags, &checks, &shape_string, &shape_int,
		       &weights),
};
static const struct shape consul_service = {
	.type = RECORD("*dependency.CatalogSnippet", "Name", "Tags"),
	.parts = PARTS(&shape_string, &tags),
};
static const struct type type_consul_instances = { .name = "[]*dependency.HealthService",
						   .kind = KIND_LIST };

const struct shape shape_nomad_instances = { LIST("[]*dependency.NomadService"),
					     PARTS(&nomad_instance), NULL };
const struct shape shape_nomad_services = { LIST("[]*dependency.NomadServicesSnippet"),
					    PARTS(&nomad_service), compare_names };
const struct shape shape_consul_instances = { &type_consul_instances, PARTS(&consul_instance),
					      compare_nodes_then_ids };
const struct shape shape_consul_nearest = { &type_consul_instances, PARTS(&consul_instance), NULL };
const struct shape shape_consul_services = { LIST("[]*dependency.CatalogSnippet"),
					     PARTS(&consul_service), compare_names };
