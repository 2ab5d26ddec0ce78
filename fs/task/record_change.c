/* What a task's record holds of changes: rejections, and who has acted on what. */
#include "fs/task/internal.h"

/* Members that are at their default are left out. */
static void put_number(json_t *object, const char *key, uint64_t number)
{
	if (number)
		json_object_set_new(object, key, json_integer((json_int_t)number));
}

static uint64_t get_number(const json_t *object, const char *key)
{
	return (uint64_t)json_get_int(object, key, 0);
}

void record_add_block_change(const struct task *task, const struct block *block, json_t *stored)
{
	const struct rejection *rejection = block->rejection;

	put_number(stored, "changed_in", block->changed_in);
	put_number(stored, "changed_at", (uint64_t)block->changed_at);
	put_number(stored, "unheeded", block->unheeded);
	if (block_is_rejected(block) || block->hold)
		json_object_set_new(stored, "stands_in_for",
				    json_string(digest_json(&task->salt, block->spec->json).hex));
	if (rejection)
		json_object_set_new(
			stored, "rejection",
			json_pack("{s:o, s:o, s:s, s:I, s:b, s:b, s:b, s:b}", "output",
				  output_to_json(rejection->output), "error",
				  json_text(rejection->error), "change", rejection->change.hex,
				  "since", (json_int_t)clock_to_wall(rejection->since),
				  "by_process", rejection->by_process, "lifted", rejection->lifted,
				  "retried_before_end", rejection->retried_before_end,
				  "retried_after_failure", rejection->retried_after_failure));
}

void record_restore_block_change(struct task *task, struct block *block, const json_t *stored)
{
	const json_t *json = json_object_get(stored, "rejection");
	struct output *output =
		json && block->output && json_get_str(json, "error")
			? output_from_json(json_object_get(json, "output"), &task->salt)
			: NULL;

	block->changed_in = get_number(stored, "changed_in");
	block->changed_at = json_get_int(stored, "changed_at", 0);
	block->unheeded = get_number(stored, "unheeded");
	if (!output)
		return;
	block->rejection = NEW(struct rejection);
	*block->rejection = (struct rejection){
		.output = output,
		.error = xstrdup(json_get_str(json, "error")),
		.change = digest_parse(json_get_str(json, "change")),
		.since = msec_min(json_get_int(json, "since", 0) - clock_to_wall(0), timer_now()),
		.by_process = json_get_bool(json, "by_process"),
		.lifted = json_get_bool(json, "lifted"),
		.retried_before_end = json_get_bool(json, "retried_before_end"),
		.retried_after_failure = json_get_bool(json, "retried_after_failure"),
	};
}

static json_t *notifier_to_json(const struct notifier *notifier)
{
	json_t *json = json_pack("{s:i, s:o, s:o}", "id", notifier->id, "key",
				 json_text(notifier->key), "error", json_text(notifier->error));

	put_number(json, "line", notifier->line);
	put_number(json, "pid", (uint64_t)notifier->pid);
	put_number(json, "flags", notifier->flags);
	put_number(json, "acted", notifier->acted);
	put_number(json, "told", notifier->told);
	put_number(json, "trying", notifier->trying);
	put_number(json, "restart", notifier->restart);
	put_number(json, "failed", notifier->failed);
	put_number(json, "failure", notifier->failure);
	put_number(json, "judged", notifier->judged);
	put_number(json, "abandoned", notifier->abandoned);
	put_number(json, "has_begun", notifier->has_begun);
	put_number(json, "succeeded", notifier->succeeded);
	put_number(json, "away_until", (uint64_t)notifier->away_until);
	return json;
}

void record_add_notifiers(const struct task *task, json_t *record)
{
	AUTO_JSON json_t *all = json_array();
	const struct notifier *notifier;

	TAILQ_FOREACH(notifier, &task->notifiers, link)
		json_array_append_new(all, notifier_to_json(notifier));
	if (json_array_size(all))
		json_object_set(record, "notifiers", all);
	if (task->restart_refusal)
		json_object_set_new(record, "restart_refusal", json_text(task->restart_refusal));
	put_number(record, "has_turn", task->turn.granted);
	put_number(record, "was_whole", task->was_whole);
}

/* A cold start has a new mount, on which nobody has a line yet. */
static void restore_notifier(struct task *task, const json_t *json, bool cold)
{
	uint64_t id = get_number(json, "id");
	struct notifier *notifier;

	if (!id || id > LIMIT_NOTIFIERS + 1 || !json_get_str(json, "key"))
		return;
	notifier = notifier_add(task, (int)id, json_get_str(json, "key"));
	notifier->flags = (unsigned)get_number(json, "flags");
	notifier->acted = get_number(json, "acted");
	notifier->told = get_number(json, "told");
	notifier->failed = get_number(json, "failed");
	notifier->failure = (enum failure_kind)get_number(json, "failure");
	notifier->error = xstrdup(json_get_str(json, "error"));
	notifier->judged = get_number(json, "judged");
	notifier->succeeded = get_number(json, "succeeded");
	if (cold)
		return;
	notifier->line = get_number(json, "line");
	notifier->pid = (pid_t)get_number(json, "pid");
	notifier->trying = get_number(json, "trying");
	notifier->restart = get_number(json, "restart");
	notifier->abandoned = get_number(json, "abandoned");
	notifier->has_begun = get_number(json, "has_begun");
	notifier->away_until = json_get_int(json, "away_until", 0);
}

void record_restore_notifiers(struct task *task, const json_t *record, bool cold)
{
	const json_t *json;
	size_t index;

	json_array_foreach(json_object_get(record, "notifiers"), index, json)
		restore_notifier(task, json, cold);
	task->restart_refusal = xstrdup(json_get_str(record, "restart_refusal"));
	task->turn.granted = !cold && get_number(record, "has_turn");
	task->turn.granted_at = timer_now();
	task->was_whole =
		get_number(record, "was_whole") || (task->current && blocks_are_complete(task));
}
