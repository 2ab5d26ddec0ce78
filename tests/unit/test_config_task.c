#include "backend/base/json_fold.h"
#include "tests/unit/config_support.h"

#include <signal.h>
#include <string.h>
#include <unistd.h>

static void a_bare_task_gets_the_defaults_and_stores_none(UNUSED void **state)
{
	struct task_spec *spec = spec_from("secret \"db\" { path = \"/a//b\" lazy = false }", NULL);
	const struct block_spec *db = &spec->blocks[0];

	assert_int_equal(spec->uid, geteuid());
	assert_false(spec->has_user || spec->has_group || spec->sandboxed);
	assert_int_equal(spec->startup_timeout_ms, 30000);
	assert_int_equal(spec->refresh_interval_ms, 60000);
	assert_int_equal(spec->kill_timeout_ms, 5000);
	assert_int_equal(spec->max_stale_ms, NEVER);
	assert_int_equal(spec->kill_signal, SIGTERM);
	expect_json(spec->env, "{}");
	assert_int_equal(db->query.provider, PROVIDER_LOCAL);
	assert_int_equal(db->query.kind, QUERY_READ);
	assert_string_equal(db->query.path, "a/b");
	assert_int_equal(db->mode, 0400);
	assert_int_equal(db->change.mode, CHANGE_RESTART);
	assert_int_equal(db->change.splay_ms, 5000);
	expect_json(db->json, "{'name':'db','path':'/a//b'}");
	assert_int_equal(json_object_size(spec->json), 7);
	task_spec_free(spec);
}

static void every_task_attribute_reaches_the_spec(UNUSED void **state)
{
	struct task_spec *spec =
		spec_from("user = \"root\" group = 4321 startup_timeout = \"1m30s\" max_stale = 0\n"
			  "refresh_interval = 5 kill_signal = \"int\" kill_timeout = \"250ms\"\n"
			  "vault { auth \"jwt\" { role = \"web\" file = \"./id.jwt\" } }\n"
			  "nomad { token_file = \"/run/token\" }\n"
			  "secret \"a\" { path = \"a\" }",
			  NULL);

	assert_string_equal(spec->user, "root");
	assert_true(spec->has_user && spec->has_group);
	assert_int_equal(spec->gid, 4321);
	assert_int_equal(spec->startup_timeout_ms, 90000);
	assert_int_equal(spec->max_stale_ms, 0);
	assert_int_equal(spec->refresh_interval_ms, 5000);
	assert_int_equal(spec->kill_signal, SIGINT);
	assert_int_equal(spec->kill_timeout_ms, 250);
	expect_json(spec->auth[PROVIDER_VAULT],
		    "{'file':'$PWD/id.jwt','method':'jwt','role':'web'}");
	expect_json(spec->auth[PROVIDER_NOMAD], "{'file':'/run/token','method':'token'}");
	assert_int_equal(spec->blocks[0].mode, 0440);
	assert_int_equal(spec->blocks[0].gid, 4321);
	task_spec_free(spec);
}

static void a_uid_without_an_account_is_its_own_group(UNUSED void **state)
{
	struct task_spec *spec = spec_from("user = 3999999", NULL);

	assert_int_equal(spec->uid, 3999999);
	assert_int_equal(spec->gid, 3999999);
	assert_null(spec->user);
	task_spec_free(spec);
}

static void every_secret_attribute_reaches_the_spec(UNUSED void **state)
{
	struct task_spec *spec = spec_from(
		"secret \"tls\" {\n"
		"  path = \"pki/issue/web\" provider = \"vault\" env = { CERT = \"certificate\" }\n"
		"  params { ttl = 60 ips = [\"::1\",] big = 18446744073709551616 ratio = 1.10 }\n"
		"  base64 = [\"der\"] rotate_before = \"10m\" optional = true\n"
		"  default = { pin = 007, on = true, nul = \"a\\u0000b\" }\n"
		"  uid = 1000 gid = 1001 splay = 0 wait { min = \"1s\" max = \"5s\" }\n"
		"}",
		NULL);
	const struct block_spec *tls = &spec->blocks[0];

	assert_int_equal(tls->query.provider, PROVIDER_VAULT);
	assert_int_equal(tls->query.kind, QUERY_WRITE);
	expect_json(tls->query.params,
		    "{'big':18446744073709551616,'ips':['::1'],'ratio':1.10,'ttl':60}");
	expect_json(tls->env, "{'CERT':'certificate'}");
	expect_json(tls->base64, "['der']");
	expect_json(tls->defaults, "{'nul':'a\\u0000b','on':true,'pin':'007'}");
	assert_true(tls->optional && tls->sets_env);
	assert_int_equal(tls->rotate_before_ms, 600000);
	assert_int_equal(tls->uid, 1000);
	assert_int_equal(tls->gid, 1001);
	assert_int_equal(tls->mode, 0440);
	assert_int_equal(tls->change.splay_ms, 0);
	assert_int_equal(tls->change.wait_min_ms, 1000);
	assert_int_equal(tls->change.wait_max_ms, 5000);
	task_spec_free(spec);
}

static void a_block_from_a_nomad_job_works(UNUSED void **state)
{
	struct task_spec *spec = spec_from(
		"template {\n"
		"  data = \"A=[[ 1 ]]\" destination = \"${NOMAD_SECRETS_DIR}/app.env\"\n"
		"  env = \"true\" once = true perms = 644 uid = -1 gid = -1 vault_grace = \"15s\"\n"
		"  left_delimiter = \"[[\" right_delimiter = \"]]\" error_on_missing_key = false\n"
		"  change_mode = \"script\" change_signal = \"SIGHUP\" wait { min = \"2s\" }\n"
		"  change_script { command = \"bin/reload\" args = [\"-p\", \"${PID}\", 1] }\n"
		"}",
		NULL);
	const struct block_spec *block = &spec->blocks[0];

	assert_string_equal(block->name, "app.env");
	assert_true(block->template && block->sets_env && block->once);
	assert_int_equal(block->mode, 0644);
	assert_int_equal(block->uid, spec->uid);
	assert_int_equal(block->change.mode, CHANGE_SCRIPT);
	assert_int_equal(block->change.signal, 0);
	assert_int_equal(block->change.wait_max_ms, 8000);
	expect_json(block->change.script,
		    "{'args':['-p','${PID}','1'],'command':'$PWD/bin/reload',"
		    "'fail_on_error':false,'file':'bin/reload','timeout_ms':5000}");
	task_spec_free(spec);
}

static void expect_member(const char *body, const char *name, const char *expected)
{
	struct task_spec *spec = spec_from(body, NULL);

	expect_json(json_object_get(spec->json, name), expected);
	task_spec_free(spec);
}

static void how_to_restart_reaches_the_spec(void **state UNUSED)
{
	const char *all =
		"env { PORT = 8080 } ready { http = \"http://localhost:${PORT}/up\" }\n"
		"listen = [\"[::1]:81\", \":${PORT}\"] overlap = true restart_group = \"a/b\"\n"
		"restart_group_size = \"3\" restart_by = \"Nomad\" shutdown_delay = 5";

	expect_member(all, "ready", "{'http':'http://localhost:8080/up','timeout_ms':30000}");
	expect_member(all, "listen", "['[::1]:81',':8080']");
	expect_member(all, "overlap", "true");
	expect_member(all, "restart_group", "'a/b'");
	expect_member(all, "restart_group_size", "3");
	expect_member(all, "restart_by", "'nomad'");
	expect_member(all, "shutdown_delay_ms", "5000");
	expect_member("listen = \"0.0.0.0:1\"", "listen", "['0.0.0.0:1']");
	expect_member("overlap = true ready { notify = true timeout = \"2s\" }", "ready",
		      "{'notify':true,'timeout_ms':2000}");
	expect_member("ready { notify = false command = [\"./up\", \"a/${B}\", 1] }", "ready",
		      "{'command':['$PWD/up','a/${B}','1'],'timeout_ms':30000}");
}

static void validate_is_read_like_a_script(void **state UNUSED)
{
	struct task_spec *spec = spec_from(
		"secret \"a\" { path = \"a\" validate { command = \"/bin/x\" timeout = 1 } }\n"
		"template { destination = \"b\" data = \"\"\n"
		"  validate { command = \"local/b\" args = [\"${C}\"] } }",
		NULL);

	expect_json(spec->blocks[0].validate, "{'args':[],'command':'/bin/x','timeout_ms':1000}");
	expect_json(spec->blocks[1].validate,
		    "{'args':['${C}'],'command':'$PWD/local/b','file':'b','timeout_ms':10000}");
	task_spec_free(spec);
}

static void a_block_picks_its_fields_and_its_own_interval(void **state UNUSED)
{
	struct task_spec *spec = spec_from(
		"secret \"a\" { path = \"a\" fields = [\"x\", \"y\"] refresh_interval = \"2s\" }\n"
		"secret \"b\" { path = \"b\" once = true }\n"
		"template { destination = \"c\" data = \"\" refresh_interval = 3 }",
		NULL);

	expect_json(spec->blocks[0].json,
		    "{'fields':['x','y'],'name':'a','path':'a','refresh_interval_ms':2000}");
	expect_json(spec->blocks[1].json, "{'name':'b','once':true,'path':'b'}");
	expect_json(spec->blocks[2].json, "{'name':'c','refresh_interval_ms':3000,'template':''}");
	task_spec_free(spec);
}

static void the_signal_is_sighup_unless_it_is_named(void **state UNUSED)
{
	struct task_spec *spec =
		spec_from("secret \"a\" { path = \"a\" change_mode = \"signal\" }", NULL);

	assert_int_equal(spec->blocks[0].change.signal, SIGHUP);
	task_spec_free(spec);
}

static void a_block_from_vault_agent_works(UNUSED void **state)
{
	struct task_spec *spec = spec_from(
		"template { contents = \"x\" destination = \"a\" create_dest_dirs = true\n"
		"  backup = true wait = \"2s:6s\" command_timeout = \"30s\" user = \"root\"\n"
		"  function_denylist = [\"plugin\"] perms = 0600 }",
		NULL);

	expect_json(spec->blocks[0].json,
		    "{'name':'a','perms':384,'template':'x','uid':0,'wait_ms':[2000,6000]}");
	task_spec_free(spec);
}

static void either_kind_of_block_can_be_lazy(UNUSED void **state)
{
	struct task_spec *spec =
		spec_from("secret \"a\" { path = \"a\" lazy = true }\n"
			  "template { destination = \"b\" data = \"\" lazy = true }",
			  NULL);

	assert_true(spec->blocks[0].lazy && spec->blocks[1].lazy);
	task_spec_free(spec);
}

static void destinations_lose_nomads_directories(UNUSED void **state)
{
	static const char *const cases[][2] = {
		{ "secrets/a", "a" },
		{ "local/conf.d//./a", "conf.d/a" },
		{ "./local/a", "a" },
		{ "/local/a", "a" },
		{ "/secrets/a", "a" },
		{ "${NOMAD_TASK_DIR}/a", "a" },
		{ "$${NOMAD_SECRETS_DIR}/.env", ".env" },
		{ "${NOMAD_ALLOC_DIR}/a", "alloc/a" },
		{ "local/secrets/a", "secrets/a" },
		{ "secrets", "secrets" },
		{ "local/${WHO}.conf", "me.conf" },
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		AUTO_FREE char *body =
			xasprintf("template { data = \"\" destination = \"%s\" }", cases[i][0]);
		struct task_spec *spec = spec_from(body, VARIABLES("WHO=me", "NOMAD_TASK_DIR=/x"));

		assert_string_equal(spec->blocks[0].name, cases[i][1]);
		task_spec_free(spec);
	}
}

/* Where no variable is replaced, these are the bytes that Nomad 1.11 makes of the same text. */
static void template_text_is_read_as_hcl_reads_it(UNUSED void **state)
{
	static const char *const cases[][2] = {
		{ "\"a\\n\\t\\\"\\\\\\u00e9\\U0001F600\\ud83d\\ude00\"", "a\n\t\"\\é😀😀" },
		{ "<<EOT\n  a \\n\n  EOT", "  a \\n\n" },
		{ "<<-EOT\n    a\n\n      \n  \n      b\n\t\t\t\t\tc\n    EOT",
		  "a\n\n      \n  \n  b\n\tc\n" },
		{ "<<EOT\nEOTX\n# EOT\nEOT", "EOTX\n# EOT\n" },
		{ "<<EOT\nEOT", "" },
		{ "\"$${OWN} $$${C} %%{x} $$ %% ${attr.x}\"", "${OWN} $${C} %{x} $$ %% ${attr.x}" },
		{ "\"${HOME} ${X:-1} %{Referer}i\"", "${HOME} ${X:-1} %{Referer}i" },
		{ "\"${OWN} ${ var.v }\"", "/home/me/own 7" },
		{ "\"{{ `${HOME}` }} ${HOME}\"", "{{ `/home/me` }} ${HOME}" },
		{ "file(\"t.tpl\")", "${OWN}\r\n" },
		{ "\"${file(\"./t.tpl\")}\"", "${OWN}\r\n" },
	};

	write_file("t.tpl", "${OWN}\r\n");
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		AUTO_FREE char *body = xasprintf("template { destination = \"a\" data = %s\n}\n"
						 "env { OWN = \"${HOME}/own\" var.v = 7 }",
						 cases[i][0]);
		struct task_spec *spec = spec_from(body, VARIABLES("HOME=/home/me"));
		AUTO_JSON json_t *block = json_unfold(spec->blocks[0].json);

		assert_string_equal(json_get_str(block, "template"), cases[i][1]);
		task_spec_free(spec);
	}
}

static void bytes_that_are_no_utf8_survive_storing(UNUSED void **state)
{
	struct template_output output = { 0 };
	struct task_spec *spec;
	struct err err;

	write_file("t.tpl", "\xff\xfe\xe9{{ env \"V\" }}");
	spec = spec_from("template { destination = \"a\" source = \"t.tpl\" }",
			 VARIABLES("V=\xc3("));
	assert_int_equal(template_render(spec->blocks[0].template,
					 &(struct template_input){ .env = spec->env,
								   .time_limit_ms = MINUTE },
					 &output, &err),
			 TEMPLATE_RENDERED);
	assert_string_equal(buf_str(&output.text), "\xff\xfe\xe9\xc3(");
	buf_free(&output.text);
	task_spec_free(spec);
}

static void templates_see_the_callers_variables_but_no_token(UNUSED void **state)
{
	struct task_spec *spec =
		spec_from("env { A = \"own\" }",
			  VARIABLES("A=1", "B=2", "VAULT_TOKEN=t", "BAO_TOKEN=t", "NOMAD_TOKEN=t",
				    "NOMAD_TOKEN_db=t", "NOMAD_HTTP_AUTH=u:p"));

	expect_json(spec->env, "{'A':'own','B':'2'}");
	task_spec_free(spec);
}

static void the_daemons_variables_reach_its_settings_but_no_task(UNUSED void **state)
{
	const struct config_context context = { .environment = VARIABLES("DIR=/keys") };
	const char *const path = "c.hcl";
	AUTO_JSON json_t *config = NULL;
	struct task_spec *spec;
	struct err err;

	write_file(path, "key_file = \"${DIR}/k\"\ntask \"t\" {}");
	config = config_load(&path, 1, &context, &err);
	assert_string_equal(json_get_str(config, "key_file"), "/keys/k");
	spec = spec_after_storing(config_pick_task(config, NULL, &err));
	expect_json(spec->env, "{}");
	task_spec_free(spec);
	write_file(path, "task \"t\" { secret \"a\" { path = \"${DIR}\" } }");
	assert_null(config_load(&path, 1, &context, &err));
	assert_contains(err.text, "c.hcl:1:33: ${DIR} is not set");
}

static json_t *blocks_of(const char *text)
{
	AUTO_JSON json_t *config = config_from(text, NULL);

	return json_incref(
		json_object_get(json_array_get(json_object_get(config, "tasks"), 0), "blocks"));
}

static void every_way_to_save_a_file_gives_the_same_blocks(UNUSED void **state)
{
	static const char *const spellings[] = {
		"task \"t\" {\n template {\n destination = \"a\"\n data = <<EOT\né\nEOT\n perms = "
		"\"0600\"\n change_mode = \"signal\"\n change_signal = \"SIGHUP\"\n}\n}\n",
		"\xef\xbb\xbf# a\r\n// b\r\n/* c\r\n*/task t {\r\n\ttemplate "
		"{\r\n\tdestination\t=\t"
		"\"a\",\r\n data = <<-EOT \r\n\t\té\r\n\tEOT\t\r\n perms = 600, change_mode = "
		"\"Signal\", change_signal = \"sighup\", }}",
		"task \"t\" {\r template = {\r destination = \"a\"\r data = <<EOT\ré\rEOT\r perms "
		"= "
		"\"600\"\xc2\xa0"
		"change_mode = \"signal\" change_signal = \"HUP\" splay = null }\r}",
		"{\"task\": {\"t\": {\"//\": \"a\", \"template\": [{\"destination\": \"a\", "
		"\"data\": "
		"\"\\u00e9\\n\", \"perms\": 600, \"change_mode\": \"signal\", \"change_signal\": "
		"1,},]}}}",
		"\xef\xbb\xbf{\"task\": [{\"t\": [{\"template\": {\"destination\": "
		"\"secrets\\/a\", "
		"\"data\": \"é\\n\", \"perms\": \"0600\", \"change_mode\": \"signal\",\r\n"
		"\"change_signal\": \"hup\"}}]}]}",
	};

	for (size_t i = 0; i < ARRAY_LEN(spellings); i++) {
		AUTO_JSON json_t *blocks = blocks_of(spellings[i]);

		expect_json(blocks, "[{'change_mode':'signal','change_signal':1,'name':'a',"
				    "'perms':384,'template':'é\\n'}]");
	}
}

static void comments_and_nulls_set_no_variable_but_are_data_in_params(UNUSED void **state)
{
	struct task_spec *spec = spec_from(
		"env { \"//\" = \"for ${NAME}\" A = null B = 1 }\n"
		"secret a { path = \"p\" env { \"//\" = \"why\" C = null D = \"d\" } }\n"
		"secret b { path = \"p\" env { C = null } params { \"//\" = 1 n = null } }",
		NULL);

	expect_json(spec->env, "{'A':null,'B':'1'}");
	expect_json(spec->blocks[0].env, "{'D':'d'}");
	assert_false(spec->blocks[1].sets_env);
	expect_json(spec->blocks[1].query.params, "{'//':1,'n':null}");
	task_spec_free(spec);
}

static void a_spec_from_a_newer_leasefs_is_refused_by_name(UNUSED void **state)
{
	AUTO_JSON json_t *newer = json_pack("{s:i}", "format", 2), *empty = json_object();
	struct err err;

	assert_null(task_spec_decode(newer, &err));
	assert_contains(err.text, "format 2, from a newer leasefs");
	assert_null(task_spec_decode(empty, &err));
	assert_contains(err.text, "damaged");
}

static void a_stored_spec_cannot_name_what_a_configuration_cannot(UNUSED void **state)
{
	static const char *const names[] = { "",         "/a",           "a/",
					     "a//b",     "./a",          "a/..",
					     ".environ", ".leasefs/env", ".manifest.json" };
	AUTO_JSON json_t *config = config_from("task t { secret a { path = \"p\" } }", NULL);
	json_t *task = json_array_get(json_object_get(config, "tasks"), 0);
	json_t *block = json_array_get(json_object_get(task, "blocks"), 0);
	struct err err;

	for (size_t i = 0; i < ARRAY_LEN(names); i++) {
		json_object_set_new(block, "name", json_string(names[i]));
		assert_null(task_spec_decode(task, &err));
		assert_string_equal(err.text, "damaged task spec: no valid block name");
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_SCRATCH(a_bare_task_gets_the_defaults_and_stores_none),
		IN_SCRATCH(every_task_attribute_reaches_the_spec),
		IN_SCRATCH(a_uid_without_an_account_is_its_own_group),
		IN_SCRATCH(every_secret_attribute_reaches_the_spec),
		IN_SCRATCH(a_block_from_a_nomad_job_works),
		IN_SCRATCH(how_to_restart_reaches_the_spec),
		IN_SCRATCH(validate_is_read_like_a_script),
		IN_SCRATCH(a_block_picks_its_fields_and_its_own_interval),
		IN_SCRATCH(the_signal_is_sighup_unless_it_is_named),
		IN_SCRATCH(a_block_from_vault_agent_works),
		IN_SCRATCH(either_kind_of_block_can_be_lazy),
		IN_SCRATCH(destinations_lose_nomads_directories),
		IN_SCRATCH(template_text_is_read_as_hcl_reads_it),
		IN_SCRATCH(bytes_that_are_no_utf8_survive_storing),
		IN_SCRATCH(templates_see_the_callers_variables_but_no_token),
		IN_SCRATCH(the_daemons_variables_reach_its_settings_but_no_task),
		IN_SCRATCH(every_way_to_save_a_file_gives_the_same_blocks),
		IN_SCRATCH(comments_and_nulls_set_no_variable_but_are_data_in_params),
		IN_SCRATCH(a_spec_from_a_newer_leasefs_is_refused_by_name),
		IN_SCRATCH(a_stored_spec_cannot_name_what_a_configuration_cannot),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
