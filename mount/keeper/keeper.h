/*
 * The keeper is the only process of the daemon that keeps root's rights. It holds the mount, the
 * arena and the control socket, keeps a worker running, and does for it what requests.c allows. It
 * has one thread, never maps the arena, and parses nothing from outside.
 */
#pragma once

#include "mount/ipc/launch.h"
#include "mount/ipc/requests.h"
#include "mount/keeper/confine.h"

#include <unistd.h>

/* What its children run. */
struct keeper_programs {
	/* Before the worker loses its rights: only what needs them, and reads no input. */
	int (*prepare_worker)(const struct worker_start *start, struct err *err);
	/* These two are confined. */
	void (*worker)(struct worker_start *start);
	void (*publisher)(int socket, int root);
	/* With the keeper's rights. Adds to the list `files`, and returns a KEPT_CONFIG. */
	int (*read_config)(const struct launch *launch, int files, struct err *err);
};

/* A process that serves one request. */
struct keeper_child {
	pid_t pid;
	enum keeper_request_type type;
};

struct keeper {
	const struct keeper_programs *programs;
	struct launch launch;
	struct account account;
	int fds[KEPT_COUNT];
	char **argv;
	int starter; /* to whoever waits for the first worker, or -1 */
	int signals, mount_table;

	pid_t worker;
	struct heartbeat *heartbeat;
	bool ready;        /* this worker serves */
	bool was_ready;    /* some worker has */
	bool killed;       /* by the keeper, for a fault of its own */
	bool stopped;      /* by a signal */
	msec_t started_at; /* times are by clock_awake() */
	msec_t stopped_at;
	msec_t kill_at; /* unless it gets ready, or ends, by then */
	msec_t start_at, wake_at;
	unsigned failures; /* in a row, each soon after a start */
	struct deaths deaths;
	struct err failure;

	struct keeper_child *children;
	size_t child_count;

	bool stopping, unmounting;
	int upgrade_client; /* not -1 while an upgrade is under way, and workers are its business */
	pid_t tried_by;     /* the old keeper, if this one is its trial of an upgrade */
};

struct keeper keeper_new(const struct keeper_programs *programs, char **argv);
/* Whether the old keeper is still there. It has the mount, and takes this one for its worker. */
static inline bool keeper_is_on_trial(const struct keeper *keeper)
{
	return keeper->tried_by && keeper->tried_by == getppid();
}
/* Lets go of the mount and the instance. */
void keeper_clean_up(const struct launch *launch);

/* Once, and then keeper_main(). */
void keeper_begin(struct keeper *keeper);
_Noreturn void keeper_main(struct keeper *keeper);
/* Waits for something to happen, or until `wake_at`, and deals with it. */
void keeper_turn(struct keeper *keeper);
/* Asks the worker to finish what it has begun and exit. */
void keeper_stop_worker(struct keeper *keeper);
