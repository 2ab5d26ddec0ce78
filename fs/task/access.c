/* An output belongs to its source, its login and its readers, and goes when one of them does. */
#include "fs/task/internal.h"

static struct readers readers_of(const struct task_spec *spec, const struct block_spec *block)
{
	return (struct readers){ .uid = block->uid,
				 .gid = block->gid,
				 .mode = block->mode,
				 .directory_uid = spec->uid,
				 .directory_gid = spec->gid,
				 .directory_mode = spec->directory_mode };
}

/* A record of format 1 need not name the readers, and then has no directory mode. */
static bool admits_others(const struct readers *was, const struct readers *now)
{
	if (!was->directory_mode)
		return false;
	return now->uid != was->uid || now->gid != was->gid ||
	       now->directory_uid != was->directory_uid ||
	       now->directory_gid != was->directory_gid || now->mode & ~was->mode & 0444 ||
	       (now->mode & 0044 && now->directory_mode & ~was->directory_mode);
}

void access_end(struct task *task, struct block *block)
{
	candidate_withdraw(task);
	block_drop_earlier(block);
	block_drop_rejection(block);
	if (!block->output)
		return;
	block->since = task_generation(task) + 1;
	if (block->spec->sets_env)
		task->environment_since = block->since;
	task->access_revision++;
}

/* The next generation is without it, unless it can be rendered anew by then. */
static void take_output(struct task *task, struct block *block)
{
	if (!block->output)
		return;
	access_end(task, block);
	block_drop_output(block);
	block->lost = block->must_render = task->must_publish = true;
	task->shown_complete &= block->spec->lazy;
	task->resuming = false;
}

static void take_from_login(struct task *task, enum provider_kind kind)
{
	render_cancel(task);
	candidate_withdraw(task);
	for (size_t i = 0; i < task->spec->block_count; i++) {
		struct block *block = &task->blocks[i];
		bool in_output = false;

		for (size_t j = 0; j < block->use_count; j++)
			in_output |= block->uses[j].in_output &&
				     secret_view(block->uses[j].secret).query->provider == kind;
		block->must_render |= block->draft != NULL;
		block_drop_draft(block);
		block_drop_earlier(block);
		if (in_output)
			take_output(task, block);
	}
}

void access_review(struct task *task)
{
	for (enum provider_kind kind = 0; kind < PROVIDER_KINDS; kind++) {
		struct digest login = owner_login_identity(task->owner, kind);

		if (task->logins[kind].hex[0] && !digest_equal(&login, &task->logins[kind]))
			take_from_login(task, kind);
		task->logins[kind] = login;
	}
	for (size_t i = 0; i < task->spec->block_count; i++) {
		struct block *block = &task->blocks[i];
		struct readers now = readers_of(task->spec, block->spec);

		/* A `once` block that has not changed is what its new readers are meant to get. */
		if (admits_others(&block->readers, &now) && !block->frozen)
			take_output(task, block);
		block->readers = now;
	}
}

void access_drop_unsourced(struct task *task)
{
	for (size_t i = 0; i < task->spec->block_count; i++) {
		struct block *block = &task->blocks[i];
		enum secret_state state = block->inherited ? state_of_source(block) : SECRET_FRESH;

		if (state == SECRET_MISSING || state == SECRET_DENIED)
			take_output(task, block);
	}
}

uint64_t task_access_revision(const struct task *task)
{
	return task->access_revision;
}
