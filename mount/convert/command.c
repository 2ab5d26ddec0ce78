/* A template's `command` or `exec`, and the top-level `exec`. */
#include "mount/convert/conversion.h"

#include "backend/base/clock.h"

#include <string.h>

#define SPACES " \t\n\v\f\r"

/* As in consul-template, a lone string of several words goes to a shell. NULL if there is none. */
static json_t *take_argv(struct conversion *conversion, struct keys *keys, const char *path)
{
	AUTO_JSON json_t *argv = value_take_words(conversion, keys, path);
	const char *first = json_string_value(json_array_get(argv, 0));

	if (!first || !first[strspn(first, SPACES)])
		return NULL;
	if (json_array_size(argv) == 1 && strpbrk(first, SPACES))
		return json_pack("[s, s, s]", "/bin/sh", "-c", first);
	return json_incref(argv);
}

const char *command_take_wait(struct conversion *conversion, struct keys *keys)
{
	const char *both = value_take(conversion, keys, "wait", VALUE_TEXT);
	const char *min = value_take(conversion, keys, "wait.min", VALUE_DURATION);
	const char *max = value_take(conversion, keys, "wait.max", VALUE_INTERVAL);
	msec_t least, most;

	if (both) {
		min = value_keep(conversion, xmemdup(both, strcspn(both, ":")));
		max = strchr(both, ':') ? strchr(both, ':') + 1 : NULL;
	}
	if (!min || streq(value_take(conversion, keys, "wait.enabled", VALUE_BOOL), "false"))
		return NULL;
	if (!clock_parse_duration(min, &least) ||
	    (max && (!clock_parse_duration(max, &most) || most < least)))
		value_refuse(conversion, keys_find(keys, both ? "wait" : "wait.max"),
			     "a duration, with the minimum no longer than the maximum");
	return max ? value_keep(conversion, xasprintf("%s:%s", min, max)) : min;
}

static const char *value_or(struct conversion *conversion, const char *path, enum value_type type,
			    const char *fallback)
{
	const char *value = value_take(conversion, &conversion->top, path, type);

	return value ? value : fallback;
}

void command_read_exec(struct conversion *conversion)
{
	struct supervision *exec = &conversion->exec;
	struct keys *top = &conversion->top;
	const char *restarts, *stop;

	exec->argv = take_argv(conversion, top, "exec.command");
	if (!exec->argv)
		return;
	exec->for_env = keys_find(top, "env_template");
	restarts = value_or(conversion, "exec.restart_on_secret_changes", VALUE_TEXT, "always");
	exec->restarts = streq(restarts, "always");
	if (!exec->restarts && !streq(restarts, "never"))
		value_refuse(conversion, keys_find(top, "exec.restart_on_secret_changes"),
			     "\"always\" or \"never\"");
	if (exec->for_env) {
		stop = value_or(conversion, "exec.restart_stop_signal", VALUE_SIGNAL, "SIGTERM");
	} else {
		stop = value_or(conversion, "exec.kill_signal", VALUE_SIGNAL, "SIGINT");
		exec->signal = value_take(conversion, top, "exec.reload_signal", VALUE_SIGNAL);
	}
	exec->splay = value_or(conversion, "exec.splay", VALUE_DURATION, "0s");
	hcl_string(&conversion->out, "kill_signal", stop);
	hcl_string(&conversion->out, "kill_timeout",
		   value_or(conversion, "exec.kill_timeout", VALUE_DURATION, "30s"));
}

/* Zero is no limit there, and leasefs always has one. */
static const char *take_timeout(struct conversion *conversion, struct keys *keys)
{
	const char *path = keys_find(keys, "exec.timeout") ? "exec.timeout" : "command_timeout";
	const char *timeout = value_take(conversion, keys, path, VALUE_INTERVAL);

	return timeout ? timeout : keys_find(keys, path) ? "24h" : "30s";
}

static void write_script(struct conversion *conversion, json_t *argv, const char *timeout)
{
	const char *program = json_string_value(json_array_get(argv, 0));
	struct hcl *out = &conversion->out;

	hcl_open(out, "change_script", NULL);
	hcl_string(out, "command",
		   strchr(program, '/') ? value_path(conversion, program) : program);
	json_array_remove(argv, 0);
	if (json_array_size(argv))
		hcl_strings(out, "args", argv);
	hcl_string(out, "timeout", timeout);
	hcl_literal(out, "run_on_first_render", "true");
	hcl_close(out);
}

void command_write_change(struct conversion *conversion, struct keys *keys, bool is_env)
{
	const struct supervision *exec = &conversion->exec;
	const char *path = keys_find(keys, "exec.command") ? "exec.command" : "command";
	AUTO_JSON json_t *argv = take_argv(conversion, keys, path);
	bool tells_program = exec->argv && exec->restarts && exec->for_env == is_env;
	const char *wait = command_take_wait(conversion, keys),
		   *timeout = take_timeout(conversion, keys);
	const char *mode = exec->signal ? "signal" : "restart";
	struct hcl *out = &conversion->out;

	if (argv && tells_program)
		left_note(conversion, keys_find(keys, path),
			  "a block has one change_mode: this one runs its command, and no longer "
			  "restarts or signals the program of exec");
	hcl_string(out, "change_mode", argv ? "script" : tells_program ? mode : "noop");
	if (!argv && tells_program && exec->signal)
		hcl_string(out, "change_signal", exec->signal);
	if (argv || tells_program)
		hcl_string(out, "splay", argv ? "0s" : exec->splay);
	if (wait || conversion->wait)
		hcl_string(out, "wait", wait ? wait : conversion->wait);
	if (argv)
		write_script(conversion, argv, timeout);
}
