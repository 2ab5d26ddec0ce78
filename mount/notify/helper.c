#include "mount/notify/helper.h"

#include "backend/base/log.h"
#include "fs/task/report.h"

#include <signal.h>
#include <stdio.h>

#define DEFAULT_SCRIPT_TIMEOUT_MS (5 * SECOND)

static void on_child(struct child *child)
{
	struct helper *helper = container_of(child, struct helper, child);

	if (!child->alive)
		timer_cancel(&helper->timer);
	helper->changed();
}

static void on_timeout(struct timer *timer)
{
	struct helper *helper = container_of(timer, struct helper, timer);

	helper->timed_out = true;
	helper_kill(helper);
}

void helper_start(struct helper *helper, enum guard_role role, const struct program *program,
		  msec_t timeout_ms)
{
	struct err err;

	helper->timed_out = false;
	helper->child.changed = on_child;
	if (child_start(&helper->child, role, program, &err) < 0) {
		log_error("%s", err.text);
		helper->child.code = NOTIFY_EXIT_FAILURE;
		return;
	}
	timer_set(&helper->timer, timer_now() + msec_min(timeout_ms, NEVER / 2), on_timeout);
}

const char **helper_words(const char *first, const json_t *rest)
{
	const char **words = xcalloc(json_array_size(rest) + 2, sizeof(*words));

	words[0] = first;
	for (size_t i = 0; i < json_array_size(rest); i++)
		words[i + !!first] = json_string_value(json_array_get(rest, i));
	return words;
}

/* The path in `manifest` that the script's command spells, or NULL. */
static const char *find_file(const json_t *manifest, const json_t *script)
{
	const char *given = json_get_str(script, "file");
	const char *path = given && str_after(given, "./") ? given + 2 : given;
	json_t *file;
	size_t index;

	json_array_foreach(json_object_get(manifest, "files"), index, file)
		if (path && streq(json_get_str(file, "path"), path))
			return path;
	return NULL;
}

void helper_start_script(struct helper *helper, enum guard_role role, struct program program,
			 const json_t *script, const json_t *manifest)
{
	AUTO_FREE const char **words =
		helper_words(json_get_str(script, "command"), json_object_get(script, "args"));
	msec_t timeout_ms = json_get_int(script, "timeout_ms", 0);

	program.argv = (char *const *)words;
	program.file = find_file(manifest, script);
	helper_start(helper, role, &program,
		     timeout_ms > 0 ? timeout_ms : DEFAULT_SCRIPT_TIMEOUT_MS);
}

void helper_kill(struct helper *helper)
{
	timer_cancel(&helper->timer);
	child_signal_tree(&helper->child, SIGKILL);
}

int helper_code(const struct helper *helper)
{
	return helper->child.code && helper->timed_out ? FAILURE_TIMED_OUT : helper->child.code;
}

const char *helper_failure(const struct helper *helper)
{
	static char text[40];

	if (helper->timed_out)
		return "ran past its timeout, and was killed";
	snprintf(text, sizeof(text), "failed with exit code %d", helper->child.code);
	return text;
}
