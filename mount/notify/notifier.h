/*
 * The notifier's state machine. Every event ends in notifier_step(), which looks at how things
 * stand and does what is due, so no order of events needs a case of its own.
 */
#pragma once

#include "mount/notify/delivery.h"
#include "mount/notify/dirwatch.h"

/* A longer wait is explained, and a shorter loss of the directory is not one. */
#define PATIENCE_MS SECOND

enum phase {
	PHASE_WAITING, /* for the task to be ready */
	PHASE_RUNNING,
	PHASE_STOPPING,   /* for a restart, or for good */
	PHASE_RESTARTING, /* between two processes, or in --restart-command */
	PHASE_DONE,
};

struct notifier {
	const struct notify_command *command;
	struct dirwatch dir;
	struct target target;
	struct delivery delivery;
	struct io signals;
	struct timer timer;

	enum phase phase;
	msec_t phase_since, wake_at;
	bool explained, killed; /* in this phase */
	bool ending;            /* no process is to be started any more */
	bool told_lost;
	int exit_code; /* -1 for the command's own */
	int64_t ready_generation;

	struct pinned *environment; /* has the running process's variables */
	struct pinned *acted;       /* the last that the process was told of */
	struct pinned *placed;      /* the last whose links and copies were made */
	struct pinned *shared;      /* the last that went to shared_variables.h */
	msec_t place_again_at;      /* after making them failed; or 0 */
	json_t *known;              /* see plan.h */
	json_t *causes;             /* of the action that is waiting for its time, or NULL */
	struct plan_times times;

	struct child restarter; /* --restart-command */
	struct pinned *restarting;
	msec_t retry_at, retry_ms;
	bool replaced; /* it has run, so --pid no longer names the task */
};

extern struct notifier notifier;

void notifier_step(void);
void notifier_enter(enum phase phase);
void notifier_finish(int exit_code);
/* Whether `at` has come; if not, there will be another step when it does. */
bool notifier_due(msec_t at);
/* True once in a phase, when it has lasted PATIENCE_MS. */
bool notifier_time_to_explain(void);

/* One step of each phase (phases.c). */
void step_waiting(void);
void step_running(void);
void step_stopping(void);
void step_restarting(void);
