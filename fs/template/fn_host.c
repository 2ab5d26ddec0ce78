/* The task's environment, and the host's files. */
#include "backend/base/file.h"
#include "fs/template/functions.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

/* `value` for a message. The caller frees it. */
static char *shown(const struct value *value)
{
	return value->public ? xmemdup(value->str.data, value->str.len)
			     : xstrdup("(a name that is not shown)");
}

static struct value fn_env(struct run *run, const struct arguments *args)
{
	struct str name = args->at[0].str;
	const json_t *value = json_object_getn(run->input->env, name.data, name.len);
	AUTO_FREE char *label = NULL;

	if (args->variant && json_string_length(value) == 0) {
		label = shown(&args->at[0]);
		return run_fail(run, "required environment variable %s is empty", label);
	}
	if (json_is_string(value))
		return value_str(
			(struct str){ json_string_value(value), json_string_length(value) });
	return args->count > 1 ? value_str(args->at[1].str) : value_zero(&type_string);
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
	errno = EINVAL;
	/* A FIFO or a device would hold up the thread, past any time limit. */
	if (strlen(path) == given.len)
		fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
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
	{ "file", "s", fn_file, 0, FUNCTION_SOURCE | FUNCTION_HOST },
	{ 0 },
};
