/* The `token` block: the Vault token of the task's own login, as a file and perhaps a variable. */
#include "mount/config/reader.h"

#include "fs/template/template.h"

static json_t *convert_variable(struct reader *reader, const struct item *item)
{
	AUTO_JSON json_t *name = convert_name(reader, item);

	if (!name)
		return NULL;
	if (item->kind == ITEM_BOOL ||
	    !template_is_variable_name(json_string_value(name), json_string_length(name)))
		return reader_expected(reader, item, "a variable's name, such as \"VAULT_TOKEN\"");
	return json_pack("{s:s}", json_string_value(name), "token");
}

static const struct attribute attributes[] = {
	{ "destination", name_of_destination, .key = "name" },
	{ "env", .convert = convert_variable },
	{ "validate", .refusal = "a token is never held back; only secret and template take it" },
	{ 0 },
};

json_t *block_read_token(struct reader *reader, const struct item *body)
{
	static const struct schema schema = {
		"in token", { attributes, change_attributes, owner_attributes, place_attributes }
	};
	AUTO_JSON json_t *block = json_pack("{s:s, s:b}", "name", "vault_token", "token", true);

	if (reader_body(reader, body, &schema, block) < 0 || change_finish(reader, body, block) < 0)
		return NULL;
	return json_incref(block);
}
