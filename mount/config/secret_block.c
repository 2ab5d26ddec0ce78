#include "mount/config/reader.h"

#include "fs/template/template.h"

#include <string.h>

static json_t *convert_provider(struct reader *reader, const struct item *item)
{
	const char *names[PROVIDER_KINDS + 1] = { 0 };
	const struct provider_type *type;
	int choice;

	/* The embedded store, which is the first, is listed last. */
	for (enum provider_kind kind = 1; kind <= PROVIDER_KINDS; kind++)
		names[kind - 1] = provider_name(kind % PROVIDER_KINDS);
	choice = convert_choice(reader, item, names);
	if (choice < 0)
		return NULL;
	type = provider_type((enum provider_kind)((choice + 1) % PROVIDER_KINDS));
	if (!reader->sandbox || type->logins)
		return json_string(type->name);
	reader_fail(reader, item->place, "provider: a sandbox cannot name %s", type->title);
	return NULL;
}

static int add_variable(struct reader *reader, const struct item *member, json_t *variables)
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

static json_t *convert_variables(struct reader *reader, const struct item *item)
{
	json_t *flag = item->kind < ITEM_LIST ? convert_flag(reader, item) : NULL;
	const struct item *body = flag ? NULL : reader_only_body(reader, item);
	AUTO_JSON json_t *variables = json_object();

	if (flag)
		return flag;
	if (!body)
		return reader_expected(reader, item,
				       "true, or a map such as { PGUSER = \"username\" }");
	for (const struct item *member = body->first; member; member = member->next)
		if (!item_is_ignored(member) && add_variable(reader, member, variables) < 0)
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

static int check_combination(struct reader *reader, const struct item *body, const json_t *block)
{
	const json_t *fields = json_object_get(block, "fields");
	enum provider_kind provider;

	if (json_object_get(block, "default") && !json_object_get(block, "optional"))
		return reader_fail(reader, item_find(body, "default")->name_place,
				   "default needs optional = true");
	if (json_get_bool(block, "env") && fields && !json_array_size(fields))
		return reader_fail(reader, item_find(body, "fields")->name_place,
				   "env = true takes only what fields names, which is nothing");
	if (json_object_get(block, "params") &&
	    provider_parse(json_get_str(block, "provider"), &provider) &&
	    provider_type(provider)->no_writes)
		return reader_fail(reader, item_find(body, "params")->name_place,
				   "params makes a write, which %s does not take",
				   provider_type(provider)->no_writes);
	return 0;
}

json_t *block_read_secret(struct reader *reader, const struct item *body)
{
	static const struct schema schema = {
		"in secret", { attributes, change_attributes, owner_attributes, place_attributes }
	};
	AUTO_JSON json_t *block = json_pack("{s:o}", "name", name_of_secret(reader, body));

	if (!block || reader_body(reader, body, &schema, block) < 0 ||
	    reader_require(reader, body, "path", "a secret") < 0 ||
	    check_combination(reader, body, block) < 0 || change_finish(reader, body, block) < 0)
		return NULL;
	return json_incref(block);
}
