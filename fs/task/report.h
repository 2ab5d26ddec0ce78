/*
 * How a notifier tells the daemon where it stands: an ioctl on its task's open .leasefs directory,
 * which a read-only bind lets through. The result is the "id" of its entry in status.json, where
 * the answers are. It counts as present until that descriptor is closed.
 *
 * A report is the notifier's whole state, so it can be repeated at will. It comes from strangers,
 * so it is a struct that needs no parsing, and has no words for the status. The layout is the same
 * for every word size, and a later one takes another ioctl number. Zero it first.
 */
#pragma once

#include "backend/base/limits.h"

#include <stdint.h>
#include <sys/ioctl.h>

#define REPORT_IOCTL _IOW('L', 0xf5, struct report)

/* A notifier continues the record of the last one with its key. */
#define REPORT_KEY_COMMAND "command"
#define REPORT_KEY_PID "pid:"
#define REPORT_KEY_PIDFILE "pidfile:"
#define REPORT_KEY_DIRECTORY "directory"

enum report_flag {
	/* The values of change_mode that it can act on. */
	REPORT_RESTARTS = 1,
	REPORT_SIGNALS = 2,
	REPORT_RUNS_SCRIPTS = 4,
	/* It waits for its group's turn, or is using it. */
	REPORT_WANTS_TURN = 8,
};

enum failure_kind {
	FAILURE_NONE,
	/* Of a new process. The daemon then judges whether the change is taken back. */
	FAILURE_EXIT,
	FAILURE_READY,

	FAILURE_SCRIPT,
	FAILURE_SIGNAL,
	FAILURE_RESTART,
	FAILURE_VALIDATE,
	FAILURE_KINDS,
};

/* In the place of an exit code. */
#define FAILURE_TIMED_OUT (-1)

struct report_failure {
	uint32_t kind;
	int32_t code;                           /* or 0 */
	char block[LIMIT_BLOCK_NAME_BYTES + 8]; /* or "" */
};

/* Each uint64_t is a generation, or 0. */
struct report {
	uint64_t acted;   /* the restarts that changes up to it ask for are made, and ready */
	uint64_t told;    /* their signals are sent, and their scripts have succeeded */
	uint64_t trying;  /* a process was started on it, and is not ready yet */
	uint64_t restart; /* for which Nomad is to restart the task */
	uint64_t failed;  /* which `failure` is about */
	struct report_failure failure; /* for as long as it stands */

	char candidate[60];            /* the last that was validated, or "" */
	uint32_t flags;                /* of enum report_flag */
	struct report_failure verdict; /* on that candidate: its first block to fail, if one did */
	char key[1024];
};

/*
 * Real files take no ioctl, and tell nobody who has them open. So the notifier of `run --no-mount`
 * sends this on a socket, to a daemon of its own release.
 */
struct report_call {
	uint64_t serial;
	struct report report;
	uint64_t pins[LIMIT_PINNED_GENERATIONS]; /* all that it has, and zeros */
};

/* It comes once the files, status.json included, are up to date. */
struct report_answer {
	uint64_t serial;
	int32_t id;    /* as the ioctl's result, or -errno */
	int32_t error; /* why the files could not be written, or 0 */
};
