/*
 * The notifier's state machine. Every event ends in a step, which looks at how things stand and
 * does what is due, so no order of events needs a case of its own. Each file below calls only
 * those before it, and notify.c drives them.
 */
#pragma once

#include "mount/notify/delivery.h"
#include "mount/notify/dirwatch.h"

/* A longer wait is explained, and a shorter loss of the directory is not one. */
#define PATIENCE_MS SECOND
#define SHORTEST_LOOK_MS 250

enum phase {
	PHASE_WAITING, /* for the task to be ready */
	PHASE_RUNNING,
	PHASE_STOPPING,   /* for a restart, or for good */
	PHASE_RESTARTING, /* between two processes, or in --restart-command */
	PHASE_DONE,
};

struct notifier {
	const struct notify_command *command;
	void (*step)(void); /* for the handler of an event to end with */
	struct dirwatch dir;
	struct target target;
	struct delivery delivery;
	struct io signals;
	struct timer timer;

	enum phase phase;
	msec_t phase_since, wake_at;
	bool explained, killed, looked_last; /* in this phase */
	bool ending;                         /* no process is to be started any more */
	bool interrupted;                    /* by a SIGINT that no command was there to answer */
	bool told_lost;
	int exit_code; /* -1 for the command's own */
	int64_t ready_generation;

	struct pinned *environment; /* has the running process's variables */
	struct pinned *acted;       /* the last that the process was told of */
	struct pinned *shared;      /* the last that went to shared_variables.h */
	json_t *known;              /* see plan.h */
	json_t *causes;             /* of the action that is waiting for its time, or NULL */
	struct plan_times times;
	json_t *leases; /* its keys are the ids of the leases that the process was last told of */
	int64_t too_large; /* the last generation that was said to be */

	struct child restarter;    /* --restart-command */
	struct pinned *restarting; /* what the restart was decided on */
	msec_t retry_at, retry_ms;
	bool replaced; /* it has run, so --pid no longer names the task */
};

extern struct notifier notifier;

/* notifier.c */
void notifier_enter(enum phase phase);
void notifier_finish(int exit_code);
/* Whether `at` has come; if not, there will be another step when it does. */
bool notifier_due(msec_t at);
/* True once in a phase, when it has lasted PATIENCE_MS. */
bool notifier_time_to_explain(void);
/* Why the directory is not the task's yet, or NULL. */
const char *notifier_why_unregistered(void);
/* A number from the latest manifest. */
int64_t notifier_setting(const char *key, int64_t fallback, int64_t most);
bool notifier_can_restart(void);
/* No action is waiting for its time any more. */
void notifier_forget_change(void);

/* ending.c */
bool ending_pid_has_ended(void);
/* Whether the task may not run on. Logs why. */
bool ending_is_due(void);

/* deadline.c */
/* Takes the present leases for those that the process was last told of. */
void deadline_note_leases(void);
bool deadline_lease_was_replaced(void);
/* Brings `times` up to date, for a restart or for another action. */
void deadline_update(bool restart);

/* start.c: the wait for the task, and each start. */
void step_waiting(void);
/* Whether the files have caught up with a status that allows a start. */
bool start_has_files(bool allowed);
msec_t start_timeout(void);
void start_on(struct pinned *pinned);
/* A process now runs on `pinned`. */
void start_note(struct pinned *pinned);
void start_share_variables(void);

/* restart.c: stopping the task, for good or to start it again. */
void step_stopping(void);
void step_restarting(void);
/* Fails if what a restart on `pinned` would run cannot be executed. */
int restart_check_size(const struct pinned *pinned, struct err *err);
void restart_begin(void);
void restart_stop(void);

/* change.c: what is done about a new generation, and when. */
void change_consider(void);

/* running.c */
void step_running(void);
