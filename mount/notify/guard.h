/*
 * The guard: a small process between the notifier and each program that it starts. As a subreaper
 * it keeps every descendant below itself, however that daemonises, and it kills them all if the
 * notifier disappears. The two talk over a SOCK_SEQPACKET pair.
 */
#pragma once

#include "backend/base/buf.h"
#include "mount/notify/notify.h"

enum guard_role {
	GUARD_TASK,             /* in a process group of its own */
	GUARD_TASK_ON_TERMINAL, /* in the notifier's group, so that job control covers both */
	GUARD_SCRIPT,           /* in a session of its own; what it leaves running is let go */
};

struct guard_program {
	enum guard_role role;
	const struct notify_command *command; /* for the user, the directory and the environment */
	char *const *argv;
	const struct buf *variables; /* NUL-separated; they override the command's environment */
};

struct guard_message {
	enum guard_word {
		/* To the guard, with a signal. */
		GUARD_SIGNAL_PROGRAM,
		GUARD_SIGNAL_TREE,
		/* From it. */
		GUARD_STARTED, /* with the program's pid in /proc */
		GUARD_STOPPED, /* with the signal, or 0 once it has continued */
		GUARD_EXITED,  /* with the exit code, as a shell would give it */
		GUARD_DONE,    /* no descendant is left */
	} word;
	int value;
};

void guard_send(int socket, enum guard_word word, int value);

/* Call it in a new child that has its signals blocked. */
_Noreturn void guard_main(int socket, const struct guard_program *program);
