/* What follows from the providers' descriptions of themselves. */
#include "tests/unit/config_support.h"

#include "backend/provider/table.h"

#include <string.h>

static void every_provider_describes_itself_wholly(void **state UNUSED)
{
	for (enum provider_kind kind = 0; kind < PROVIDER_KINDS; kind++) {
		const struct provider_type *type = provider_type(kind);

		assert_true(type->name && type->title && type->open);
		if (!type->logins)
			continue;
		assert_true(type->address_variable && type->token_variable);
		assert_true(provider_login(type, "token")->is_token);
		/* The host would open any other file that a sandbox named. */
		for (const struct login_method *login = type->logins; login->name; login++)
			for (const struct setting *row = login->settings; row && row->name; row++)
				if (login->in_sandbox &&
				    (row->type == SETTING_FILE || row->type == SETTING_DIRECTORY))
					assert_string_equal(row->name, "file");
	}
}

static void only_credentials_are_kept_from_tasks(void **state UNUSED)
{
	static const char *const secret[] = { "VAULT_TOKEN=",     "BAO_TOKEN=t",
					      "VAULT_MFA=t",      "BAO_MFA=t",
					      "NOMAD_TOKEN=t",    "NOMAD_TOKEN_web=t",
					      "NOMAD_HTTP_AUTH=t" };
	static const char *const plain[] = { "VAULT_ADDR=a",     "VAULT_TOKENS=t",
					     "BAO_TOKEN_PATH=p", "NOMAD_TOKENS=t",
					     "MY_VAULT_TOKEN=t", "BAO_HTTP_AUTH=t" };

	for (size_t i = 0; i < ARRAY_LEN(secret); i++)
		assert_true(provider_is_credential(secret[i]));
	for (size_t i = 0; i < ARRAY_LEN(plain); i++)
		assert_false(provider_is_credential(plain[i]));
}

static void list_own_file(void *list, const char *path, enum host_file_kind kind)
{
	if (str_after(path, "/own/"))
		buf_printf(list, "%s%s ", path + strlen("/own/"),
			   kind == HOST_DIRECTORY ? "/"
			   : kind == HOST_SOCKET  ? "="
						  : "");
}

static void expect_files(const json_t *json, const char *expected)
{
	AUTO_BUF struct buf list = { 0 };

	config_each_provider_file(json, list_own_file, &list);
	assert_string_equal(buf_str(&list), expected);
}

static void every_file_that_a_provider_opens_is_listed(void **state UNUSED)
{
	AUTO_JSON json_t *config = config_from(
		"vault { address = [\"https://v\", \"unix:///own/socket\"] ca_path = \"/own/cas\"\n"
		" client_cert = \"/own/cert\" client_key = \"/own/key\" namespace = \"/own/no\"\n"
		" auth \"approle\" { role_id_file = \"/own/role\" secret_id_file = \"/own/id\" } "
		"}\n"
		"task \"t\" { nomad { token_file = \"/own/token\" }\n"
		" vault { auth \"jwt\" { role = \"/own/no\" file = \"/own/jwt\" } } }",
		NULL);
	json_t *task = json_array_get(json_object_get(config, "tasks"), 0);

	expect_files(config, "socket= cas/ cert key role id jwt token ");
	expect_files(task, "jwt token ");
	setenv("SSL_CERT_DIR", "/own/a:/own/b", 1);
	expect_files(config, "socket= cas/ cert key role id a/ b/ jwt token ");
	json_object_set(task, "sandboxed", json_true());
	expect_files(task, "");
}

static bool is_valid(enum provider_kind provider, const char *text)
{
	AUTO_JSON json_t *auth = json_loads(text, 0, NULL);

	assert_non_null(auth);
	return provider_sandbox_login_is_valid(provider, auth);
}

#define AUTH(method, more) "{\"method\": \"" method "\", \"value\": \"t\"" more "}"

static void a_sandboxes_login_holds_only_what_its_spec_could_give(void **state UNUSED)
{
	assert_true(is_valid(PROVIDER_VAULT, AUTH("jwt", ", \"role\": \"r\", \"mount\": \"a/b\"")));
	assert_true(is_valid(PROVIDER_NOMAD, AUTH("token", "")));
	assert_false(is_valid(PROVIDER_NOMAD, AUTH("jwt", "")));
	assert_false(is_valid(PROVIDER_LOCAL, AUTH("token", "")));
	assert_false(is_valid(PROVIDER_VAULT, AUTH("cert", "")));
	assert_false(is_valid(PROVIDER_VAULT, AUTH("jwt", ", \"file\": \"/f\"")));
	assert_false(is_valid(PROVIDER_VAULT, AUTH("jwt", ", \"mount\": \"../sys\"")));
	assert_false(is_valid(PROVIDER_VAULT, AUTH("jwt", ", \"role\": 1")));
	assert_false(is_valid(PROVIDER_VAULT, AUTH("token", ", \"role\": \"r\"")));
	assert_false(is_valid(PROVIDER_VAULT, "{\"method\": \"token\", \"value\": \"\"}"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_provider_describes_itself_wholly),
		cmocka_unit_test(only_credentials_are_kept_from_tasks),
		IN_SCRATCH(every_file_that_a_provider_opens_is_listed),
		cmocka_unit_test(a_sandboxes_login_holds_only_what_its_spec_could_give),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
