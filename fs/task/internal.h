/* What the files of fs/task share. task.c stands above the others, and none of them calls it. */
#pragma once

#include "backend/base/log.h"
#include "backend/base/map.h"
#include "backend/base/timer.h"
#include "fs/task/task.h"

/* A block's claim on a secret. It lasts while the last rendering or the shown output needs it. */
struct use {
	struct secret *secret;
	bool asked;         /* by the last rendering, which was given the next two */
	struct lease *seen; /* or NULL */
	bool seen_missing;
	size_t value_weight; /* of its secret's last value, in a sandbox */
	bool in_output;      /* by the shown output, which was made from the next */
	struct lease *shown; /* NULL if the secret was missing, or the lease is forgotten */
	msec_t ended_by;     /* not 0 if it is forgotten because it ended */
};

/* Who can read a block's files. */
struct readers {
	uid_t uid, directory_uid;
	gid_t gid, directory_gid;
	mode_t mode, directory_mode;
};

struct block {
	const struct block_spec *spec;
	struct use *uses;
	size_t use_count;
	bool wanted;       /* not lazy, or opened */
	bool must_render;  /* whatever its secrets did */
	bool rendering;    /* it is part of the job in flight */
	bool frozen;       /* `once`, and it has been rendered */
	bool over_budget;  /* which is its `render_error` */
	bool lost;         /* it had an output, which was taken away */
	bool inherited;    /* its output was made under another spec */
	bool postponed;    /* its draft waits for another block that shares a lease */
	msec_t recheck_at; /* if it may change, or mend, when no secret does; else 0 */
	/* When its output was taken from a release that rendered otherwise, by the wall clock; or
	 * 0. */
	msec_t taken_over_at;
	struct readers readers;
	uint64_t since; /* see struct block_view */
	struct output *output, *draft;
	char *render_error;
	msec_t trouble_since; /* of `render_error` or `postponed`, or 0 */
	bool withheld;
	enum secret_state logged; /* the trouble that the log last told of, or SECRET_FRESH */
	char *left_out;           /* see struct template_output; or NULL */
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
	char *publish_error;

	struct digest logins[PROVIDER_KINDS]; /* that the outputs were fetched with */
	uint64_t environment_since;           /* see struct block_view */
	uint64_t access_revision;

	struct account *account; /* a sandbox's uid's, or NULL */
	size_t weight, shown_weight;

	msec_t log_window_ends;
	unsigned lines_logged; /* in that window */

	enum secret_state state;
	size_t withheld;
	bool usable; /* every block that is not lazy is fresh or stale */
};

/* block.c */
/* NULL past the limit on secrets. Pointers to other uses do not survive it. */
struct use *block_use(struct task *task, struct block *block, const struct query *query);
/* The engine forgets a block's own refresh_interval at each owner_update(). */
void block_ask_interval(const struct block *block, const struct use *use);
/* A secret block's one query is known without rendering. */
void block_start(struct task *task, struct block *block);
void block_drop_idle_uses(struct block *block);
/* Whether the provider says that there is no such secret, though a last value may be at hand. */
bool block_misses(const struct block *block, const struct secret_view *view);
bool block_needs_render(const struct block *block);
/* A secret that it asked for has had no answer yet. */
bool block_awaits_answer(const struct block *block);
void block_set_error(struct task *task, struct block *block, const char *error);
void block_drop_draft(struct block *block);
/* Its secrets stay only if the last rendering asked for them. */
void block_drop_output(struct block *block);
/* Returns whether the bytes differ. */
bool block_accept_draft(struct block *block);
void block_clear(struct block *block);
/* Clears `block`, but moves its uses to `to`. */
void block_move_uses(struct block *block, struct block *to);
/* Every block that is not lazy has an output. */
bool blocks_are_complete(const struct task *task);
void lease_assign(struct lease **slot, struct lease *lease);

/* render.c */
/* Starts a job for the blocks that need one, if any do. `rendered` is called after it. */
void render_start(struct task *task, void (*rendered)(struct task *task));
/* The job in flight changes nothing, and its blocks are rendered again. */
void render_cancel(struct task *task);
/* Disowns the job in flight, and frees the task's spec as soon as nothing reads it. */
void render_release_spec(struct task *task);

/* commit.c */
/* Turns drafts into a generation when they are due. Returns when to try again, or NEVER. */
msec_t commit_drafts(struct task *task);
/* Whether a draft or a new spec is waiting for commit_drafts(). */
bool commit_due(const struct task *task);

/* generation.c */
struct generation *generation_add(struct task *task, uint64_t number);
void generation_add_lease(struct generation *generation, struct lease *lease, bool in_environment);
/* Makes the current generation refer to the leases of the blocks' outputs. */
void generation_take_leases(struct task *task);
/* Readers have been given the current generation, so the clocks of the older ones start. */
void generation_supersede_older(struct task *task);
void generation_free(struct generation *generation);

/* access.c */
/* After a new spec or new logins: takes away the outputs that were made for others. */
void access_review(struct task *task);
/* Takes away the outputs of earlier specs whose new source is missing or denied. */
void access_drop_unsourced(struct task *task);
/* The older generations show this block's files and variables no longer. */
void access_end(struct task *task, struct block *block);

/* budget.c; these do nothing for a task of the host's. */
void budget_open(struct task *task);
void budget_update(struct task *task);
void budget_close(struct task *task);
/* How much more the task may weigh. */
size_t budget_room(const struct task *task);
/* Names the limit that leaves it only that. The caller frees it. */
char *budget_refusal(const struct task *task);

/* task_log.c: a line about a block, of which a task logs only so many. */
void task_log(struct task *task, const struct block *block, enum log_level level,
	      const char *format, ...) PRINTF(4, 5);

/* state.c */
/* When the lease ends that the shown output was made from, or NEVER. */
msec_t use_end(const struct use *use);
/* The state that it would have if it had no output. */
enum secret_state state_of_source(const struct block *block);
/* Judges every block and the task. Returns when time alone will change that, or NEVER. */
msec_t state_update(struct task *task);

/* record.c */
void record_save(const struct task *task);
void record_restore(struct task *task, const struct stored_record *stored);
