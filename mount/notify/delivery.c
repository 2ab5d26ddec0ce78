#include "mount/notify/delivery.h"

#include "backend/base/log.h"

#include <stdio.h>

#define HANDLER_POLL_MS 20
#define PIDFILE_POLL_MS 250

static void on_timer(struct timer *timer)
{
	container_of(timer, struct delivery, timer)->target->changed();
}

void delivery_open(struct delivery *delivery, struct target *target)
{
	*delivery = (struct delivery){
		.target = target,
		.blocks = json_object(),
		.failed = json_object(),
		.helper.changed = target->changed,
	};
}

void delivery_close(struct delivery *delivery)
{
	delivery_clear(delivery);
	json_decref(delivery->blocks);
	json_decref(delivery->failed);
}

void delivery_add(struct delivery *delivery, const struct plan *plan, struct pinned *pinned)
{
	json_t *script, *file;
	const char *path;
	size_t index;

	pinned_set(&delivery->pinned, pinned);
	delivery->signals |= plan->signals;
	json_array_foreach(plan->scripts, index, script)
		plan_add_script(&delivery->scripts, script);
	json_object_foreach(plan->causes, path, file)
		if (streq(json_get_str(file, "change_mode"), "script"))
			json_object_set_nocheck(delivery->blocks, json_get_str(file, "block"),
						json_object_get(file, "change_script"));
}

static void hold_back(struct delivery *delivery, uint64_t signals, const struct err *err)
{
	if (delivery->signals & signals)
		log_warn("holding the signal back: %s", err->text);
	delivery->owed |= signals;
	delivery->signals &= ~signals;
}

/* What is owed holds nothing else back: the process may be down for good. */
static void send_signals(struct delivery *delivery)
{
	uint64_t due = delivery->signals | delivery->owed;
	struct err err;

	if (due && target_find(delivery->target, &err) < 0) {
		hold_back(delivery, due, &err);
		return;
	}
	for (int signal = 1; signal <= 64; signal++) {
		if (!(due & SIGNAL_BIT(signal)))
			continue;
		delivery->owed &= ~SIGNAL_BIT(signal);
		if (!target_can_take(delivery->target, signal))
			delivery->signals |= SIGNAL_BIT(signal);
		else if (target_signal(delivery->target, signal, &err) < 0)
			hold_back(delivery, SIGNAL_BIT(signal), &err);
		else
			delivery->signals &= ~SIGNAL_BIT(signal);
	}
}

static void start_script(struct delivery *delivery, const struct pinned *pinned)
{
	delivery->script = json_incref(json_array_get(delivery->scripts, 0));
	json_array_remove(delivery->scripts, 0);
	helper_start_script(&delivery->helper, GUARD_SCRIPT,
			    program_helper(delivery->target->command, NULL, pinned),
			    delivery->script, pinned->manifest);
}

static void note_result(struct delivery *delivery, const json_t *script, int code)
{
	bool runs_again = plan_has_script(delivery->scripts, script);
	const char *block;
	json_t *other;
	void *next;

	json_object_foreach_safe(delivery->blocks, next, block, other) {
		if (!json_equal(other, script))
			continue;
		if (code)
			json_object_set_new_nocheck(delivery->failed, block, json_integer(code));
		else
			json_object_del(delivery->failed, block);
		if (!runs_again)
			json_object_del(delivery->blocks, block);
	}
}

/* Returns false if its failure is to end the task. */
static bool finish_script(struct delivery *delivery)
{
	AUTO_JSON json_t *script = delivery->script;
	const char *command = json_get_str(script, "command");
	int code = helper_code(&delivery->helper);
	char text[CLOCK_TEXT_SIZE];

	delivery->script = NULL;
	if (!json_object_size(delivery->failed))
		delivery->retry_ms = 0;
	note_result(delivery, script, code);
	if (code == 0)
		return true;
	if (json_get_bool(script, "fail_on_error")) {
		log_error("change_script %s %s", command, helper_failure(&delivery->helper));
		return false;
	}
	delivery->retry_ms = plan_backoff(delivery->retry_ms);
	delivery->retry_at = timer_now() + delivery->retry_ms;
	log_warn("change_script %s %s; trying again in %s", command,
		 helper_failure(&delivery->helper),
		 clock_format_duration(delivery->retry_ms, text));
	return true;
}

static void retry_scripts(struct delivery *delivery, const json_t *manifest)
{
	const char *block;
	json_t *code;
	void *next;

	json_object_foreach_safe(delivery->failed, next, block, code) {
		json_t *script = plan_script_of(manifest, block);

		if (script) {
			plan_add_script(&delivery->scripts, script);
			json_object_set_nocheck(delivery->blocks, block, script);
		} else {
			json_object_del(delivery->failed, block);
		}
	}
}

static void plan_wake(struct delivery *delivery)
{
	msec_t wake = NEVER;

	if (delivery->signals)
		wake = timer_now() + HANDLER_POLL_MS;
	else if (json_object_size(delivery->failed) && !delivery->helper.child.alive)
		wake = delivery->retry_at;
	if (delivery->owed)
		wake = msec_min(wake, timer_now() + PIDFILE_POLL_MS);
	timer_set(&delivery->timer, wake, on_timer);
}

enum delivery_state delivery_advance(struct delivery *delivery, const struct pinned *latest)
{
	if (delivery->target->child->alive && !delivery->target->child->started)
		return DELIVERY_BUSY;
	send_signals(delivery);
	while (!delivery->helper.child.alive) {
		if (delivery->script && !finish_script(delivery))
			return DELIVERY_FAILED;
		if (!json_array_size(delivery->scripts) && delivery->retry_at <= timer_now())
			retry_scripts(delivery, latest->manifest);
		if (delivery->signals || !json_array_size(delivery->scripts))
			break;
		start_script(delivery, delivery->pinned ? delivery->pinned : latest);
	}
	plan_wake(delivery);
	return delivery->signals || delivery->helper.child.alive ? DELIVERY_BUSY : DELIVERY_DONE;
}

void delivery_clear(struct delivery *delivery)
{
	helper_kill(&delivery->helper);
	timer_cancel(&delivery->timer);
	pinned_set(&delivery->pinned, NULL);
	json_decref(delivery->scripts);
	json_decref(delivery->script);
	json_object_clear(delivery->blocks);
	delivery->scripts = delivery->script = NULL;
	delivery->signals = delivery->owed = 0;
}

bool delivery_is_complete(const struct delivery *delivery)
{
	return !delivery->signals && !delivery->owed && !json_object_size(delivery->blocks) &&
	       !json_object_size(delivery->failed);
}

void delivery_describe(const struct delivery *delivery, struct report_failure *failure)
{
	void *first = json_object_iter(delivery->failed);

	if (first) {
		failure->kind = FAILURE_SCRIPT;
		failure->code = (int32_t)json_integer_value(json_object_iter_value(first));
		snprintf(failure->block, sizeof(failure->block), "%s", json_object_iter_key(first));
	} else if (delivery->owed) {
		failure->kind = FAILURE_SIGNAL;
	}
}
