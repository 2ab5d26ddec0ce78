/*
 * A running task: turns its spec and its secrets into generations, and keeps their leases held.
 * No I/O: the host renders, stores and publishes, in the daemon and in the simulator. Loop thread.
 */
#pragma once

#include "backend/base/job.h"
#include "fs/task/output.h"
#include "fs/task/spec.h"

struct report;
struct task;

/* One job's use of a `task_renderer`. */
struct task_rendering {
	const struct task_spec *spec;
	struct render_process *process; /* the renderer's own; NULL at first */
	msec_t cpu_ms;                  /* that it has used so far */
};

/* Runs a sandbox's templates in another process. Called on a job's thread. */
struct task_renderer {
	/*
	 * As template_render(). If the process is to blame for a failure, the error's code is ETIME
	 * for one that hangs, and otherwise ECHILD.
	 */
	enum template_result (*render)(struct task_rendering *rendering,
				       const struct block_spec *block,
				       const struct template_input *input,
				       struct template_output *output, struct err *err);
	void (*end)(struct task_rendering *rendering);
};

/* How a group's lock stands, beyond this host. */
struct lock_view {
	enum {
		LOCK_WAITING,
		LOCK_HELD,
		LOCK_NONE, /* there is none to be had, so the group is this host's tasks */
	} state;
	const char *why; /* for the status, or NULL; valid until the loop next turns */
};

/* What lies beyond this host: Nomad, or the simulator. None of these calls back before it returns.
 */
struct task_cluster {
	/* Wants the lock `name` until unlock(). When its view changes, call task_lock_changed(). */
	struct lock_view (*lock)(const char *name);
	void (*unlock)(const char *name);
	/* Has the task's scheduler restart it. If that will not happen, call
	 * task_restart_refused(). */
	void (*restart)(const struct task *task);
};

/* What became of a change, for the audit log and the metrics. The last two may be NULL. */
struct task_event {
	const char *what; /* "applied", "rejected" or "action-failed" */
	const char *task;
	uint64_t generation;
	const char *block, *error;
};

struct task_host {
	struct engine *engine;
	struct records *records;
	/* Runs `job` off the loop, and its `done` later. */
	void (*compute)(struct job *job);
	/* Names the task that the calling thread works on, or NULL. May be NULL itself. */
	void (*in_hand)(const char *name);
	const struct task_renderer *renderer;          /* if NULL, a sandbox's templates fail */
	const struct task_cluster *cluster;            /* or NULL */
	void (*event)(const struct task_event *event); /* or NULL */
	bool runs_notifier; /* for each of its tasks, as a sandbox does */
};

/* Whoever shows the task. Only task_published() and calls that read may be made from these. */
struct task_observer {
	/* Show the blocks as they are now, then call task_published(). They stay so until then. */
	void (*publish)(struct task_observer *observer);
	/* A superseded generation is gone. */
	void (*retire)(struct task_observer *observer, uint64_t generation);
	/* A state or a deadline may differ. */
	void (*changed)(struct task_observer *observer);
};

struct task_setup {
	struct task_spec *spec; /* the task takes it */
	/* The host's servers and logins. The spec's own logins take the place of the latter. */
	const struct source *sources;
};

#define TASK_RECORD_PREFIX "task-"
#define TASK_CANDIDATE_PREFIX "candidate-"

/* The name of the record of the task with owner id `id`. The caller frees it. */
char *task_record_name(const char *id);

/* `stored` is that record, or NULL. The observer is first called on a later turn. */
struct task *task_open(const struct task_host *host, const char *id, const struct task_setup *setup,
		       const struct stored_record *stored, struct task_observer *observer);
/*
 * A block that keeps its name, kind, login and readers keeps its files until it has rendered anew,
 * or its new source has proved missing or denied.
 */
void task_update(struct task *task, const struct task_setup *setup);
/* The host's servers or logins have changed. */
void task_set_sources(struct task *task, const struct source *sources);
/* The task has ended: forgets its record, and has its leases revoked. */
void task_close(struct task *task);
/* Frees it and leaves record and leases as they are; engine_free() must follow. */
void task_abandon(struct task *task);
/* Stops rendering and calls the task `failed`, until task_update() or task_retry(). Its files stay.
 */
void task_set_aside(struct task *task);
/* Also tries what was denied again. */
void task_retry(struct task *task);

void task_published(struct task *task);
/* Why readers may not have the current generation, which makes its blocks stale; or NULL. */
void task_set_publish_error(struct task *task, const char *error);
/* Has the observer publish once more. */
void task_republish(struct task *task);
/* Grows whenever somebody may have lost the right to what was shown. A publication follows. */
uint64_t task_access_revision(const struct task *task);

/*
 * Whether its uid has room for a sandbox with `spec`, in the place of `replaced` unless NULL, and
 * beside specs of the weight `waiting` that are not tasks yet.
 */
int task_check_budget(const struct task_spec *spec, const struct task *replaced, size_t waiting,
		      struct err *err);
void task_set_budget_per_user(size_t bytes);
/* What the observer keeps for it, which counts towards a sandbox's budget. */
void task_set_shown_weight(struct task *task, size_t bytes);

/* These two also try again what was rejected. */
void task_refresh(struct task *task);
/* `block` names the one whose leases are meant, or is NULL for all. */
int task_rotate(struct task *task, const char *block, bool revoke_now, struct err *err);
/* Somebody waits: fetches the lazy block `name` if that is not NULL, and retries eagerly. */
void task_want(struct task *task, const char *name, msec_t until);
/*
 * Whether the last refresh or rotate has its answers and everything known is published. If so,
 * `*error` is its first failure or NULL, for the caller to free. `only` names the block whose
 * troubles count, or is NULL for all.
 */
bool task_settled(const struct task *task, const char *only, char **error);

/* Takes a report (report.h) from the notifier that has `line` open. Returns its id, or -errno. */
int task_report(struct task *task, uint64_t line, pid_t pid, const struct report *report);
void task_hang_up(struct task *task, uint64_t line);
/* For a successor worker: hangs up the lines that are not open any more. */
void task_check_lines(struct task *task, bool (*is_open)(uint64_t line));
/* Grows whenever the status has something that a notifier waits for. */
uint64_t task_answers(const struct task *task);

void task_lock_changed(const char *name);
/* Its notifier then restarts it in place. */
void task_restart_refused(struct task *task, const char *why);

struct change_view {
	enum { APPLIED_UNWANTED, APPLIED_YES, APPLIED_NO } applied;
	size_t rejected; /* blocks */
	bool failed;     /* a notifier's action has, and has not succeeded since */
};

struct change_view task_change(const struct task *task);

/* Makes known a generation that outlived the last worker. */
void task_adopt_generation(struct task *task, uint64_t generation);
/*
 * Whether LIMIT_PINNED_GENERATIONS permits the pin. A `follower` has a few pins beyond it, so that
 * a task that leaks them cannot lock out its notifier.
 */
bool task_may_pin(struct task *task, uint64_t generation, pid_t pid, bool follower);
/* 0, or ESTALE if that generation is gone. These two change the status, and call no observer. */
int task_pin(struct task *task, uint64_t generation, pid_t pid);
void task_unpin(struct task *task, uint64_t generation, pid_t pid);
/* `pid` reads the status. If it pins too and does not report, it is taken for an old notifier. */
void task_note_follower(struct task *task, pid_t pid);
/* Whether that could tell anything new. */
bool task_has_unknown_pins(const struct task *task);

/* Valid until the task next runs. */
struct block_view {
	const struct block_spec *spec;
	const struct output *output;    /* NULL until it has a value */
	const struct output *candidate; /* its part of the candidate, while there is one */
	bool absent;                    /* an optional secret that is missing, without a default */
	bool lost;                      /* it had an output, which was taken away */
	enum secret_state state;
	const char *error;
	msec_t end;     /* of the first of its leases to end, or NEVER */
	uint64_t since; /* what generations before this one have of it is nobody's to read */
};

const struct task_spec *task_spec(const struct task *task);
/* 0 until there is something to show. */
uint64_t task_generation(const struct task *task);
enum secret_state task_state(const struct task *task);
bool task_ready(const struct task *task);
/* How many blocks are withheld. */
size_t task_withheld(const struct task *task);
/* In the spec's order. */
struct block_view task_block(const struct task *task, size_t index);
/* The block that `path` is, or is a file of; `spec` is NULL if there is none. */
struct block_view task_block_at(const struct task *task, const char *path);

/* The worst of the blocks that set variables; `spec` is NULL if there is none. */
struct block_view task_environment(const struct task *task);

/* One of the "secrets" of the status. Valid until the task next runs. */
struct task_secret {
	const struct query *query; /* has its provider and path */
	enum secret_state state;
	const char *lease_id, *error; /* or NULL */
	msec_t end, next_attempt;     /* on the boot clock, or NEVER */
	msec_t poll_ms;               /* or 0 */
};

/* Returns how many there are. The caller frees the array. */
size_t task_secrets(const struct task *task, struct task_secret **secrets);
/* Whether somebody has pinned a generation whose variables are not the current ones. */
bool task_environment_behind(const struct task *task);

/* The formats are in docs/task-directory.md. */
json_t *task_status(const struct task *task);
void task_write_manifest(const struct task *task, struct buf *out);
void task_write_environ(const struct task *task, struct buf *out);
/* The name of the generation-to-be that notifiers are to validate, or NULL; and its two files. */
const char *task_candidate(const struct task *task);
void task_write_candidate(const struct task *task, struct buf *manifest, struct buf *variables);
/* The variables of `.environ`, quoted for a shell in any locale and for systemd. */
void task_write_env_file(const struct buf *variables, struct buf *out);

const char *secret_state_name(enum secret_state state);
