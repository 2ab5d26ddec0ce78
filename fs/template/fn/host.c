/* The task's environment, and the host's files. */
#include "backend/base/file.h"
#include "backend/base/path.h"
#include "fs/template/functions.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

/* `value` for a message. The caller frees it. */
static char *shown(const struct value *value)
{
	return value->public ? xmemdup(value->str.data, value->str.len)
			     : xstrdup("(a name that is not shown)");
}

/* For the names that Nomad's `env` knows and no environment does: what to do here. Or NULL. */
static const char *remedy_for(struct str name)
{
	if (str_is(name, "VAULT_TOKEN"))
		return "templates see no token; to give the task its own, add the block "
		       "token { env = \"VAULT_TOKEN\" }";
	if (str_starts(name, str_of("attr.")) || str_starts(name, str_of("node.")) ||
	    str_starts(name, str_of("meta.")))
		return "only Nomad knows it; set it in the task's env block, move the job with "
		       "`leasefs inject`, or give it a default with envOrDefault";
	return NULL;
}

/* An empty string that may be tested, and fails the run once it is used. */
static struct value unset_value(struct run *run, const struct value *name, const char *remedy)
{
	AUTO_FREE char *label = shown(name);
	AUTO_FREE char *problem = xasprintf("variable %.200s is not set: %s", label, remedy);
	struct value value = value_zero(&type_string);

	*PUSH(run->unset, run->unset_count) = pool_copy(&run->pool, problem, strlen(problem));
	value.unset = (uint32_t)run->unset_count;
	return value;
}

static struct value fn_env(struct run *run, const struct arguments *args)
{
	struct str name = args->at[0].str;
	const json_t *json = json_object_getn(run->input->env, name.data, name.len);
	struct value value = value_zero(&type_string);
	AUTO_FREE char *label = NULL;

	/* To a plan, `true` is a variable whose value is not known yet. */
	if (run->plan && json_is_true(json))
		return VALUE_UNKNOWN;
	if (json_is_string(json)) {
		value.str = (struct str){ json_string_value(json), json_string_length(json) };
		/* The default is not used, so the result does not inherit from it. */
		if (args->count > 1)
			args->at[1].unset = 0;
	} else if (args->count > 1) {
		value.str = args->at[1].str;
	} else if (!json && remedy_for(name)) {
		value = unset_value(run, &args->at[0], remedy_for(name));
	} else if (!json && run->plan) {
		value = unset_value(run, &args->at[0], "set it in the task's env block");
	}
	if (!args->variant || value.str.len || !run_is_set(run, &value))
		return value;
	label = shown(&args->at[0]);
	return run_fail(run, "required environment variable %s is empty", label);
}

static struct value fn_file(struct run *run, const struct arguments *args)
{
	struct str given = str_trim_space(args->at[0].str);
	AUTO_FREE char *path = xmemdup(given.data, given.len), *label = shown(&args->at[0]);
	AUTO_BUF struct buf contents = { 0 };
	AUTO_CLOSE int fd = -1;
	struct stat status;
	struct err err;

	if (args->at[0].str.len == 0)
		return value_zero(&type_string);
	run->output->used_host = true;
	if (strlen(path) != given.len)
		return run_fail(run, "the path holds a NUL");
	/* A FIFO or a device would hold up the thread, past any time limit. */
	fd = path_open(path, O_RDONLY | O_NONBLOCK, 0, &err);
	/* The opener's error names parts of the path. */
	if (fd < 0 && args->at[0].public)
		return run_fail(run, "%s", err.text);
	if (fd < 0 || fstat(fd, &status) < 0)
		err_sys(&err, "%s", label);
	else if (!S_ISREG(status.st_mode))
		err_set(&err, "%s is not a regular file", label);
	else if (file_read_fd(fd, label, LIMIT_FILE_BYTES, &contents, &err) == 0)
		return value_from_buf(run, &contents);
	return run_fail(run, "%s", err.text);
}

const struct function functions_host[] = {
	{ "env", "s", fn_env, false, FUNCTION_SOURCE },
	{ "envOrDefault", "ss", fn_env, false, FUNCTION_SOURCE },
	{ "mustEnv", "s", fn_env, true, FUNCTION_SOURCE },
	{ "file", "s", fn_file, 0, FUNCTION_SOURCE | FUNCTION_HOST | FUNCTION_OPENS },
	{ 0 },
};
