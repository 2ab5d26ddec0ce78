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

/* An action that is waiting for its time. */
struct pending {
	json_t *causes; /* NULL if there is none */
	struct plan_times times;
	msec_t notice_ms; /* what the old lease had left when it was first seen to end; or 0 */
};

/* From the start of a process until it is ready. */
struct trial {
	enum {
		TRIAL_NONE,
		TRIAL_OPEN,
		TRIAL_JUDGING, /* it has failed, and the daemon may take the change back */
		TRIAL_FAILED,
	} state;
	msec_t since;          /* in that state */
	struct pinned *pinned; /* the files that it was started on */
	struct report_failure failure;
	bool overlaps;  /* the last process is still the task */
	bool signalled; /* it was passed a signal that may end it */
	bool goes_back; /* the files had changed when it was judged */
};

/* What a restart waits for, once it is due. */
struct turn {
	bool wanted;
	msec_t since;         /* when that, or Nomad, was asked for */
	struct pinned *asked; /* for which Nomad is to restart the task, or NULL */
	int held_signal;      /* Nomad's, or 0 */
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
	struct pinned *told;        /* the same, restarts aside */
	bool behind;           /* it has yet to hear of what changed before this notifier came */
	struct pinned *shared; /* the last that went to shared_variables.h */
	json_t *known;         /* see plan.h */
	struct pending restart, telling; /* the second by signals and scripts */
	json_t *leases; /* its keys are the ids of the leases that the process was last told of */

	struct helper restarter;   /* --restart-command */
	struct pinned *restarting; /* what the restart was decided on */
	msec_t retry_at, retry_ms;
	bool replaced;                /* it has run, so --pid no longer names the task */
	struct report_failure unmade; /* a restart that is due, and has failed or cannot be made */
	int64_t unmade_said;          /* the last generation of which that was logged */
	bool crashed;                 /* the process is being stopped because it failed its trial */
	json_t *listen;               /* the addresses that are held */
	struct trial trial;
	struct turn turn;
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
bool notifier_has_process(void);
int notifier_kill_signal(void);
/* That action is not waiting for its time any more. */
void notifier_forget(struct pending *pending);
/* A member of the daemon's answer to the report as it is now, or NULL. */
const json_t *notifier_answer(const char *key);

/* ending.c */
bool ending_pid_has_ended(void);
/* Whether the task may not run on. Logs why. */
bool ending_is_due(void);

/* deadline.c */
/* Takes the present leases for those that the process was last told of. */
void deadline_note_leases(void);
bool deadline_lease_was_replaced(void);
/* Brings its times up to date. */
void deadline_update(struct pending *pending);
/* Whether the restart can wait no longer, if it is to have `extra_ms` before the process is
 * stopped. */
bool deadline_forces_restart(msec_t extra_ms);

/* trial.c: whether a new process gets ready, and what the daemon makes of it if not. */
/* `child` is NULL for a process that is not the notifier's own. */
void trial_begin(struct pinned *pinned, const struct child *child);
/* Whether the process is ready. At the timeout it has failed, but may yet be. */
bool trial_is_passed(void);
/* Whether there is a trial, and `ready` decides it: without that, the start does. */
bool trial_has_ready(void);
void trial_fail(enum failure_kind kind, int code);
/* False while the daemon's judgement of a failure is awaited. */
bool trial_is_judged(void);
/* Whether the latest are others than it was given; or one that asks for a restart is. */
bool trial_files_differ(bool for_restart);
/* A new mount has another number for the same files. */
void trial_follow_mount(void);
/* Also ends the turn, if `with_turn`. */
void trial_end(bool with_turn);

/* making_up.c: takes on what the last notifier with this one's key has left undone. */
void making_up_begin(void);

/* start.c: the wait for the task, and each start. */
void step_waiting(void);
/* Whether the files have caught up with a status that allows a start. */
bool start_has_files(bool allowed);
msec_t start_timeout(void);
/* Starts the command as `child`, and its trial. */
int start_child(struct child *child, struct pinned *pinned, struct err *err);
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

/* overlap.c: a restart that stops the old process only once the new one is ready. */
/* False if the restart has to be a plain one. */
bool overlap_begin(void);
void overlap_step(void);
/* Whether there is a second process; and whether that is the new one, and may yet get ready. */
bool overlap_is_under_way(void);
bool overlap_is_trying(void);
/* Stops a new process that is not wanted any more. */
void overlap_abandon(void);
void overlap_close(void);

/* turn.c: restart_group and restart_by. */
/* Asks for what a restart that is due must wait for. True once it is to be made in place. */
bool turn_allows_restart(void);
/* No restart is due. */
void turn_withdraw(void);
/* Whether this signal is Nomad's answer, and is kept from the task for its shutdown_delay. */
bool turn_holds_back(int signal);
/* Passes that on when it is time. */
void turn_step(void);

/* change.c: what is done about a new generation, and when. */
void change_consider(void);

/* running.c */
void step_running(void);

/* validation.c: runs the `validate` commands of the candidate that is offered. */
void validation_step(void);
/* Fills in the candidate and the verdict, once there is one. */
void validation_describe(struct report *report);
void validation_close(void);

/* reporting.c: where the notifier stands, for the daemon. */
void reporting_compose(struct report *report);
