#include "tests/unit/config_support.h"

#include <string.h>

/* The text under test starts on line 2. No error may repeat hunter2. */
#define TASK(text) "task 't' {\n" text "\n}"
#define SECRET(text) "task 't' { secret 's' { path = 'p'\n" text "\n} }"
#define TEMPLATE(text) "task 't' { template { destination = 'd' data = ''\n" text "\n} }"
#define DATA(text) "task 't' { template { destination = 'd'\n" text "\n} }"
#define DESTINATION(path) "task 't' { template { data = '' destination =\n'" path "' } }"
#define VAULT(text) "vault { address = 'http://v'\n" text "\n}"

struct refusal {
	const char *text; /* with ' for " */
	const char *error;
};

static void expect_refusals(const struct refusal *refusals, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		AUTO_FREE char *text = xstrdup(refusals[i].text);
		AUTO_FREE char *expected = xasprintf("c.hcl:%s", refusals[i].error);
		struct err err;

		for (char *quote = text; (quote = strchr(quote, '\''));)
			*quote = '"';
		if (config_try(text, NULL, &err))
			fail_msg("accepted: %s", text);
		assert_contains(err.text, expected);
		assert_null(strstr(err.text, "hunter2"));
	}
}

static void broken_syntax_is_refused_with_its_place(UNUSED void **state)
{
	static const struct refusal refusals[] = {
		{ "hvs.hunter2", "1:1: expected = or {" },
		{ "a = hunter2", "1:5: expected a value; a string needs double quotes" },
		{ "a = 'hunter2\nb = 'x'", "1:5: this string has no closing quote" },
		{ "a = 'é\\hunter2'", "1:7: unknown escape" },
		{ "a = '\\ud800x'", "1:6: this escape is not a Unicode character" },
		{ "a = <<EOT\nhunter2\nEOT }", "1:5: this heredoc has no line" },
		{ "a = <<EOT hunter2\nEOT", "1:5: a heredoc starts with" },
		{ "\n /* hunter2", "2:2: this comment has no closing" },
		{ "task 't' {\n a {\n}", "1:10: this { has no closing }" },
		{ "a {}\n}", "2:1: this } closes nothing" },
		{ "a = [1 2]", "1:8: expected a comma or ]" },
		{ "a = [1,", "1:5: this [ has no closing ]" },
		{ "a = “hunter2”", "1:5: strings go in plain double quotes" },
		{ "a = true ? 1 : 2", "1:10: unexpected operator" },
		{ "a = var.x", "1:5: a Nomad job's variables" },
		{ "a = upper('x')", "1:5: the only HCL function" },
		{ "\xff\xfe"
		  "abc",
		  "1:1: broken UTF-16" },
		{ "{'a': 1\r\n 'b': 2}", "2:2: expected a comma or }" },
		{ "{'a' 1}", "1:6: expected a colon" },
		{ "{a: 1}", "1:2: expected a name in double quotes" },
		{ "{'a\\u0000': 1}", "1:2: a name must be UTF-8, without NUL" },
		{ "{} {}", "1:4: text after the last }" },
	};

	expect_refusals(refusals, ARRAY_LEN(refusals));
}

static void an_unknown_or_repeated_name_is_refused_with_the_nearest(UNUSED void **state)
{
	static const struct refusal refusals[] = {
		{ TEMPLATE("  change_mod = 'noop'"), "2:3: unknown attribute \"change_mod\" in "
						     "template; did you mean \"change_mode\"?" },
		{ "{'task': {'t': {\n\t'Secrets': {}}}}",
		  "2:2: unknown attribute \"Secrets\" in task; did you mean \"secret\"?" },
		{ "valut {}",
		  "1:1: unknown block \"valut\" at the top level; did you mean \"vault\"?" },
		{ VAULT("auth 'jwt' { password = 'hunter2' }"),
		  "2:14: unknown attribute \"password\" in auth \"jwt\"; the nearest is" },
		{ VAULT("auth 'ldap' {}"),
		  "2:6: unknown auth method \"ldap\"; use one of token, " },
		{ SECRET("path = 'q'"), "2:1: path is already set on line 1" },
		{ SECRET("params { a = 1 a = 2 }"), "2:16: a is already set" },
		{ TASK("env { A = 1 }\nenv { A = 2 }"), "3:7: A is already set" },
		{ VAULT("auth 'token' {} auth 'token' {}"), "2:17: auth is already set" },
		{ VAULT("auth = { token = {} cert = {} }"), "2:21: only one auth block" },
		{ "template {}", "1:1: template: this belongs inside a task" },
		{ "task {}", "1:1: task needs a label" },
		{ TASK("template 'x' {}"), "2:10: template takes no label" },
	};

	expect_refusals(refusals, ARRAY_LEN(refusals));
}

static void a_bad_value_is_refused_without_being_shown(UNUSED void **state)
{
	static const struct refusal refusals[] = {
		{ SECRET("splay = 'hunter2'"), "2:9: splay must be a duration" },
		{ SECRET("splay = -1"), "2:9: splay must be a duration" },
		{ SECRET("lazy = 'hunter2'"), "2:8: lazy must be true or false" },
		{ SECRET("perms = 'hunter2'"), "2:9: perms must be an octal mode" },
		{ SECRET("perms = 384"), "2:9: perms must be an octal mode" },
		{ SECRET("change_signal = 'hunter2'"), "2:17: change_signal must be a signal" },
		{ SECRET("provider = 'hunter2'"),
		  "2:12: provider must be \"vault\", \"nomad\", \"consul\" or \"local\"" },
		{ SECRET("env = \"PGUSER\""), "2:7: env must be true, or a map" },
		{ SECRET("fields = []\nenv = true"), "2:1: env = true takes only what fields" },
		{ SECRET("env { A-B = 'x' }"), "2:7: \"A-B\" cannot name a variable" },
		{ TASK("secret 's' { path = 'a/../b' }"),
		  "2:21: path must be a path on the server" },
		{ TASK("secret 's' { path = 'a\\nb' }"), "2:21: path must be one line" },
		{ TASK("secret 's' { path = 'caf\xe9' }"), "2:21: path must be UTF-8" },
		{ TASK("refresh_interval = 0"), "2:20: refresh_interval must be longer than zero" },
		{ TASK("user = 'no-such-user'"), "2:8: this host has no user \"no-such-user\"" },
		{ TASK("group = 'no-such-group'"), "2:9: this host has no group" },
		{ "vault { address = 'https://me:hunter2@v' }", "1:19: address must be http://" },
		{ "vault { address = 'vault:8200' }", "1:19: address must be http://" },
		{ "vault { address = [] }", "1:19: address must be http://" },
		{ VAULT("token = 'hunter2'"), "2:1: token: a token does not belong" },
		{ "metrics_address = 9477", "1:19: metrics_address must be HOST:PORT" },
		{ "sandbox_max_tasks = 0", "1:21: sandbox_max_tasks must be a number from 1" },
		{ "key_file = '~/key'", "1:12: key_file must be a path without ~" },
		{ SECRET("base64 = 'a\\'${B}'"), "2:14: ${B} is not set" },
		{ SECRET("base64 = '\\t\\t${B}'"), "2:15: ${B} is not set" },
		{ DATA("data = <<-E\n  a\n   ${var.x}\nE"), "4:4: a Nomad job's variables" },
		{ DATA("data = '${upper('hunter2')}'"), "2:9: only ${NAME} is evaluated" },
		{ DATA("data = '%{ if x }'"), "2:9: HCL's %{…} directives" },
		{ DATA("source = 'absent'"), "2:10: cannot read the template: /" },
	};

	expect_refusals(refusals, ARRAY_LEN(refusals));
}

static void attributes_that_do_not_go_together_are_refused(UNUSED void **state)
{
	static const struct refusal refusals[] = {
		{ SECRET("lazy = true env { A = 'a' }"), "2:1: a lazy block cannot have env" },
		{ TEMPLATE("lazy = true env = true"), "2:1: a lazy block cannot have env" },
		{ TEMPLATE("command = 'curl -u hunter2'"), "2:1: command is Vault Agent's" },
		{ SECRET("change_mode = 'signal' change_signal = 'HUP' env { A = 'a' }"),
		  "2:1: a block that sets variables cannot have change_mode \"signal\"" },
		{ TEMPLATE("change_mode = 'signal' change_signal = 'HUP' env = true"),
		  "2:1: a block that sets variables cannot" },
		{ SECRET("change_mode = 'script'"),
		  "2:1: change_mode \"script\" needs change_script" },
		{ SECRET("change_script {}"), "2:1: change_script needs command" },
		{ SECRET("default { a = 'hunter2' }"), "2:1: default needs optional = true" },
		{ SECRET("params {} provider = 'nomad'"), "2:1: params makes a write" },
		{ SECRET("wait { min = 2 max = 1 }"), "2:1: wait's min is longer than its max" },
		{ SECRET("uid = 0 user = 0"), "2:9: set uid or user, not both" },
		{ TEMPLATE("source = 'x'"), "2:1: set data or source, not both" },
		{ TASK("template { destination = 'd' }"), "2:1: a template needs data or source" },
		{ TASK("template { data = '' }"), "2:1: a template needs destination" },
		{ TASK("secret 's' {}"), "2:8: a secret needs path" },
		{ TASK("vault { address = 'http://v' }"), "2:1: a task's vault block holds only" },
		{ TASK("vault { auth 'token' {} }"), "2:1: a task's auth \"token\" needs file" },
		{ "vault { namespace = 'n' }", "1:1: vault needs an address" },
		{ VAULT("auth 'cert' {}"), "1:1: vault needs client_cert" },
		{ VAULT("auth 'kubernetes' {}"), "2:6: auth \"kubernetes\" needs role" },
		{ VAULT("retry { backoff = 2 max_backoff = 1 }"), "2:1: backoff is longer" },
		{ DATA("function_denylist = ['env'] data = '{{ env `A` }}'"),
		  "2:1: function_denylist forbids \"env\"" },
		{ DATA("function_blacklist = ['write*'] data = '{{ writeToFile `a` `` `` `0` `` "
		       "}}'"),
		  "2:1: function_blacklist forbids \"writeToFile\"" },
		{ TEMPLATE("env = 'yes'"), "2:7: env must be true or false, or a variable's name" },
		{ DATA("data = '{{ file `x` }}' sandbox_path = '/srv'"), "2:12: " },
	};

	expect_refusals(refusals, ARRAY_LEN(refusals));
}

static void a_restart_or_a_check_that_cannot_work_is_refused(UNUSED void **state)
{
	static const struct refusal refusals[] = {
		{ TASK("ready {}"), "2:1: ready needs one of http, tcp, command and notify" },
		{ TASK("ready { notify = false timeout = 1 }"), "2:1: ready needs one of" },
		{ TASK("ready { notify = true tcp = '[::1]:1' }"), "2:1: ready takes only one of" },
		{ TASK("ready = 'http://127.0.0.1/'"), "2:9: ready must be a block" },
		{ TASK("ready { http = 'https://127.0.0.1/hunter2' }"),
		  "2:16: http: the URL must start with http://: the notifier has no TLS; use tcp" },
		{ TASK("ready { http = '/health' }"), "2:16: http: the URL must start with" },
		{ TASK("ready { http = 'http://u:hunter2@127.0.0.1/' }"), "2:16: http: " },
		{ TASK("ready { http = 'http://web/' }"), "2:16: http: the host must be" },
		{ TASK("ready { tcp = ':80' }"), "2:15: tcp: the address needs a host" },
		{ TASK("ready { command = 'curl hunter2' }"), "2:19: command must be a list of" },
		{ TASK("ready { command = [] }"), "2:19: command must be a list of" },
		{ TASK("ready { command = [''] }"), "2:20: command must be a program's name" },
		{ TASK("ready { notify = true timeout = 0 }"), "2:33: timeout must be longer" },
		{ TASK("ready { notify = true timeout = '2d' }"), "2:33: timeout must be within" },
		{ TASK("listen = [8080]"), "2:11: listen: the address must be HOST:PORT" },
		{ TASK("listen = [':1', ':65536']"), "2:17: listen: the address must be" },
		{ TASK("listen = '::1:80'"), "2:10: listen: the host must be" },
		{ TASK("listen = ['localhost:80', '127.0.0.1:80']"),
		  "2:27: listen: this address and number 1 in the list would both take port 80" },
		{ TASK("listen = [':1', '[::1]:80', ':80']"), "2:29: listen: this address and" },
		{ TASK("overlap = true"), "2:1: overlap needs a ready block" },
		{ TASK("overlap = true listen = ':1' ready { command = ['x'] }"),
		  "2:1: overlap needs a ready block with notify = true, or with http or tcp to an "
		  "address in listen: a command cannot" },
		{ TASK("overlap = true ready { tcp = 'localhost:1' }"), "2:1: overlap needs" },
		{ TASK("overlap = true listen = ':1' ready { http = 'http://localhost:2' }"),
		  "2:1: overlap needs" },
		{ TASK("restart_group = true"), "2:17: restart_group must be a name" },
		{ TASK("restart_group = 'a\\nb'"), "2:17: restart_group must be one line" },
		{ TASK("restart_group_size = 3"), "2:1: restart_group_size needs restart_group" },
		{ TASK("restart_group_size = 0"), "2:22: restart_group_size must be a number" },
		{ TASK("restart_by = 'systemd'"), "2:14: restart_by must be \"nomad\"" },
		{ TASK("shutdown_delay = 5"), "2:1: shutdown_delay needs restart_by" },
		{ SECRET("validate {}"), "2:1: validate needs command" },
		{ SECRET("validate { command = ['a', 'hunter2'] }"),
		  "2:22: command must be one string; the arguments go in args" },
		{ TEMPLATE("validate { command = 'a' fail_on_error = true }"),
		  "2:26: unknown attribute \"fail_on_error\" in validate" },
		{ TASK("token { validate { command = 'a' } }"), "2:9: validate: a token is never" },
	};
	AUTO_BUF struct buf many = { 0 };

	expect_refusals(refusals, ARRAY_LEN(refusals));
	buf_add_str(&many, "task 't' { listen = [");
	for (int port = 1; port <= 65; port++)
		buf_printf(&many, "\n':%d',", port);
	buf_add_str(&many, "] }");
	expect_refusals(&(struct refusal){ buf_str(&many), "66:1: listen has more than" }, 1);
}

static void a_name_that_is_unsafe_as_a_file_is_refused(UNUSED void **state)
{
	static const struct refusal refusals[] = {
		{ "task '' {}", "1:6: a task's name is a directory's, and cannot be empty" },
		{ "task '.sandboxes' {}", "1:6: a task's name" },
		{ "task 'a/b' {}", "1:6: a task's name" },
		{ "task 'a\\nb' {}", "1:6: a task's name" },
		{ TASK("secret '..' { path = 'p' }"), "2:8: a secret's name cannot hold \"..\"" },
		{ TASK("secret '/a' { path = 'p' }"), "2:8: a secret's name cannot start with" },
		{ TASK("secret '.leasefs' { path = 'p' }"), "2:8: a secret's name is reserved" },
		{ DESTINATION("local/a/../../x"), "2:1: destination cannot hold \"..\"" },
		{ DESTINATION("secrets/./.environ"), "2:1: destination is reserved" },
		{ DESTINATION(".manifest.json/x"), "2:1: destination is reserved" },
		{ DESTINATION("/etc/x"),
		  "2:1: destination cannot be absolute: files appear in the task's directory. "
		  "Write destination = \"x\" and read $LEASEFS_DIR/x, or add link = \"/etc/x\"" },
		{ DESTINATION("local/"), "2:1: destination names no file" },
		{ DESTINATION("a/"), "2:1: destination ends with a slash" },
		{ DESTINATION("a\\u001b"), "2:1: destination holds a control character" },
		{ TASK("template { data = '' destination = 'local/s' }\nsecret 's' { path = 'p' }"),
		  "3:8: the block on line 2 also makes \"s\"" },
		{ TASK("template { data = '' destination = 's/x' }\nsecret 's' { path = 'p' }"),
		  "2:22: \"s/x\" would lie inside \"s\", which the block on line 3 makes" },
	};

	expect_refusals(refusals, ARRAY_LEN(refusals));
}

/* A destination of `len` bytes, in parts of `part_len`, loads. The next longer one does not. */
static void expect_longest_path(size_t len, size_t part_len, const char *error)
{
	for (size_t more = 0; more < 2; more++) {
		AUTO_BUF struct buf text = { 0 };
		AUTO_JSON json_t *config = NULL;
		struct err err;

		buf_add_str(&text, "task t { template { data = \"\" destination = \"");
		for (size_t at = 1; at <= len + more; at++)
			buf_add_char(&text, at % (part_len + 1) ? 'a' : '/');
		buf_printf(&text, "%s\" } }", text.data[text.len - 1] == '/' ? "a" : "");
		config = config_try(text.data, NULL, &err);
		assert_int_equal(config == NULL, more);
		if (more)
			assert_contains(err.text, error);
	}
}

static void a_path_is_held_to_its_limits(UNUSED void **state)
{
	expect_longest_path(255, 1000, "has a part longer than the limit of 255 bytes");
	expect_longest_path(1024, 200, "is longer than the limit of 1024 bytes");
	expect_longest_path(2 * 64 - 1, 1, "is nested deeper than the limit of 64");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_SCRATCH(broken_syntax_is_refused_with_its_place),
		IN_SCRATCH(an_unknown_or_repeated_name_is_refused_with_the_nearest),
		IN_SCRATCH(a_bad_value_is_refused_without_being_shown),
		IN_SCRATCH(attributes_that_do_not_go_together_are_refused),
		IN_SCRATCH(a_restart_or_a_check_that_cannot_work_is_refused),
		IN_SCRATCH(a_name_that_is_unsafe_as_a_file_is_refused),
		IN_SCRATCH(a_path_is_held_to_its_limits),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
