/* What the files of fs/task share. */
#pragma once

#include "backend/base/map.h"
#include "backend/base/timer.h"
#include "fs/task/task.h"

/* A block's claim on a secret. It lasts while the last rendering or the shown output needs it. */
struct use {
	struct secret *secret;
	bool asked;         /* by the last rendering, which was given the next two */
	struct lease *seen; /* or NULL */
	bool seen_missing;
	bool in_output;      /* by the shown output, which was made from the next */
	struct lease *shown; /* NULL if the secret was missing, or the lease is forgotten */
};

struct block {
	const struct block_spec *spec;
	struct use *uses;
	size_t use_count;
	bool wanted;       /* not lazy, or opened */
	bool must_render;  /* whatever its secrets did */
	bool rendering;    /* it is part of the job in flight */
	bool frozen;       /* `once`, and it has been rendered */
	bool reads_host;   /* its template may change, or mend, when no secret does */
	bool held_back;    /* its draft waits for another block that shares a lease */
	msec_t recheck_at; /* if `reads_host` */
	struct output *output, *draft;
	char *render_error;
	msec_t trouble_since; /* of `render_error` or `held_back`, or 0 */
	bool withheld;
};

struct generation_lease {
	struct lease *lease;
	bool in_environment;
};

struct generation {
	struct task *task;
	uint64_t number;
	struct digest environment;
	struct generation_lease *leases; /* minted ones only */
	size_t lease_count;
	pid_t *pins;
	size_t pin_count;
	bool holding;         /* its leases are held */
	bool refused_pin;     /* and said so */
	msec_t superseded_at; /* 0 until its successor is shown */
	struct timer timer;
	TAILQ_ENTRY(generation) link;
};

struct task {
	const struct task_host *host;
	struct task_observer *observer;
	char *id;
	struct task_spec *spec;
	struct owner *owner;
	struct digest salt; /* keys the versions, so that a manifest gives no secret away */

	struct block *blocks; /* as many as the spec has */
	struct map blocks_by_name;
	/* The uses of removed blocks, kept until a renamed block has had time to find them. */
	struct block leftovers;
	struct render *render; /* the job in flight */
	struct timer step;
	msec_t stepped_at, rendered_at;
	msec_t drafts_since; /* or 0 */
	msec_t starting_until;
	bool renders_slowly;
	bool set_aside;
	bool resuming; /* it was restored, and its files are shown without waiting for any fetch */

	TAILQ_HEAD(generation_list, generation) generations; /* by number */
	struct generation *current;
	struct digest layout; /* of the spec that `current` was made under */
	bool must_publish, publishing;
	bool shown_complete; /* what readers see has every block that is not lazy */

	enum secret_state state;
	size_t withheld;
	bool usable; /* every block that is not lazy is fresh or stale */
};

/* task.c: has the task looked at again soon. */
void task_wake(struct task *task);

/* block.c */
/* NULL past the limit on secrets. Pointers to other uses do not survive it. */
struct use *block_use(struct task *task, struct block *block, const struct query *query);
/* A secret block's one query is known without rendering. */
void block_start(struct task *task, struct block *block);
void block_drop_idle_uses(struct block *block);
bool block_needs_render(const struct block *block);
/* A secret that it asked for has had no answer yet. */
bool block_awaits_answer(const struct block *block);
void block_set_error(struct task *task, struct block *block, const char *error);
/* Returns whether the bytes differ. */
bool block_accept_draft(struct block *block);
void block_clear(struct block *block);
/* Clears `block`, but moves its uses to `heir`. */
void block_hand_over(struct block *block, struct block *heir);
void lease_assign(struct lease **slot, struct lease *lease);

/* render.c */
/* Starts a job for the blocks that need one, if any do. */
void render_start(struct task *task);
/* Disowns the job in flight, and frees the task's spec as soon as nothing reads it. */
void render_release_spec(struct task *task);

/* commit.c */
/* Turns drafts into a generation when they are due. Returns when to try again, or NEVER. */
msec_t commit_drafts(struct task *task);
/* Whether a draft or a new spec is waiting for commit_drafts(). */
bool commit_due(const struct task *task);
bool commit_is_complete(const struct task *task);

/* generation.c */
struct generation *generation_add(struct task *task, uint64_t number);
void generation_add_lease(struct generation *generation, struct lease *lease, bool in_environment);
/* Makes the current generation refer to the leases of the blocks' outputs. */
void generation_take_leases(struct task *task);
/* Readers have been given the current generation, so the clocks of the older ones start. */
void generation_supersede_older(struct task *task);
void generation_free(struct generation *generation);

/* state.c */
/* Judges every block and the task. Returns when time alone will change that, or NEVER. */
msec_t state_update(struct task *task);

/* record.c */
void record_save(const struct task *task);
void record_restore(struct task *task, const struct stored_record *stored);
