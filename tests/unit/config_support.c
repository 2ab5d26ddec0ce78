#include "tests/unit/config_support.h"

#include "tests/unit/config_rig.h"

#include <string.h>
#include <unistd.h>

json_t *config_try(const char *text, char *const *environment, struct err *err)
{
	write_file("c.hcl", text);
	return config_load((const char *[]){ "c.hcl" }, 1,
			   &(struct config_context){ environment, true }, err);
}

json_t *config_from(const char *text, char *const *environment)
{
	struct err err;
	json_t *config = config_try(text, environment, &err);

	if (!config)
		fail_msg("%s", err.text);
	return config;
}

struct task_spec *spec_after_storing(const json_t *task)
{
	struct err err;
	struct task_spec *spec = spec_round_trip(task, &err);

	if (!spec)
		fail_msg("%s", err.text);
	return spec;
}

struct task_spec *spec_from(const char *body, char *const *environment)
{
	AUTO_FREE char *text = xasprintf("task \"t\" {\n%s\n}\n", body);
	AUTO_JSON json_t *config = config_from(text, environment);

	return spec_after_storing(json_array_get(json_object_get(config, "tasks"), 0));
}

void expect_json(const json_t *value, const char *expected)
{
	AUTO_BUF struct buf actual = { 0 }, wanted = { 0 };
	AUTO_FREE char *here = getcwd(NULL, 0);

	for (const char *at = expected; *at; at++) {
		if (str_after(at, "$PWD")) {
			buf_add_str(&wanted, here);
			at += strlen("PWD");
		} else {
			buf_add_char(&wanted, (char)(*at == '\'' ? '"' : *at));
		}
	}
	json_write(&actual, value);
	assert_string_equal(buf_str(&actual), buf_str(&wanted));
}
