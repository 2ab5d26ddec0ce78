/* What the files of fs/task share. task.c stands above the others, and none of them calls it. */
#pragma once

#include "backend/base/log.h"
#include "backend/base/map.h"
#include "backend/base/timer.h"
#include "fs/task/report.h"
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
	bool shown_missing;
	msec_t ended_by; /* not 0 if it is forgotten because it ended */
};

/* Who can read a block's files. */
struct readers {
	uid_t uid, directory_uid;
	gid_t gid, directory_gid;
	mode_t mode, directory_mode;
};

/* Why a draft is not shown yet, besides `postponed`. */
enum hold {
	HOLD_NONE,
	HOLD_BRIEFLY,   /* it is validated next */
	HOLD_UNCHECKED, /* there is no notifier to validate it */
	HOLD_REJECTED,
};

/* It lasts until the block renders to something else. */
struct rejection {
	struct output *output;
	char *error;
	struct digest change; /* shared by the blocks that were rejected together */
	msec_t since;
	bool by_process; /* and not by `validate` */
	bool lifted;     /* it is being tried again */
	/* Each of these is a reason for one more try. */
	bool retried_before_end, retried_after_failure;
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
	bool postponed;    /* its draft waits for one that shares a lease or a template */
	msec_t recheck_at; /* if it may change, or mend, when no secret does; else 0 */
	/* When its output was taken from a release that rendered otherwise, by the wall clock; or
	 * 0. */
	msec_t taken_over_at;
	struct readers readers;
	uint64_t since; /* see struct block_view */
	struct output *output, *draft;
	char *render_error;
	msec_t trouble_since; /* of `render_error` or `postponed`, or 0 */
	msec_t waiting_since; /* for a list to fill, though it has every answer; or 0 */
	bool withheld;
	enum secret_state logged; /* the trouble that the log last told of, or SECRET_FRESH */
	char *left_out;           /* the last warning about its variables, or NULL */

	uint64_t changed_in; /* the generation that brought its output; 0 if that was no change */
	msec_t changed_at;   /* by the wall clock */
	bool unheeded;       /* no notifier has acted on that change */
	bool validated;      /* its draft */
	bool marked;         /* for whoever is choosing blocks */
	enum hold hold;
	struct rejection *rejection;
	/* What it was before, for going back to: an output and its uses. The newest is first. */
	struct block *earlier;
};

struct generation_lease {
	struct lease *lease;
	bool in_environment;
};

struct pin {
	pid_t pid;
	bool follows; /* it is that of a notifier which does not report */
};

struct generation {
	struct task *task;
	uint64_t number;
	struct digest environment;
	struct generation_lease *leases; /* minted ones only */
	size_t lease_count;
	struct pin *pins;
	size_t pin_count;
	bool kept;            /* as if pinned, for going back to */
	bool holding;         /* its leases are held */
	bool refused_pin;     /* and said so */
	msec_t superseded_at; /* 0 until its successor is shown */
	struct timer timer;
	TAILQ_ENTRY(generation) link;
};

/* What is known of one notifier, and of those that came before it with its key. */
struct notifier {
	int id;
	char *key;
	uint64_t line; /* 0 while it is absent */
	pid_t pid;
	unsigned flags;                                /* of enum report_flag */
	uint64_t acted, told, trying, restart, failed; /* as in struct report */
	enum failure_kind failure;
	char *error;        /* that tells of it */
	uint64_t judged;    /* the last `failed` that was dealt with */
	uint64_t abandoned; /* what a notifier was trying when it went */
	bool has_begun;     /* the present one has acted, or failed to */
	bool overran;       /* its turn, which was taken from it */
	bool succeeded;     /* it is absent, and another has taken its place */
	msec_t away_until;  /* until when its turn and its last good values are kept; or 0 */
	TAILQ_ENTRY(notifier) link;
};

/* The drafts that are being validated. Nothing is rendered meanwhile. */
struct candidate {
	char *name; /* or NULL */
	msec_t deadline;
	bool answered;
	const struct block *culprit; /* or NULL if it has passed */
	int code;
	bool one_by_one; /* unrelated blocks have failed together */
	bool unanswered; /* the last one, and no notifier has been heard since */
};

/* A task's place in its restart_group. */
struct turn {
	struct group *group; /* or NULL */
	bool queued, granted;
	msec_t granted_at;
	TAILQ_ENTRY(task) in_queue;
	LIST_ENTRY(task) in_group;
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
	void (*on_step)(struct timer *timer);
	msec_t stepped_at, rendered_at;
	msec_t drafts_since; /* or 0 */
	msec_t starting_until;
	bool awaited; /* somebody has waited for it, or for one of its files */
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

	TAILQ_HEAD(, notifier) notifiers;
	struct candidate candidate;
	struct turn turn;
	uint64_t answers;      /* see task_answers() */
	char *restart_refusal; /* Nomad's last */
	bool was_whole;        /* every block has had a value, so that another is a change */
	bool went_back;        /* since the last generation */
	bool was_behind;       /* it was not applied, when last looked at */
	bool unsaved;          /* its record lacks what notifiers have reported */
	msec_t opened_at, saved_at;

	struct account *account; /* a sandbox's uid's, or NULL */
	size_t weight, shown_weight;

	msec_t log_window_ends;
	unsigned lines_logged; /* in that window */

	enum secret_state state;
	size_t withheld;
	bool usable; /* every block that is not lazy is fresh or stale */
};

/* NOLINTBEGIN(bugprone-macro-parentheses): `block` is being declared */
#define EACH_BLOCK(task, block)                                                                    \
	for (struct block *block = (task)->blocks;                                                 \
	     block < (task)->blocks + (task)->spec->block_count; block++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* wake.c: there will be another step. */
void task_wake(struct task *task);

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
bool block_draft_differs(const struct block *block);
bool block_draft_is_due(const struct block *block);
/* Returns whether the bytes differ. */
bool block_accept_draft(struct block *block);
/* Gives `block` the uses of the output of `from`, in the place of those of its own. */
void block_take_shown_uses(struct task *task, struct block *block, const struct block *from);
void block_drop_earlier(struct block *block);
void block_drop_rejection(struct block *block);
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
/* Whether the next generation is the first, and nobody is waiting for it. */
bool commit_can_wait(const struct task *task);

/* rejection.c */
/* Until when its output may stand in for a newer one: 0 if no longer, or NEVER. */
msec_t block_good_until(const struct block *block);
/* Whether its draft lacks a secret that its output has, which no check may bring back. */
bool block_draft_loses_secret(const struct block *block);
/* Whether its draft must be shown, checked or not. */
bool block_draft_is_forced(const struct block *block);
bool block_is_rejected(const struct block *block);
/* Rejects the block's `output`, as part of `change`. */
void rejection_add(struct task *task, struct block *block, struct output *output,
		   const struct digest *change, bool by_process, const char *cause);
/* Has what was rejected with `block` tried again, or for NULL all that was. */
void rejection_lift(struct task *task, const struct block *block);
/* Holds the rejected drafts, and no others. Returns when time will change that, or NEVER. */
msec_t rejection_review(struct task *task);

/* candidate.c */
/* Holds the drafts that cannot be validated now. Returns when to look again, or NEVER. */
msec_t candidate_hold(struct task *task, bool in_haste);
/* Offers the drafts that are due, if one of them needs validating; and says whether it did. */
bool candidate_offer(struct task *task);
/* Takes the verdict if there is one. While there is a candidate, returns when to look again. */
msec_t candidate_review(struct task *task);
void candidate_withdraw(struct task *task);
void candidate_take_report(struct task *task, const struct report *report);
const struct output *candidate_output(const struct block *block);
bool candidate_checks(const struct block *block);

/* going_back.c */
/* Before the block's draft is accepted. */
void going_back_remember(struct task *task, struct block *block);
/* Deals with the failures of new processes. True if a generation has to follow at once. */
bool going_back_judge(struct task *task);
/* Keeps what a notifier may have to go back to, and nothing else. */
void going_back_review(struct task *task);

/* change.c */
/* The block's output differs in the next generation. */
void change_note(struct task *task, struct block *block, bool had_output);
/* The report_flag of a notifier that can act on the block; 0 if there is nothing to do. */
unsigned change_flag(const struct block *block);
/* The last generation in which `notifier` has acted on `block`. */
uint64_t change_mark(const struct notifier *notifier, const struct block *block);
bool change_is_owed(const struct notifier *notifier, const struct block *block);
/* "exited with code 1", and the like. The caller frees it. */
char *change_describe_failure(enum failure_kind kind, int code, const char *block);
void change_emit(const struct task *task, const char *what, const char *block, const char *error);

/* notifiers.c */
struct notifier *notifier_add(struct task *task, int id, const char *key);
bool notifiers_are_present(const struct task *task);
/* Gives up on those that stay away. Returns when to look again, or NEVER. */
msec_t notifiers_review(struct task *task);
void notifiers_free(struct task *task);

/* applied.c */
void applied_review(struct task *task);
/* Adds to a task's status what it says of changes. */
void applied_status(const struct task *task, json_t *status);

/* group.c */
/* After each new spec. */
void group_join(struct task *task);
/* Queues the task or lets it leave, as its notifiers wish. Returns when to look again. */
msec_t group_review(struct task *task);
void group_leave(struct task *task);
/* Leaves a lock that it holds to the next worker. */
void group_abandon(struct task *task);
/* Why the group is this host's alone, or is kept waiting; or NULL. */
const char *group_trouble(const struct task *task);

/* generation.c */
struct generation *generation_find(const struct task *task, uint64_t number);
/* Whether the pins of `pid` are those of a notifier that does not report. */
void generation_set_follower(struct task *task, pid_t pid, bool follows);
void generation_keep(struct generation *generation, bool kept);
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

/* task_log.c: a line about a block, or NULL, of which a task logs only so many. */
void task_log(struct task *task, const struct block *block, enum log_level level,
	      const char *format, ...) PRINTF(4, 5);

/* state.c */
/* When the lease ends that the shown output was made from, or NEVER. */
msec_t use_end(const struct use *use);
/* The state that it would have if it had no output. */
enum secret_state state_of_source(const struct block *block);
/* Why its draft is kept from readers for more than a moment, or NULL. */
const char *state_of_hold(const struct block *block);
/* Judges every block and the task. Returns when time alone will change that, or NEVER. */
msec_t state_update(struct task *task);

/* manifest.c */
/* Adds to `object` those settings of the task that its notifier acts on, and that are optional. */
void manifest_add_settings(const struct task_spec *spec, json_t *object);

/* record_change.c: the parts of a record that are about changes. They are absent when empty. */
void record_add_block_change(const struct task *task, const struct block *block, json_t *stored);
void record_restore_block_change(struct task *task, struct block *block, const json_t *stored);
void record_add_notifiers(const struct task *task, json_t *record);
void record_restore_notifiers(struct task *task, const json_t *record, bool cold);

/* record.c */
void record_save(struct task *task);
void record_restore(struct task *task, const struct stored_record *stored);
