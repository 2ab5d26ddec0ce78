#include "tests/unit/config_support.h"

#include <sys/stat.h>
#include <uchar.h>

#define ADDRESS "VAULT_ADDR=https://v"

static void expect_source(const char *text, char *const *environment, const char *provider,
			  const char *part, const char *expected)
{
	AUTO_JSON json_t *config = config_from(text, environment);
	const json_t *source = json_object_get(json_object_get(config, "sources"), provider);

	expect_json(json_object_get(source, part), expected);
}

static void an_empty_file_is_a_configuration(UNUSED void **state)
{
	AUTO_JSON json_t *config = config_from("", VARIABLES("VAULT_SKIP_VERIFY=unused"));

	expect_json(config,
		    "{'log_format':0,'persist':true,'provider':'local','sources':{},'tasks':[]}");
}

static void settings_are_read_and_paths_made_absolute(UNUSED void **state)
{
	AUTO_JSON json_t *config =
		config_from("audit_log = \"audit.log\" metrics_address = \"[::1]:9477\"\n"
			    "log_level = \"DEBUG\" log_format = \"json\" persist = false\n"
			    "sandbox_socket = \"/run/s\"",
			    VARIABLES("LEASEFS_KEY_FILE=key"));
	AUTO_JSON json_t *own = config_from("key_file = \"/k\"", VARIABLES("LEASEFS_KEY_FILE=key"));

	expect_json(config,
		    "{'audit_log':'$PWD/audit.log','key_file':'$PWD/key','log_format':1,"
		    "'log_level':3,'metrics_address':'[::1]:9477','persist':false,"
		    "'provider':'local','sandbox_socket':'/run/s','sources':{},'tasks':[]}");
	assert_string_equal(json_get_str(own, "key_file"), "/k");
}

static void file_roots_are_absolute_and_may_be_none(UNUSED void **state)
{
	AUTO_JSON json_t *two = config_from("file_roots = [\"/etc/a\", \"/b\"]", NULL);
	AUTO_JSON json_t *none = config_from("file_roots = []", NULL);
	struct err err;

	expect_json(json_object_get(two, "file_roots"), "['/etc/a','/b']");
	expect_json(json_object_get(none, "file_roots"), "[]");
	assert_null(config_try("file_roots = [\"/a\", \"b\"]", NULL, &err));
	assert_string_equal(err.text,
			    "c.hcl:1:21: file_roots must be a list of absolute directories");
}

static void utf16_is_read_in_either_byte_order(UNUSED void **state)
{
	static const char16_t text[] = u"\ufeffaudit_log = \"/\u00e9\u20ac\U0001f511\"";

	for (int swapped = 0; swapped < 2; swapped++) {
		FILE *file = fopen("c.hcl", "w");
		AUTO_JSON json_t *config = NULL;
		struct err err;

		for (const char16_t *unit = text; *unit; unit++)
			fprintf(file, "%c%c", *unit >> 8 * swapped, *unit >> 8 * !swapped);
		fclose(file);
		config = config_load((const char *[]){ "c.hcl" }, 1, &(struct config_context){ 0 },
				     &err);
		assert_string_equal(json_get_str(config, "audit_log"), "/é€🔑");
	}
}

static void a_vault_block_gives_a_server_and_a_login(UNUSED void **state)
{
	static const char text[] =
		"vault {\n address = [\"https://a:8200/\", \"unix:///run/v.sock\"]\n"
		" ca_cert = \"ca.pem\" retry { backoff = \"1s\" max_backoff = \"1m\" }\n"
		" auth \"approle\" { role_id_file = \"r\" secret_id_file = \"/s\"\n"
		"  secret_id_wrapped = true mount = \"apps\" }\n}";

	expect_source(text, NULL, "vault", "server",
		      "{'addresses':['https://a:8200','unix:///run/v.sock'],'backoff_ms':1000,"
		      "'ca_cert':'$PWD/ca.pem','max_backoff_ms':60000,'provider':'vault'}");
	expect_source(text, VARIABLES("VAULT_TOKEN=t"), "vault", "auth",
		      "{'method':'approle','mount':'apps','role_id_file':'$PWD/r',"
		      "'secret_id_file':'/s','secret_id_wrapped':true}");
}

static void variables_fill_in_only_what_is_left_out(UNUSED void **state)
{
	char *const *all =
		VARIABLES(ADDRESS, "VAULT_NAMESPACE=n", "VAULT_CACERT=ca", "VAULT_CAPATH=/cas",
			  "VAULT_CACERT_BYTES=pem", "VAULT_CLIENT_CERT=/c", "VAULT_CLIENT_KEY=/k",
			  "VAULT_TLS_SERVER_NAME=s", "VAULT_SKIP_VERIFY=1");

	expect_source("", all, "vault", "server",
		      "{'addresses':['https://v'],'ca_cert':'$PWD/ca','ca_cert_bytes':'pem',"
		      "'ca_path':'/cas','client_cert':'/c','client_key':'/k','namespace':'n',"
		      "'provider':'vault','tls_server_name':'s','tls_skip_verify':true}");
	expect_source("vault { address = \"http://own\" ca_cert = \"/own\" namespace = \"\"\n"
		      "tls_skip_verify = false }",
		      all, "vault", "server",
		      "{'addresses':['http://own'],'ca_cert':'/own','client_cert':'/c',"
		      "'client_key':'/k','provider':'vault','tls_server_name':'s',"
		      "'tls_skip_verify':false}");
	expect_source("", VARIABLES(ADDRESS, "VAULT_AGENT_ADDR=http://agent"), "vault", "server",
		      "{'addresses':['http://agent'],'provider':'vault'}");
}

static void a_bao_variable_wins_even_when_empty(UNUSED void **state)
{
	AUTO_JSON json_t *hidden = config_from("", VARIABLES(ADDRESS, "BAO_ADDR="));

	assert_string_equal(json_get_str(hidden, "provider"), "local");
	expect_source(
		"", VARIABLES(ADDRESS, "BAO_ADDR=http://b", "VAULT_NAMESPACE=n", "BAO_NAMESPACE="),
		"vault", "server", "{'addresses':['http://b'],'provider':'vault'}");
	expect_source("", VARIABLES(ADDRESS, "VAULT_TOKEN=v", "BAO_TOKEN="), "vault", "auth",
		      "{'method':'token'}");
}

static void the_token_is_found_where_the_cli_finds_it(UNUSED void **state)
{
	assert_int_equal(mkdir("home", 0700), 0);
	expect_source("", VARIABLES(ADDRESS, "HOME=home"), "vault", "auth", "{'method':'token'}");
	write_file("home/.vault-token", "t");
	expect_source("", VARIABLES(ADDRESS, "HOME=home"), "vault", "auth",
		      "{'file':'$PWD/home/.vault-token','method':'token'}");
	expect_source("", VARIABLES(ADDRESS, "HOME=home", "BAO_TOKEN_PATH=/t"), "vault", "auth",
		      "{'file':'/t','method':'token'}");
	expect_source("vault { auth \"token\" {} }",
		      VARIABLES(ADDRESS, "HOME=home", "VAULT_TOKEN=v"), "vault", "auth",
		      "{'method':'token','value':'v'}");
}

static void nomad_needs_no_token_and_is_never_the_default(UNUSED void **state)
{
	char *const *variables = VARIABLES("NOMAD_ADDR=http://n", "NOMAD_TOKEN=t",
					   "NOMAD_REGION=eu", "NOMAD_NAMESPACE=web");
	AUTO_JSON json_t *config = config_from("nomad {}", NULL);

	assert_string_equal(json_get_str(config, "provider"), "local");
	expect_json(json_object_get(config, "sources"),
		    "{'nomad':{'auth':{'method':'none'},'server':{'addresses':"
		    "['http://127.0.0.1:4646'],'provider':'nomad'}}}");
	expect_source(
		"", variables, "nomad", "server",
		"{'addresses':['http://n'],'namespace':'web','provider':'nomad','region':'eu'}");
	expect_source("", variables, "nomad", "auth", "{'method':'token','value':'t'}");
	expect_source("nomad { token_file = \"/t\" }", variables, "nomad", "auth",
		      "{'file':'/t','method':'token'}");
}

static void a_bad_variable_is_named_but_not_shown(UNUSED void **state)
{
	struct err err;

	assert_null(config_try("", VARIABLES(ADDRESS, "VAULT_SKIP_VERIFY=yes"), &err));
	assert_string_equal(err.text, "VAULT_SKIP_VERIFY must be true or false");
	assert_null(config_try("", VARIABLES("BAO_ADDR=https://me:hunter2@v"), &err));
	assert_string_equal(err.text, "BAO_ADDR must be http://HOST[:PORT], https://HOST[:PORT] or "
				      "unix:///PATH");
}

static json_t *load_directory(struct err *err)
{
	return config_load((const char *[]){ "d/", "c.hcl" }, 2, &(struct config_context){ 0 },
			   err);
}

static void files_add_up_but_may_not_repeat_each_other(UNUSED void **state)
{
	AUTO_JSON json_t *config = NULL;
	struct err err;

	assert_int_equal(mkdir("d", 0700), 0);
	write_file("d/a.hcl", "task \"a\" { nomad { token_file = \"t\" } }\npersist = true");
	write_file("d/b.json", "{\"task\": {\"b\": {}}}");
	write_file("d/a.hcl.dpkg-old", "task \"a\" {}");
	write_file("d/.#a.hcl", "}");
	write_file("c.hcl", "vault { address = \"http://v\" }");
	config = load_directory(&err);
	assert_string_equal(json_get_str(config_pick_task(config, "b", &err), "provider"), "vault");
	expect_json(json_object_get(config_pick_task(config, "a", &err), "auth"),
		    "{'nomad':{'file':'$PWD/d/t','method':'token'}}");
	assert_null(config_pick_task(config, NULL, &err));
	assert_string_equal(err.text, "choose a task with --task: the configuration has a, b");
	assert_null(config_pick_task(config, "c", &err));
	assert_string_equal(err.text, "the configuration has no task \"c\", only a, b");

	write_file("c.hcl", "\ntask \"b\" {}");
	assert_null(load_directory(&err));
	assert_string_equal(err.text, "c.hcl:2:6: task \"b\" is already defined at d/b.json:1");
	write_file("c.hcl", "persist = false");
	assert_null(load_directory(&err));
	assert_string_equal(err.text, "c.hcl:1:1: persist is already set at d/a.hcl:2");
}

static void only_tasks_can_be_added(UNUSED void **state)
{
	AUTO_JSON json_t *tasks = NULL;
	struct err err;

	write_file("c.hcl", "task \"a\" {}\ntask \"b\" {}");
	tasks = config_load_tasks("c.hcl", "vault", &err);
	assert_string_equal(json_get_str(json_array_get(tasks, 1), "provider"), "vault");
	write_file("c.hcl", "task \"a\" {}\nvault {}");
	assert_null(config_load_tasks("c.hcl", "vault", &err));
	assert_contains(err.text, "c.hcl:2:1: only tasks can be added");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_SCRATCH(an_empty_file_is_a_configuration),
		IN_SCRATCH(settings_are_read_and_paths_made_absolute),
		IN_SCRATCH(file_roots_are_absolute_and_may_be_none),
		IN_SCRATCH(utf16_is_read_in_either_byte_order),
		IN_SCRATCH(a_vault_block_gives_a_server_and_a_login),
		IN_SCRATCH(variables_fill_in_only_what_is_left_out),
		IN_SCRATCH(a_bao_variable_wins_even_when_empty),
		IN_SCRATCH(the_token_is_found_where_the_cli_finds_it),
		IN_SCRATCH(nomad_needs_no_token_and_is_never_the_default),
		IN_SCRATCH(a_bad_variable_is_named_but_not_shown),
		IN_SCRATCH(files_add_up_but_may_not_repeat_each_other),
		IN_SCRATCH(only_tasks_can_be_added),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
