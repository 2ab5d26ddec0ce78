/* What the worker makes of a renderer that a sandbox has taken over. */
#include "mount/register/spec.h"
#include "mount/render/templates.h"
#include "tests/unit/template_checks.h"

#include <errno.h>

#define INVALID "the renderer gave an answer that is not valid"
#define TASK "'format': 1, 'name': 'w.b', 'provider': 'vault'"
#define LOGIN(members) "{" TASK ", 'auth': {'vault': {" members "}}}"
#define BLOCKS(blocks) "{" TASK ", 'blocks': [" blocks "]}"
#define SECRET(members) BLOCKS("{'name': 's', 'path': 'p', " members "}")

static struct channel forged = { .fd = -1 };
static struct err err;

static void put_numbers(const int64_t *numbers, size_t count)
{
	for (size_t i = 0; i < count; i++)
		channel_put(&forged, numbers[i]);
}

#define PUT(...) put_numbers((int64_t[]){ __VA_ARGS__ }, ARRAY_LEN(((int64_t[]){ __VA_ARGS__ })))

static struct render_process forged_process(void)
{
	struct render_process process = { .channel = { .fd = -1, .in = forged.out } };

	forged.out = (struct buf){ 0 };
	return process;
}

static struct task_spec *receive(void)
{
	static char name[] = "7.9", uid_map[] = "0 1000 1\n1 5000 10\n", gid_map[] = "0 2000 1\n";
	const struct sandbox_caller caller = { name, 1000, 2000, uid_map, gid_map };
	struct render_process process = forged_process();
	AUTO_BUF struct buf needs = { 0 };
	struct task_spec *spec = sandbox_spec_receive(&process, &caller, &needs, &err);

	assert_int_equal(needs.len, 0);
	channel_free(&process.channel);
	return spec;
}

/* JSON in which ' stands for ". */
static struct task_spec *receive_spec(const char *json)
{
	AUTO_FREE char *text = xstrdup(json);

	for (char *quote = text; (quote = strchr(quote, '\''));)
		*quote = '"';
	PUT(RENDER_SPEC);
	channel_put_text(&forged, text);
	return receive();
}

static void the_worker_says_whose_task_it_is_and_parses_no_template(void **state UNUSED)
{
	struct task_spec *spec = receive_spec(
		"{" TASK ", 'uid': 0, 'gid': 0, 'sandboxed': false, "
		"'auth': {'vault': {'method': 'jwt', 'role': 'r', 'value': 'a.b.c'}}, 'blocks': ["
		"{'name': 't', 'template': '{{ unclosed'}, "
		"{'name': 's', 'path': 'p', 'uid': 5009, 'gid': 2000, 'perms': 511}]}");

	assert_non_null(spec);
	assert_string_equal(spec->name, "w_b@7.9");
	assert_true(spec->sandboxed && spec->uid == 1000 && spec->gid == 2000);
	assert_true(spec->blocks[0].is_template && !spec->blocks[0].template);
	assert_true(spec->blocks[0].uid == 1000 && spec->blocks[1].uid == 5009);
	task_spec_free(spec);
}

static void a_spec_with_what_a_sandbox_may_not_have_is_refused(void **state UNUSED)
{
	static const struct {
		const char *json, *cause;
	} rows[] = {
		{ LOGIN("'method': 'cert', 'value': 'x'"), ": auth" },
		{ LOGIN("'method': 'approle', 'value': 'x'"), ": auth" },
		{ LOGIN("'method': 'token'"), ": auth" },
		{ LOGIN("'method': 'token', 'value': 'x', 'file': 'f'"), ": auth" },
		{ LOGIN("'method': 'token', 'value': 'x\\r\\ny'"), ": auth" },
		{ LOGIN("'method': 'jwt', 'value': 'x', 'mount': '../sys'"), ": auth" },
		{ "{" TASK ", 'auth': {'local': {'method': 'token', 'value': 'x'}}}", ": auth" },
		{ "{'format': 1, 'name': 'w', 'provider': 'local'}", ": provider" },
		{ "{'format': 1, 'name': '-w', 'provider': 'vault'}", ": name" },
		{ "{'format': 1, 'provider': 'vault'}", "a task's members" },
		{ "{" TASK ", 'labels': {'job': 'other'}}", "a task's members" },
		{ "{" TASK ", 'proven': {'vault': {}}}", "a task's members" },
		{ "{" TASK ", 'has_group': true}", "a task's members" },
		{ "{" TASK ", 'linger_ms': 86400001}", ": linger_ms" },
		{ "{" TASK ", 'refresh_interval_ms': 999}", ": refresh_interval_ms" },
		{ "{" TASK ", 'parsed_bytes': -1}", ": parsed_bytes" },
		{ "{" TASK ", 'ready': {'notify': true}}", ": ready" },
		{ "{" TASK ", 'ready': {'timeout_ms': 86400001}}", ": ready" },
		{ "{" TASK ", 'listen': [80]}", ": listen" },
		{ "{" TASK ", 'restart_group': 'a\\nb'}", ": restart_group" },
		{ "{" TASK ", 'restart_group_size': 100001}", ": restart_group_size" },
		{ "{" TASK ", 'restart_by': 'root'}", ": restart_by" },
		{ "{" TASK ", 'shutdown_delay_ms': -1}", ": shutdown_delay_ms" },
		{ SECRET("'validate': []"), ": validate" },
		{ BLOCKS("{'name': 't', 'token': true, 'validate': {'timeout_ms': 1}}"),
		  "a block's members" },
		{ SECRET("'provider': 'local'"), ": provider" },
		{ SECRET("'perms': 2541"), ": perms" },
		{ SECRET("'uid': 0"), "user namespace" },
		{ SECRET("'uid': 5010"), "user namespace" },
		{ SECRET("'gid': 1000"), "user namespace" },
		{ SECRET("'uid': 4294968296"), ": uid" },
		{ SECRET("'refresh_interval_ms': 1"), ": refresh_interval_ms" },
		{ SECRET("'env': {'A=B': 'f'}"), ": env" },
		{ SECRET("'template': ''"), "a block's members" },
		{ BLOCKS("{'name': 't', 'token': true}"), "token" },
		{ BLOCKS("{'path': 'p'}"), "a block's members" },
		{ BLOCKS("7"), "a block's members" },
		{ BLOCKS("{'name': 'a\\nb', 'path': 'p'}"), ": name" },
		{ BLOCKS("{'name': 'a\\u0000b', 'path': 'p'}"), ": name" },
		{ BLOCKS("{'name': '../a', 'path': 'p'}"), "block name" },
		{ BLOCKS("{'name': '/a', 'path': 'p'}"), "block name" },
		{ BLOCKS("{'name': '.leasefs/env', 'path': 'p'}"), "block name" },
		{ BLOCKS("{'name': 'a', 'path': 'p'}, {'name': 'a', 'path': 'p'}"),
		  "within another" },
		{ BLOCKS("{'name': 'a/b', 'path': 'p'}, {'name': 'a', 'path': 'p'}"),
		  "within another" },
		{ "[]", "a task's members" },
		{ "{", INVALID },
	};

	for (size_t i = 0; i < ARRAY_LEN(rows); i++)
		if (receive_spec(rows[i].json) || !strstr(err.text, rows[i].cause))
			fail_msg("%s: %s", rows[i].json, err.text);
}

static void assert_invalid_spec(const struct task_spec *spec)
{
	assert_null(spec);
	assert_string_equal(err.text, INVALID);
}

/* A secret's default may hold any value, so only their number or depth can be at fault. */
static struct task_spec *receive_default(const char *first, const char *second, size_t count)
{
	AUTO_BUF struct buf values = { 0 };
	AUTO_FREE char *json = NULL;

	for (size_t i = 0; i < 2 * count; i++)
		buf_printf(&values, "%s%s", i == count ? "0" : "", i < count ? first : second);
	json = xasprintf(SECRET("'default': {'f': [%s]}"), values.data);
	return receive_spec(json);
}

static void an_answer_too_large_to_be_a_spec_is_not_parsed(void **state UNUSED)
{
	struct task_spec *modest = receive_default("[0,", "]", LIMIT_NESTING);

	assert_non_null(modest);
	task_spec_free(modest);
	assert_invalid_spec(receive_default("[", "]", 1000));
	assert_invalid_spec(receive_default("0,", "", 1500000));
	PUT(RENDER_SPEC, LIMIT_SANDBOX_HELD_BYTES + 1);
	assert_invalid_spec(receive());
	PUT(RENDER_NEEDS, PROTOCOL_FILES + 1);
	assert_invalid_spec(receive());
	PUT(RENDER_NEEDS, 1, false, -1);
	assert_invalid_spec(receive());
	PUT(RENDER_OUTPUT);
	assert_invalid_spec(receive());
}

static unsigned lookups;

static enum template_answer look_up(void *context UNUSED, const struct query *query UNUSED,
				    json_t **value UNUSED)
{
	lookups++;
	return TEMPLATE_UNKNOWN;
}

static enum template_result render(bool sets_env)
{
	struct task_rendering rendering = { &(struct task_spec){ .name = "t" },
					    NEW(struct render_process), 0 };
	struct template_input input = { .lookup = look_up, .provider = PROVIDER_VAULT };
	struct template_output output = { 0 };
	enum template_result result;

	*rendering.process = forged_process();
	lookups = 0;
	result = render_templates.render(&rendering, &(struct block_spec){ .sets_env = sets_env },
					 &input, &output, &err);
	render_templates.end(&rendering);
	buf_free(&output.text);
	buf_free(&output.variables);
	return result;
}

static void assert_invalid_rendering(bool sets_env)
{
	assert_int_equal(render(sets_env), TEMPLATE_FAILED);
	assert_string_equal(err.text, INVALID);
	assert_int_equal(err.code, ECHILD);
	assert_int_equal(lookups, 0);
}

static void put_output(const char *variables, size_t len)
{
	PUT(RENDER_OUTPUT, TEMPLATE_RENDERED, false, false, false, 0);
	channel_put_bytes(&forged, variables, len);
	PUT(0);
}

static void put_query(enum provider_kind provider, enum query_kind kind, const char *path,
		      const char *value)
{
	PUT(RENDER_QUERY, provider, kind);
	channel_put_text(&forged, path);
	PUT(1);
	channel_put_text(&forged, "name");
	channel_put_text(&forged, value);
	put_output("", 0);
}

static void only_what_a_template_could_ask_is_looked_up(void **state UNUSED)
{
	put_query(PROVIDER_VAULT, QUERY_WRITE, "p", "v");
	assert_int_equal(render(false), TEMPLATE_RENDERED);
	assert_int_equal(lookups, 1);

	put_query(PROVIDER_LOCAL, QUERY_READ, "p", "v");
	assert_invalid_rendering(false);
	put_query(PROVIDER_KINDS, QUERY_READ, "p", "v");
	assert_invalid_rendering(false);
	put_query(PROVIDER_VAULT, QUERY_TOKEN, "token", "v");
	assert_invalid_rendering(false);
	put_query(PROVIDER_NOMAD, QUERY_WRITE, "p", "v");
	assert_invalid_rendering(false);
	put_query(PROVIDER_VAULT, QUERY_READ, "\xff", "v");
	assert_invalid_rendering(false);
	put_query(PROVIDER_VAULT, QUERY_WRITE, "p", "\xff\xfe");
	assert_invalid_rendering(false);
	PUT(RENDER_QUERY, PROVIDER_VAULT, QUERY_READ, LIMIT_SECRET_PATH_BYTES + 1);
	assert_invalid_rendering(false);
	PUT(RENDER_QUERY, PROVIDER_VAULT, QUERY_WRITE, 0, 1, 0, LIMIT_SANDBOX_RENDERING_BYTES);
	assert_invalid_rendering(false);
}

static void only_what_a_template_could_make_is_taken(void **state UNUSED)
{
	AUTO_FREE char *large = xasprintf("A=%*s", (int)LIMIT_VARIABLE_BYTES - 2, "");

	put_output("A=1\0B=", 7);
	assert_int_equal(render(true), TEMPLATE_RENDERED);

	put_output("A=1", 4);
	assert_invalid_rendering(false);
	put_output("A=1", 3);
	assert_invalid_rendering(true);
	put_output("A", 2);
	assert_invalid_rendering(true);
	put_output("$(A)=1", 7);
	assert_invalid_rendering(true);
	put_output(large, strlen(large) + 1);
	assert_invalid_rendering(true);
	PUT(RENDER_OUTPUT, TEMPLATE_RENDERED, false, false, false, LIMIT_FILE_BYTES + 1);
	assert_invalid_rendering(false);
	PUT(RENDER_OUTPUT, TEMPLATE_FAILED + 1);
	assert_invalid_rendering(false);
	PUT(RENDER_USED, -1);
	assert_invalid_rendering(false);
	PUT(RENDER_SPEC);
	assert_invalid_rendering(false);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_worker_says_whose_task_it_is_and_parses_no_template),
		cmocka_unit_test(a_spec_with_what_a_sandbox_may_not_have_is_refused),
		cmocka_unit_test(an_answer_too_large_to_be_a_spec_is_not_parsed),
		cmocka_unit_test(only_what_a_template_could_ask_is_looked_up),
		cmocka_unit_test(only_what_a_template_could_make_is_taken),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
