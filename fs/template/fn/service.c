/* Service discovery. Tags and health are chosen here, so that one watch serves every choice. */
#include "fs/template/fetch.h"
#include "fs/template/fn/service_shapes.h"
#include "fs/template/fn/types.h"
#include "fs/template/regex.h"

#include <inttypes.h>
#include <string.h>

#define TAG "(?:(?P<tag>[\\w=:.-]+)\\.)?"
#define STATE "(?:any|passing|warning|critical|maintenance)?"

/* One function's argument. Its group "path" is what the provider is asked. */
static const struct form {
	enum provider_kind provider;
	const struct shape *shape;
	const char *pattern, *usage;
} forms[] = {
	{ PROVIDER_NOMAD, &shape_nomad_instances, "\\A" TAG "(?P<path>[\\w-]+" AT_PLACE ")\\z",
	  "[TAG.]NAME[@REGION]" },
	{ PROVIDER_NOMAD, &shape_nomad_services, "\\A(?P<path>" AT_PLACE ")\\z", "[@REGION]" },
	{ PROVIDER_CONSUL, &shape_consul_instances,
	  "\\A" TAG "(?P<path>[\\w-]+" CONSUL_OPTIONS AT_PLACE "(?P<near>~[\\w.-]+)?)"
	  "(?:\\|(?P<states>" STATE "(?:," STATE ")*))?\\z",
	  "[TAG.]NAME[?ns=NAMESPACE][@DATACENTER][~NEAR][|STATE,...], where a STATE is any, "
	  "passing, warning, critical or maintenance" },
	{ PROVIDER_CONSUL, &shape_consul_services, "\\A(?P<path>" CONSUL_OPTIONS AT_PLACE ")\\z",
	  "[?ns=NAMESPACE][@DATACENTER]" },
};
enum { NOMAD_SERVICE, NOMAD_SERVICES, CONSUL_SERVICE, CONSUL_SERVICES };

struct choice {
	struct str tag, states;
	bool any_case; /* as Consul compares tags */
};

static bool has_tag(const struct value *instance, const struct choice *choice)
{
	const struct value *tags = record_field(instance, "Tags");

	for (size_t i = 0; i < tags->count; i++) {
		struct str tag = tags->items[i].str;

		if (tag.len == choice->tag.len && (choice->any_case ? strncasecmp : strncmp)(
							  tag.data, choice->tag.data, tag.len) == 0)
			return true;
	}
	return false;
}

static bool has_state(const struct value *status, struct str states)
{
	for (struct str state; states.len;) {
		str_cut(states, str_of(","), &state, &states);
		if (str_is(state, "any") || (state.len && str_compare(state, status->str) == 0))
			return true;
	}
	return false;
}

static bool is_chosen(const struct value *instance, const void *context)
{
	const struct choice *choice = context;
	const struct value *status = record_field(instance, "Status");

	return (!choice->tag.len || has_tag(instance, choice)) &&
	       (!status ||
		has_state(status, choice->states.len ? choice->states : str_of("passing")));
}

/* `prefix` goes before the path. */
static struct value discover(struct run *run, const struct form *form, struct str argument,
			     struct str prefix)
{
	AUTO_REGEX struct regex *regex = regex_open(run, str_of(form->pattern), argument);
	AUTO_BUF struct buf text = { 0 };
	struct value path;

	if (!regex || !regex_find(regex, 0))
		return run_fail(run, "the argument is not of the form %s", form->usage);
	str_append(&text, prefix);
	str_append(&text, regex_named_group(regex, str_of("path")));
	path = value_str(str_of_buf(&text));
	return list_filter(
		run,
		fetch_value(run,
			    &(struct fetch){ .provider = form->provider,
					     .kind = QUERY_DISCOVER,
					     .path = &path,
					     .shape = regex_named_group(regex, str_of("near")).len
							      ? &shape_consul_nearest
							      : form->shape }),
		is_chosen,
		&(struct choice){ regex_named_group(regex, str_of("tag")),
				  regex_named_group(regex, str_of("states")),
				  form->provider == PROVIDER_CONSUL });
}

static bool are_set(struct run *run, const struct arguments *args)
{
	for (size_t i = 0; i < args->count; i++)
		run_is_set(run, &args->at[i]);
	return !run->failed;
}

/* Several arguments are parts of one. */
static struct value fn_discover(struct run *run, const struct arguments *args)
{
	AUTO_BUF struct buf joined = { 0 };
	const struct form *form = &forms[args->variant];

	if (!are_set(run, args))
		return VALUE_UNKNOWN;
	if (args->variant == CONSUL_SERVICE && (!args->count || !args->at[0].str.len))
		return value_list(run, form->shape->type, 0);
	for (size_t i = 0; i < args->count && run_fits(run, joined.len); i++) {
		buf_add_str(&joined, i && args->variant == CONSUL_SERVICE ? "|" : "");
		str_append(&joined, args->at[i].str);
	}
	return discover(run, form, str_of_buf(&joined), str_of(""));
}

static struct value fn_nomad_service(struct run *run, const struct arguments *args)
{
	const struct value *name = &args->at[args->count - 1];
	AUTO_BUF struct buf choose = { 0 };
	int64_t count;

	if (args->count == 3 && value_to_int(&args->at[0], &count) &&
	    args->at[1].kind == KIND_STRING) {
		buf_printf(&choose, "%" PRId64 "|", count);
		str_append(&choose, args->at[1].str);
		buf_add_char(&choose, '|');
	}
	if (name->kind != KIND_STRING || (args->count > 1 && !choose.len))
		return run_fail(run, "wants a service's name, or a count, a key and that name");
	return are_set(run, args)
		       ? discover(run, &forms[NOMAD_SERVICE], name->str, str_of_buf(&choose))
		       : VALUE_UNKNOWN;
}

static void add_to_group(struct run *run, struct value groups, struct value name, struct value item)
{
	const struct value *found = run->failed ? NULL : dict_get(groups.dict, name.str);
	struct value group = found ? *found : value_zero(&type_list);

	value_append(run, &group, item);
	dict_put(run, groups.dict, name, group);
}

static struct value fn_by_tag(struct run *run, const struct arguments *args)
{
	const struct value *list = &args->at[0];
	struct value groups = value_map(run, &type_map);

	for (size_t i = 0; i < list->count && run_step(run); i++) {
		const struct value *tags = record_field(&list->items[i], "Tags");

		if (!tags)
			return run_fail(run, "the argument is not a list of services");
		for (size_t j = 0; j < tags->count; j++)
			add_to_group(run, groups, tags->items[j], list->items[i]);
	}
	return groups;
}

const struct function functions_service[] = {
	{ "nomadService", "vv*", fn_nomad_service, 0, FUNCTION_SOURCE },
	{ "nomadServices", "s*", fn_discover, NOMAD_SERVICES, FUNCTION_SOURCE },
	{ "service", "s*", fn_discover, CONSUL_SERVICE, FUNCTION_SOURCE },
	{ "services", "s*", fn_discover, CONSUL_SERVICES, FUNCTION_SOURCE },
	{ "byTag", "l", fn_by_tag, 0, 0 },
	{ 0 },
};
