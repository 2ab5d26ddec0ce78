#include "mount/notify/delivery.h"

#include "backend/base/log.h"

#include <signal.h>

#define HANDLER_POLL_MS 20
#define PIDFILE_POLL_MS 250
#define DEFAULT_SCRIPT_TIMEOUT_MS (5 * SECOND)

static void on_timer(struct timer *timer)
{
	container_of(timer, struct delivery, timer)->target->changed();
}

static void on_child(struct child *child)
{
	container_of(child, struct delivery, child)->target->changed();
}

void delivery_add(struct delivery *delivery, const struct plan *plan, struct pinned *pinned)
{
	json_t *script;
	size_t index;

	pinned_set(&delivery->pinned, pinned);
	delivery->signals |= plan->signals;
	json_array_foreach(plan->scripts, index, script)
		plan_add_script(&delivery->scripts, script);
}

/* What is owed holds nothing else back: the process may be down for good. */
static void send_signals(struct delivery *delivery)
{
	struct err err;

	if ((delivery->signals || delivery->owed) && target_find(delivery->target, &err) < 0) {
		if (delivery->signals)
			log_warn("holding the signal back: %s", err.text);
		delivery->owed |= delivery->signals;
		delivery->signals = 0;
		return;
	}
	delivery->signals |= delivery->owed;
	delivery->owed = 0;
	for (int signal = 1; signal <= 64; signal++) {
		if (!(delivery->signals & SIGNAL_BIT(signal)) ||
		    !target_can_take(delivery->target, signal))
			continue;
		target_signal(delivery->target, signal);
		delivery->signals &= ~SIGNAL_BIT(signal);
	}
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

static void start_script(struct delivery *delivery)
{
	json_t *script = json_incref(json_array_get(delivery->scripts, 0));
	const json_t *args = json_object_get(script, "args");
	AUTO_FREE const char **argv = xcalloc(json_array_size(args) + 2, sizeof(*argv));
	msec_t timeout_ms = msec_min(json_get_int(script, "timeout_ms", 0), NEVER / 2);
	struct program program = program_helper(delivery->target->command, argv, delivery->pinned);
	struct err err;

	argv[0] = json_get_str(script, "command");
	program.file = find_file(delivery->pinned->manifest, script);
	for (size_t i = 0; i < json_array_size(args); i++)
		argv[i + 1] = json_string_value(json_array_get(args, i));
	json_array_remove(delivery->scripts, 0);
	delivery->script = script;
	delivery->timed_out = false;
	delivery->script_deadline =
		timer_now() + (timeout_ms > 0 ? timeout_ms : DEFAULT_SCRIPT_TIMEOUT_MS);
	delivery->child.changed = on_child;
	if (child_start(&delivery->child, GUARD_SCRIPT, &program, &err) < 0) {
		log_error("%s", err.text);
		delivery->child.code = NOTIFY_EXIT_FAILURE;
	}
}

/* Returns false if its failure is to end the task. */
static bool finish_script(struct delivery *delivery)
{
	AUTO_JSON json_t *script = delivery->script;
	const char *command = json_get_str(script, "command");
	bool fatal = json_get_bool(script, "fail_on_error");
	enum log_level level = fatal ? LOG_LEVEL_ERROR : LOG_LEVEL_WARN;

	delivery->script = NULL;
	if (delivery->child.code == 0)
		return true;
	if (delivery->timed_out)
		log_at(level, "change_script %s ran past its timeout, and was killed", command);
	else
		log_at(level, "change_script %s failed with exit code %d", command,
		       delivery->child.code);
	return !fatal;
}

enum delivery_state delivery_advance(struct delivery *delivery)
{
	msec_t wake = NEVER;

	if (delivery->target->child.alive && !delivery->target->child.started)
		return DELIVERY_BUSY;
	send_signals(delivery);
	while (!delivery->child.alive) {
		if (delivery->script && !finish_script(delivery))
			return DELIVERY_FAILED;
		if (delivery->signals || !json_array_size(delivery->scripts))
			break;
		start_script(delivery);
	}
	if (delivery->script && timer_now() < delivery->script_deadline) {
		wake = delivery->script_deadline;
	} else if (delivery->script && !delivery->timed_out) {
		delivery->timed_out = true;
		child_signal_tree(&delivery->child, SIGKILL);
	}
	if (delivery->signals)
		wake = msec_min(wake, timer_now() + HANDLER_POLL_MS);
	if (delivery->owed)
		wake = msec_min(wake, timer_now() + PIDFILE_POLL_MS);
	timer_set(&delivery->timer, wake, on_timer);
	return delivery->signals || delivery->child.alive ? DELIVERY_BUSY : DELIVERY_DONE;
}

void delivery_clear(struct delivery *delivery)
{
	child_signal_tree(&delivery->child, SIGKILL);
	timer_cancel(&delivery->timer);
	pinned_set(&delivery->pinned, NULL);
	json_decref(delivery->scripts);
	json_decref(delivery->script);
	delivery->scripts = delivery->script = NULL;
	delivery->signals = delivery->owed = 0;
}
