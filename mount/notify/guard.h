/*
 * The guard: a small process between the notifier and each program that it starts. As a subreaper
 * it keeps every descendant below itself, however that daemonises, and it kills them all if the
 * notifier disappears. The two talk over a SOCK_SEQPACKET pair.
 */
#pragma once

#include "mount/notify/program.h"

enum guard_role {
	GUARD_TASK,              /* in a process group of its own */
	GUARD_TASK_ON_TERMINAL,  /* in the notifier's group, so that job control covers both */
	GUARD_TASK_OFF_TERMINAL, /* in the guard's session; the notifier relays job control */
	GUARD_SCRIPT,            /* in a session of its own; what it leaves running is let go */
	GUARD_CHECK,             /* the same, but that is killed */
};

struct guard_message {
	enum guard_word {
		/* To the guard, with a signal. */
		GUARD_SIGNAL_PROGRAM,
		GUARD_SIGNAL_GROUP,
		GUARD_SIGNAL_TREE,
		/* From it. */
		GUARD_STARTED,  /* with the program's pid in /proc */
		GUARD_STOPPED,  /* with the signal, or 0 once it has continued */
		GUARD_OUTLIVED, /* the program has ended before others of its tree */
		GUARD_EXITED,   /* with the status, as wait() gives it */
		GUARD_DONE,     /* no descendant is left */
	} word;
	int value;
};

void guard_send(int socket, enum guard_word word, int value);

/* Call it in a new child that has its signals blocked. */
_Noreturn void guard_main(int socket, enum guard_role role, const struct program *program);
