/*
 * The keeper holds the mount, the arena and the sockets, and keeps a worker and a publisher
 * running. It parses nothing from outside and has one thread, so it has little cause to fail.
 */
#pragma once

#include "mount/ipc/launch.h"

#include <sys/types.h>

struct keeper {
	struct launch launch;
	int holdings[HOLDINGS];
	char **argv;
	int starter; /* a pipe to whoever waits for the first worker, or -1 */
	int signals, mount_table;

	pid_t worker;
	bool ready;        /* this worker serves */
	bool was_ready;    /* some worker has */
	bool killed;       /* by the keeper, for hanging */
	bool stopped;      /* by a signal */
	msec_t started_at; /* times are on the board's clock */
	msec_t stopped_at;
	msec_t kill_at; /* unless it gets ready, or ends, by then */
	msec_t start_at;
	unsigned failures; /* in a row, each soon after a start */
	struct err failure;

	pid_t publisher;
	msec_t publisher_at, publisher_started_at;
	unsigned publisher_failures;

	bool stopping, unmounting;
	int upgrade_client; /* not -1 while an upgrade is under way, and workers are its business */
};

struct keeper keeper_new(void);
_Noreturn void keeper_main(struct keeper *keeper);
/* Waits for something to happen, and deals with it. */
void keeper_turn(struct keeper *keeper);
/* Asks the worker to finish what it has begun and exit. */
void keeper_stop_worker(struct keeper *keeper);

/* spawn.c */
/* A fork of the keeper, or else the program open on `binary`. */
void spawn_worker(struct keeper *keeper, int binary);
void spawn_publisher(struct keeper *keeper);
void spawn_kill_publisher(struct keeper *keeper);

/* keeper_notifier.c: copies this release's notifier beside `socket_path`, for sandboxes to run. */
void keeper_place_notifier(const struct keeper *keeper, const char *socket_path);

/* upgrade.c */
/* Does not return if it succeeds. */
void upgrade_run(struct keeper *keeper);
/* Becomes `role` ("worker" or "keeper") in the program open on `binary`. Returns if that fails. */
void upgrade_exec(const struct keeper *keeper, int binary, const char *role);
/* Those that this process was started with. */
char **upgrade_arguments(void);
