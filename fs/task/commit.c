/* Decides when drafts become a generation. */
#include "backend/base/log.h"
#include "fs/task/internal.h"

/* How long a draft waits for fetches that began with it, so that they make one generation. */
#define SETTLE_LIMIT SECOND
#define STREAM_GAP 250
#define STREAM_LIMIT (5 * SECOND)
/* A block stops postponing others this long before the lease that they share ends. */
#define POSTPONE_MARGIN (3 * SECOND / 2)

bool commit_due(const struct task *task)
{
	for (size_t i = 0; i < task->spec->block_count; i++)
		if (task->blocks[i].draft && !task->blocks[i].postponed)
			return true;
	return task->must_publish;
}

/* Notes the superseded leases that `block` must go on showing. Returns when that first lapses. */
static msec_t note_stuck_leases(const struct block *block, struct map *stuck)
{
	msec_t lapse = NEVER;

	for (size_t i = 0; i < block->use_count && !block->frozen; i++) {
		const struct use *use = &block->uses[i];
		struct lease_view lease;

		if (!use->shown)
			continue;
		lease = lease_view(use->shown);
		if (!lease.minted || !lease.superseded ||
		    lease.end - POSTPONE_MARGIN <= timer_now())
			continue;
		map_put(stuck, &use->secret, sizeof(use->secret), use->shown);
		if (lease.end < NEVER)
			lapse = msec_min(lapse, lease.end - POSTPONE_MARGIN);
	}
	return lapse;
}

static bool draft_leaves_behind(const struct block *block, const struct map *stuck)
{
	for (size_t i = 0; i < block->use_count; i++) {
		const struct use *use = &block->uses[i];
		const struct lease *lease = map_get(stuck, &use->secret, sizeof(use->secret));

		/* A block that is on the new lease already has nothing to wait for. */
		if (use->asked && lease && lease != use->seen && use->shown != use->seen)
			return true;
	}
	return false;
}

/* Files that share a lease advance together: one that cannot keeps the others where they are. */
static msec_t postpone(struct task *task)
{
	struct map stuck = { 0 };
	msec_t lapse = NEVER;

	for (size_t i = 0; i < task->spec->block_count; i++) {
		task->blocks[i].postponed = false;
		if (!task->blocks[i].draft)
			lapse = msec_min(lapse, note_stuck_leases(&task->blocks[i], &stuck));
	}
	for (bool spreading = stuck.count > 0; spreading;) {
		spreading = false;
		for (size_t i = 0; i < task->spec->block_count; i++) {
			struct block *block = &task->blocks[i];

			if (!block->draft || block->postponed ||
			    !draft_leaves_behind(block, &stuck))
				continue;
			block->postponed = spreading = true;
			if (!block->trouble_since)
				block->trouble_since = timer_now();
			lapse = msec_min(lapse, note_stuck_leases(block, &stuck));
		}
	}
	map_clear(&stuck, NULL);
	return lapse;
}

static struct digest layout_of(const struct task *task)
{
	const struct task_spec *spec = task->spec;
	AUTO_BUF struct buf text = { 0 };

	buf_printf(&text, "%u %u %d %d %lld", spec->uid, spec->gid, spec->has_group,
		   spec->kill_signal, (long long)spec->kill_timeout_ms);
	for (size_t i = 0; i < spec->block_count; i++) {
		buf_add_char(&text, task->blocks[i].output ? '+' : '-');
		json_write(&text, spec->blocks[i].json);
	}
	return digest_bytes(&task->salt, text.data, text.len);
}

static bool has_something_to_show(const struct task *task)
{
	for (size_t i = 0; i < task->spec->block_count; i++)
		if (task->blocks[i].output)
			return true;
	return task->current || blocks_are_complete(task);
}

static void add_generation(struct task *task)
{
	AUTO_BUF struct buf variables = { 0 };

	task->current = generation_add(task, task_generation(task) + 1);
	task_write_environ(task, &variables);
	task->current->environment = digest_bytes(&task->salt, buf_str(&variables), variables.len);
	log_debug("task %s: generation %llu", task->spec->name,
		  (unsigned long long)task->current->number);
}

static void commit(struct task *task)
{
	bool differs = false, relaid = task->must_publish;

	for (size_t i = 0; i < task->spec->block_count; i++) {
		struct block *block = &task->blocks[i];

		if (block->draft && !block->postponed) {
			relaid |= !block->output;
			differs |= block_accept_draft(block);
		}
	}
	if (relaid) {
		struct digest layout = layout_of(task);

		differs |= !digest_equal(&layout, &task->layout);
		task->layout = layout;
	}
	if (differs && has_something_to_show(task))
		add_generation(task);
	if (task->current) {
		generation_take_leases(task);
		record_save(task);
	}
	task->publishing = differs || task->must_publish;
	task->must_publish = false;
	block_clear(&task->leftovers);
	task->drafts_since = 0;
}

msec_t commit_drafts(struct task *task)
{
	msec_t fetching_since = owner_fetching_since(task->owner), lapse, settled_at;

	if (task->publishing || task->render)
		return NEVER;
	access_drop_unsourced(task);
	lapse = postpone(task);
	if (!commit_due(task)) {
		task->drafts_since = 0;
		return lapse;
	}
	if (!task->drafts_since)
		task->drafts_since = timer_now();
	settled_at = msec_min(task->drafts_since, fetching_since) + SETTLE_LIMIT;
	/* A large task's first values come as a long stream, which is worth one generation. */
	if (!task->shown_complete)
		settled_at = msec_max(settled_at, msec_min(task->rendered_at + STREAM_GAP,
							   task->drafts_since + STREAM_LIMIT));
	if (fetching_since && timer_now() < settled_at && !task->resuming)
		return settled_at;
	task->resuming = false;
	commit(task);
	return lapse;
}
