/* The notifier, as `leasefs-notify` and `leasefs run` share it. */
#pragma once

#include "backend/base/clock.h"

#include <stdbool.h>
#include <sys/types.h>

enum { NOTIFY_EXIT_USAGE = 2, NOTIFY_EXIT_FAILURE = 125 };

/* What starts a reference to a variable, under `expand`. */
#define NOTIFY_REFERENCE "${leasefs:"

struct notify_command {
	const char *dir;          /* the task's directory, absolute */
	char *const *argv;        /* the command */
	char *const *environment; /* inherited, before the task's variables and LEASEFS_DIR */
	bool exec;                /* it is run once, in the notifier's place */
	bool keep_pid;            /* see keep_pid.h */
	char *const *kept_argv;   /* under that, what `argv` was */
	bool expand;              /* ${leasefs:NAME} in its words stands for a variable */
	const char *lookup;       /* directories to find it in, joined by colons; or NULL */
	bool share_variables;     /* see shared_variables.h */
	bool drop_capabilities;   /* ours were for the mount, and are not the task's */
	bool switch_user;         /* run the command and change scripts as the following */
	uid_t uid;
	gid_t gid;
	const gid_t *groups;
	size_t group_count;

	const int *calls; /* the socket to the daemon, if `dir` is no mount; or NULL */

	msec_t timeout_ms; /* for the task to become ready; 0 for its startup_timeout */

	/* Instead of `argv`, one of these two may name a process that something else started. */
	pid_t pid;
	const char *pidfile;
	const char *restart_command; /* for sh -c, or NULL */

	/* Any may be NULL. The first is called once the event loop (loop.h) exists. */
	void (*prepare)(void);
	const char *(*why_unregistered)(void); /* NULL once `dir` is the task's */
	/*
	 * Has a link to block `name` mounted over `file`, which it takes. Until then, the task
	 * counts as unregistered.
	 */
	void (*cover)(const char *name, int file);
};

/*
 * Waits until the task is ready, runs the command and acts on changes. Returns the exit code once
 * the command's whole tree is gone. The caller's earlier children are no part of that tree, but one
 * that exits meanwhile is reaped. Signals are left blocked, so that none cuts the caller's clean-up
 * short. Once per process, which must have no other thread.
 */
int notify_run_command(const struct notify_command *command);
/*
 * Call it last, with that code, which it returns. But after a Ctrl-C that ended the command it dies
 * of SIGINT as well: only that makes a shell leave its script or loop.
 */
int notify_exit(int code);
