#include "backend/base/limits.h"
#include "tests/unit/config_support.h"

#include <errno.h>
#include <string.h>
#include <sys/resource.h>

/* Work that is quadratic in a spec of 1 MiB would meet this cap. */
#define CPU_SECONDS 20

#define LOGIN "vault { auth \"jwt\" { role = \"web\" file = \"${DIR}/id.jwt\" } }\n"

static bool supply(UNUSED void *context, const char *name, struct buf *out)
{
	static const char *const files[][2] = {
		{ "/secrets/id.jwt", "a.b.c\n" },
		{ "token", "t" },
		{ "local/t.tpl", "text" },
		{ "empty", "\n" },
		{ "binary", "a\nb" },
	};

	if (streq(name, "huge"))
		buf_printf(out, "%*s", (int)LIMIT_SANDBOX_CONFIG_BYTES + 1, "");
	for (size_t i = 0; i < ARRAY_LEN(files); i++)
		if (streq(name, files[i][0]))
			buf_add_str(out, files[i][1]);
	return out->len;
}

static json_t *load(const char *text, json_t **files, struct err *err)
{
	const struct config_sandbox sandbox = {
		.name = "spec",
		.text = text,
		.len = strlen(text),
		.environment = VARIABLES("DIR=/secrets", "NOMAD_TOKEN=t"),
		.uid_map = "         0     100000       1000\n      2000          7          1\n",
		.read = supply,
	};

	return config_load_sandboxed(&sandbox, files, err);
}

static void expect_refusal(const char *text, const char *error)
{
	AUTO_JSON json_t *files = NULL;
	struct err err;

	if (load(text, &files, &err))
		fail_msg("accepted: %.200s", text);
	assert_contains(err.text, error);
	assert_int_not_equal(err.code, ENOENT);
}

/* A rule holds for a bare body and for a task block alike. */
static void expect_refused_body(const char *body, const char *error)
{
	AUTO_FREE char *block = xasprintf("task \"t\" {\n%s\n}", body);

	expect_refusal(body, error);
	expect_refusal(block, error);
}

static void a_spec_comes_back_with_its_files_inline(UNUSED void **state)
{
	static const char body[] =
		LOGIN "nomad { token_file = \"token\" }\n"
		      "secret \"db\" { path = \"db\" }\n"
		      "template { source = \"local/t.tpl\" destination = \"a\" }\n"
		      "template { data = file(\"local/t.tpl\") destination = \"b\" }";
	AUTO_FREE char *block = xasprintf("task \"web\" { %s }", body);

	for (int is_block = 0; is_block < 2; is_block++) {
		struct err err;
		AUTO_JSON json_t *files = NULL, *task = load(is_block ? block : body, &files, &err);
		struct task_spec *spec = spec_after_storing(task);

		assert_true(spec->sandboxed);
		assert_string_equal(spec->name, is_block ? "web" : "task");
		assert_int_equal(spec->blocks[0].query.provider, PROVIDER_VAULT);
		assert_string_equal(json_get_str(json_array_get(json_object_get(task, "blocks"), 2),
						 "template"),
				    "text");
		expect_json(spec->env, "{'DIR':'/secrets'}");
		expect_json(json_object_get(task, "auth"),
			    "{'nomad':{'method':'token','value':'t'},"
			    "'vault':{'method':'jwt','role':'web','value':'a.b.c'}}");
		expect_json(files, "[{'login':'vault','name':'/secrets/id.jwt'},"
				   "{'login':'nomad','name':'token'},{'name':'local/t.tpl'}]");
		task_spec_free(spec);
	}
}

static void files_are_asked_for_all_at_once_and_never_read_from_the_host(UNUSED void **state)
{
	AUTO_JSON json_t *files = NULL;
	struct err err;

	write_file("on-host", "secret");
	assert_null(load("nomad { token_file = \"on-host\" }\n"
			 "vault { auth \"kubernetes\" { role = \"r\" } }\n"
			 "template { source = \"on-host\" destination = \"a\" }",
			 &files, &err));
	assert_int_equal(err.code, ENOENT);
	assert_string_equal(err.text, "spec:1:9: the sandbox did not supply on-host");
	expect_json(files, "[{'login':'nomad','name':'on-host'},{'login':'vault','name':"
			   "'/var/run/secrets/kubernetes.io/serviceaccount/token'},"
			   "{'name':'on-host'}]");
}

static void a_sandbox_cannot_name_a_server(UNUSED void **state)
{
	expect_refused_body("vault { address = \"http://v\" }", "cannot name a server address");
	expect_refused_body("nomad { address = \"http://n\" }", "cannot name a server address");
	expect_refused_body("vault { namespace = \"n\" }", "cannot name a server's namespace");
}

static void a_sandbox_cannot_name_a_tls_setting(UNUSED void **state)
{
	static const char *const names[] = { "ca_cert",    "ca_path",         "client_cert",
					     "client_key", "tls_server_name", "tls_skip_verify" };

	for (size_t i = 0; i < 2 * ARRAY_LEN(names); i++) {
		AUTO_FREE char *body =
			xasprintf("%s { %s = \"1\" }", i % 2 ? "vault" : "nomad", names[i / 2]);

		expect_refused_body(body, "a sandbox cannot name a TLS setting");
	}
}

static void a_sandbox_cannot_name_a_top_level_setting(UNUSED void **state)
{
	expect_refusal("audit_log = \"x\"",
		       "spec:1:1: audit_log: a sandbox cannot name a top-level");
	expect_refusal("task \"t\" {}\nkey_file = \"x\"", "spec:2:1: key_file: a sandbox cannot");
	expect_refusal("task \"t\" {}\nvault {}", "spec:2:1: vault: a sandbox cannot");
}

static void a_sandbox_cannot_name_the_embedded_store(UNUSED void **state)
{
	expect_refused_body(LOGIN "secret \"s\" { path = \"p\" provider = \"Local\" }",
			    "cannot name the embedded store");
}

static void a_sandbox_cannot_name_an_owner(UNUSED void **state)
{
	static const char *const names[] = { "user", "group" };
	static const char *const blocks[] = { "", "secret \"s\" {", "template {" };

	for (size_t i = 0; i < ARRAY_LEN(names); i++) {
		for (size_t j = 0; j < ARRAY_LEN(blocks); j++) {
			AUTO_FREE char *body =
				xasprintf("%s %s = 0 %s", blocks[j], names[i], j ? "}" : "");

			expect_refused_body(body, "a sandbox cannot name an owner");
		}
	}
}

static void a_blocks_ids_are_numbers_of_the_sandboxs_user_namespace(UNUSED void **state)
{
	struct err err;
	AUTO_JSON json_t *files = NULL,
			 *task = load(LOGIN "secret \"a\" { path = \"a\" uid = 999 gid = 5 }\n"
					    "secret \"b\" { path = \"b\" uid = 2000 }",
				      &files, &err);
	struct task_spec *spec = spec_after_storing(task);

	assert_int_equal(spec->blocks[0].uid, 100999);
	assert_int_equal(spec->blocks[0].gid, 5);
	assert_int_equal(spec->blocks[1].uid, 7);
	task_spec_free(spec);
	expect_refused_body("template { uid = 1000 }",
			    "cannot name uid 1000, which its user namespace lacks");
	expect_refused_body("template { gid = \"root\" }", "cannot name the host's accounts");
	expect_refused_body("uid = 0", "a sandbox cannot name an owner");
}

static void a_sandbox_has_one_task(UNUSED void **state)
{
	expect_refusal("task \"a\" {}\ntask \"b\" {}",
		       "spec:2:6: a sandbox can have only one task");
	expect_refusal("{\"task\": {\"a\": [{}, {}]}}", "only one task");
	expect_refusal("{\"task\": {}}", "the spec has no task");
	expect_refusal("task \"../a\" {}", "a task's name");
}

static void a_sandbox_logs_in_only_with_a_credential_of_its_own(UNUSED void **state)
{
	expect_refused_body("vault { auth \"approle\" { role_id_file = \"token\" } }",
			    "cannot log in with \"approle\"; use one of token, jwt, kubernetes");
	expect_refused_body("vault { auth \"cert\" {} }", "cannot log in with \"cert\"");
	expect_refused_body("vault { auth \"token\" {} }", "needs file");
	expect_refused_body("vault { auth \"token\" { file = \"empty\" } }", "empty is empty");
	expect_refused_body("nomad { token_file = \"binary\" }", "binary does not hold a token");
	expect_refused_body("vault { auth \"jwt\" { file = \"token\" mount = \"../sys\" } }",
			    "mount must be a path on the server");
	expect_refused_body("secret \"s\" { path = \"p\" }", "acts under its own identity");
	expect_refused_body(LOGIN "secret \"s\" { path = \"p\" provider = \"nomad\" }",
			    "add nomad { token_file");
}

static void a_sandbox_cannot_call_file_or_sockaddr(UNUSED void **state)
{
	expect_refused_body("template { destination = \"a\" data = \"{{ file `x` }}\" }", "file");
	expect_refused_body(
		"template { destination = \"a\" data = \"{{ sockaddr `GetPrivateIP` }}\" }",
		"sockaddr");
}

static void a_sandbox_is_held_to_its_limits(UNUSED void **state)
{
	AUTO_FREE char *text = xasprintf("%*s", (int)LIMIT_SANDBOX_CONFIG_BYTES + 1, "");
	AUTO_BUF struct buf doubling = { 0 };
	struct err err;
	AUTO_JSON json_t *files = NULL, *task = load(text + 1, &files, &err);

	assert_non_null(task);
	expect_refusal(text, "spec: larger than the limit of 1 MiB");
	expect_refusal("template { destination = \"a\" source = \"huge\" }", "limit of 1 MiB");
	expect_refusal("refresh_interval = \"1ms\"", "at least 1s");
	buf_add_str(&doubling, "env { v0 = \"x\"\n");
	for (int i = 0; i < 60; i++)
		buf_printf(&doubling, "v%d = \"${v%d}${v%d}\"\n", i + 1, i, i);
	buf_add_char(&doubling, '}');
	expect_refusal(doubling.data, "more than the limit of 4 MiB");
}

/* Pieces numbered from 0, and padding up to the limit. */
static void fill_to_the_limit(struct buf *text, const char *before, const char *after)
{
	for (size_t i = 0; text->len < LIMIT_SANDBOX_CONFIG_BYTES - 100; i++)
		buf_printf(text, "%s%zu%s", before, i, after);
	buf_printf(text, "%*s", (int)(LIMIT_SANDBOX_CONFIG_BYTES - text->len), "");
}

static void a_dense_spec_of_1_mib_loads_and_one_more_byte_is_refused(UNUSED void **state)
{
	static const char *const pieces[][2] = {
		{ "env{V", "=1}" },
		{ "template{data=\"{{1}}\" destination=\"d/", "\"}" },
		{ "template{source=\"token\" destination=\"", "\"}" },
	};

	for (size_t i = 0; i < ARRAY_LEN(pieces); i++) {
		AUTO_JSON json_t *files = NULL, *task = NULL;
		AUTO_BUF struct buf text = { 0 };
		struct err err;

		fill_to_the_limit(&text, pieces[i][0], pieces[i][1]);
		task = load(text.data, &files, &err);
		if (!task)
			fail_msg("%s", err.text);
		buf_add_char(&text, ' ');
		expect_refusal(text.data, "spec: larger than the limit of 1 MiB");
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_SCRATCH(a_spec_comes_back_with_its_files_inline),
		IN_SCRATCH(files_are_asked_for_all_at_once_and_never_read_from_the_host),
		IN_SCRATCH(a_sandbox_cannot_name_a_server),
		IN_SCRATCH(a_sandbox_cannot_name_a_tls_setting),
		IN_SCRATCH(a_sandbox_cannot_name_a_top_level_setting),
		IN_SCRATCH(a_sandbox_cannot_name_the_embedded_store),
		IN_SCRATCH(a_sandbox_cannot_name_an_owner),
		IN_SCRATCH(a_blocks_ids_are_numbers_of_the_sandboxs_user_namespace),
		IN_SCRATCH(a_sandbox_has_one_task),
		IN_SCRATCH(a_sandbox_logs_in_only_with_a_credential_of_its_own),
		IN_SCRATCH(a_sandbox_cannot_call_file_or_sockaddr),
		IN_SCRATCH(a_sandbox_is_held_to_its_limits),
		IN_SCRATCH(a_dense_spec_of_1_mib_loads_and_one_more_byte_is_refused),
	};

	setrlimit(RLIMIT_CPU, &(struct rlimit){ CPU_SECONDS, CPU_SECONDS });
#ifndef __SANITIZE_ADDRESS__
	setrlimit(RLIMIT_AS, &(struct rlimit){ 128 * MIB, 128 * MIB });
#endif
	return cmocka_run_group_tests(tests, NULL, NULL);
}
