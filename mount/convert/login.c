/* The Agent's auto_auth, or consul-template's ways to a token, as the task's own login. */
#include "mount/convert/conversion.h"

#include <strings.h>

#define MOUNT                                                                                      \
	{                                                                                          \
		METHOD "mount_path", "mount", VALUE_MOUNT                                          \
	}

static const struct login {
	const char *type; /* the Agent's; consul-template's have none, and are known by `needs` */
	const char *method;
	const char *needs[2];
	const char *removal; /* the setting, true by default, that has the Agent delete `removed` */
	const char *removed;
	struct value_rule rules[5];
} logins[] = {
	{ "approle",
	  "approle",
	  { METHOD_CONFIG "role_id_file_path" },
	  METHOD_CONFIG "remove_secret_id_file_after_reading",
	  METHOD_CONFIG "secret_id_file_path",
	  { MOUNT,
	    { METHOD_CONFIG "role_id_file_path", "role_id_file", VALUE_PATH },
	    { METHOD_CONFIG "secret_id_file_path", "secret_id_file", VALUE_PATH } } },
	{ "jwt",
	  "jwt",
	  { METHOD_CONFIG "role", METHOD_CONFIG "path" },
	  METHOD_CONFIG "remove_jwt_after_reading",
	  METHOD_CONFIG "path",
	  { MOUNT,
	    { METHOD_CONFIG "role", "role", VALUE_TEXT },
	    { METHOD_CONFIG "path", "file", VALUE_PATH } } },
	{ "kubernetes",
	  "kubernetes",
	  { METHOD_CONFIG "role" },
	  .rules = { MOUNT,
		     { METHOD_CONFIG "role", "role", VALUE_TEXT },
		     { METHOD_CONFIG "token_path", "file", VALUE_PATH } } },
	{ "cert", "cert", .rules = { MOUNT, { METHOD_CONFIG "name", "name", VALUE_TEXT } } },
	{ "aws",
	  "aws",
	  { METHOD_CONFIG "role" },
	  .rules = { MOUNT,
		     { METHOD_CONFIG "role", "role", VALUE_TEXT },
		     { METHOD_CONFIG "region", "region", VALUE_TEXT },
		     { METHOD_CONFIG "header_value", "header_value", VALUE_TEXT } } },
	{ "token_file",
	  "token",
	  { METHOD_CONFIG "token_file_path" },
	  .rules = { { METHOD_CONFIG "token_file_path", "file", VALUE_PATH } } },
	{ NULL,
	  "token",
	  { "vault.vault_agent_token_file" },
	  .rules = { { "vault.vault_agent_token_file", "file", VALUE_PATH } } },
	{ NULL,
	  "kubernetes",
	  { "vault.k8s_auth_role_name" },
	  .rules = { { "vault.k8s_service_mount_path", "mount", VALUE_MOUNT },
		     { "vault.k8s_auth_role_name", "role", VALUE_TEXT },
		     { "vault.k8s_service_account_token_path", "file", VALUE_PATH } } },
};

/* The first setting that it needs and lacks, or NULL. */
static const char *find_lack(const struct keys *top, const struct login *login)
{
	for (size_t i = 0; i < ARRAY_LEN(login->needs) && login->needs[i]; i++) {
		const struct item *item = keys_find(top, login->needs[i]);

		if (!item || (item_is_string(item) && !item->len))
			return login->needs[i];
	}
	return NULL;
}

static const struct login *find_login(const struct keys *top, const char *type)
{
	for (const struct login *login = logins; login < logins + ARRAY_LEN(logins); login++)
		if (login->type ? type && !strcasecmp(type, login->type)
				: !type && !find_lack(top, login))
			return login;
	return NULL;
}

static const char *find_problem(struct conversion *conversion, const struct login *login)
{
	struct keys *top = &conversion->top;

	if (!login)
		return "leasefs lacks this method";
	if (streq(login->type, "aws") &&
	    !streq(value_take(conversion, top, METHOD_CONFIG "type", VALUE_TEXT), "iam"))
		return "of AWS's methods leasefs has only \"iam\"";
	if (value_take_any(conversion, top, METHOD "wrap_ttl"))
		return "leasefs does not wrap its token";
	if (find_lack(top, login))
		return value_keep(conversion, xasprintf("%s is not set", find_lack(top, login)));
	return NULL;
}

static void write_auth(struct conversion *conversion, const struct login *login)
{
	struct keys *top = &conversion->top;
	const struct item *removed = keys_find(top, login->removed);

	hcl_gap(&conversion->out);
	hcl_open(&conversion->out, "vault", NULL);
	hcl_open(&conversion->out, "auth", login->method);
	value_move(conversion, top, "", login->rules);
	if (removed && streq(login->type, "approle") &&
	    value_take(conversion, top, METHOD_CONFIG "secret_id_response_wrapping_path",
		       VALUE_TEXT))
		hcl_literal(&conversion->out, "secret_id_wrapped", "true");
	if (removed &&
	    (!keys_find(top, login->removal) || value_take_true(conversion, top, login->removal)))
		left_note(conversion, removed,
			  "the Agent deletes this file once it has read it. Put it back: leasefs "
			  "leaves it in place, and reads it for each login");
	left_note_rest(conversion, top, METHOD);
	hcl_close(&conversion->out);
	hcl_close(&conversion->out);
	conversion->has_login = true;
}

void login_write(struct conversion *conversion)
{
	struct keys *top = &conversion->top;
	const char *type = value_take(conversion, top, METHOD "type", VALUE_TEXT);
	const struct login *login = find_login(top, type);
	const char *problem = type ? find_problem(conversion, login) : NULL;

	if (login && !problem)
		write_auth(conversion, login);
	if (!problem)
		return;
	hcl_gap(&conversion->out);
	left_note(
		conversion, keys_find(top, METHOD "type"),
		"the login cannot move: %s. Keep the Agent for that alone, and name its sink here: "
		"vault { auth \"token\" { file = \"PATH\" } }",
		problem);
	for (size_t i = 0; i < top->count; i++)
		if (str_after(top->at[i].path, METHOD))
			top->at[i].state = KEY_TAKEN;
}
