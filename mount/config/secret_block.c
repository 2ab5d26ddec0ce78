#include "mount/config/reader.h"

#include "fs/template/template.h"

#include <string.h>

static json_t *convert_provider(struct reader *reader, const struct node *node)
{
	static const char *const names[] = { "vault", "nomad", "local", NULL };
	int choice = convert_choice(reader, node, names);

	if (choice < 0)
		return NULL;
	if (!reader->sandbox || !streq(names[choice], "local"))
		return json_string(names[choice]);
	reader_fail(reader, node->place, "provider: a sandbox cannot name the embedded store");
	return NULL;
}

static int add_variable(struct reader *reader, const struct node *member, json_t *variables)
{
	if (!template_is_variable_name(member->name, strlen(member->name)))
		return reader_fail(reader, member->name_place,
				   "\"%.64s\" cannot name a variable; write VARIABLE = \"field\"",
				   member->name);
	if (json_object_get(variables, member->name))
		return reader_fail(reader, member->name_place, "%.64s is already set",
				   member->name);
	return json_object_set_new(variables, member->name, convert_string(reader, member));
}

static json_t *convert_variables(struct reader *reader, const struct node *node)
{
	const struct node *body = reader_only_body(reader, node);
	AUTO_JSON json_t *variables = json_object();

	if (!body)
		return reader_expected(reader, node, "a map such as { PGUSER = \"username\" }");
	for (const struct node *member = body->first; member; member = member->next)
		if (!node_is_ignored(member) && add_variable(reader, member, variables) < 0)
			return NULL;
	return json_object_size(variables) ? json_incref(variables) : json_null();
}

static const struct attribute attributes[] = {
	{ "path", .convert = convert_server_path },
	{ "provider", .convert = convert_provider },
	{ "env", .convert = convert_variables },
	{ "params", .convert = convert_fields },
	{ "fields", .convert = convert_strings },
	{ "base64", .convert = convert_strings },
	{ "once", .convert = convert_flag },
	{ "refresh_interval", convert_refresh_interval, .key = "refresh_interval_ms" },
	{ "rotate_before", convert_interval, .key = "rotate_before_ms" },
	{ "optional", .convert = convert_flag },
	{ "default", .convert = convert_fields },
	{ 0 },
};

static int check_combination(struct reader *reader, const struct node *body, const json_t *block)
{
	const char *provider = json_get_str(block, "provider");

	if (json_object_get(block, "default") && !json_object_get(block, "optional"))
		return reader_fail(reader, node_find(body, "default")->name_place,
				   "default needs optional = true");
	if (json_object_get(block, "params") && streq(provider, "nomad"))
		return reader_fail(reader, node_find(body, "params")->name_place,
				   "params makes a write, which a Nomad Variable does not take");
	return 0;
}

json_t *block_read_secret(struct reader *reader, const struct node *body)
{
	static const struct schema schema = { "in secret",
					      { attributes, change_attributes, place_attributes } };
	AUTO_JSON json_t *block = json_pack("{s:o}", "name", name_of_secret(reader, body));

	if (!block || reader_body(reader, body, &schema, block) < 0 ||
	    reader_require(reader, body, "path", "a secret") < 0 ||
	    check_combination(reader, body, block) < 0 || change_finish(reader, body, block) < 0)
		return NULL;
	return json_incref(block);
}
