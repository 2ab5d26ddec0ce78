/*
 * What passes between the keeper and the worker. An upgrade hands all of it from one release to the
 * next, so a change here means a new HANDOVER_FORMAT, and code that takes over the old one.
 */
#pragma once

#include "backend/base/clock.h"
#include "backend/base/json.h"

#define HANDOVER_FORMAT 1

#define WORKER_NAME "leasefs-worker"

/* The longest that the worker's loop may spend on one turn. */
#define HANG_LIMIT (10 * SECOND)
/* The longest that a stopping worker waits for fetches and revocations, and then for the disk. */
#define STOP_PATIENCE (4 * SECOND + SECOND / 2)
#define FLUSH_PATIENCE (3 * SECOND)

enum holding {
	HOLD_FUSE,
	HOLD_ARENA,
	HOLD_WRITABLE, /* see mountpoint.h */
	HOLD_LOCK,
	HOLD_LISTENER,
	HOLD_WATCHDOG, /* a timerfd that the worker sets and the keeper waits on */
	HOLD_LIFELINE, /* a `run`'s, or -1 */
	HOLD_CHANNEL,  /* one end of the socket between the two; new for each worker */
	HOLDINGS,
};

/* How this instance was started. It holds no secret. */
struct launch {
	json_t *json; /* owns the rest */
	const char *state_dir, *instance, *mountpoint;
	const char *binary; /* the path that `upgrade` starts */
	json_t *config_paths;
	bool is_run;
	bool remove_mountpoint;
	bool stores_descriptors; /* systemd holds the mount across a stop */
};

/* Takes the reference. */
struct launch launch_from_json(json_t *json);

/* As it was at the start: only the worker follows reloads. */
void launch_configure_log(const struct launch *launch);
/* Lets go of the mount and the instance. */
void launch_clean_up(const struct launch *launch);

/* The worker's exit status when it was told to unmount. Any other asks for a successor. */
#define WORKER_EXIT_UNMOUNT 10

enum message_type {
	MESSAGE_READY,          /* to the keeper */
	MESSAGE_FAILED,         /* to the keeper: it cannot start, and `text` says why */
	MESSAGE_NEED_PUBLISHER, /* to the keeper */
	MESSAGE_UPGRADE,        /* to the keeper, with the client's connection */
	MESSAGE_PUBLISHER,      /* to the worker, with its socket */
	MESSAGE_SANDBOX_SOCKET, /* to the keeper: `text` is its path */
};

struct message {
	int32_t type, pid;
	char text[1024];
};

#define BOARD_NAME_SIZE 256

/* In the arena. */
struct board {
	_Atomic int64_t busy_since; /* by clock_awake(); 0 while the loop waits */
	uint32_t restarts;
	uint32_t faults_in_a_row; /* deaths by a fault or a hang, and not by a kill from outside */
	uint8_t last_was_fault;
	uint8_t disk_was_read;
	uint8_t ending;                    /* the tasks have been ended for good */
	char in_hand[BOARD_NAME_SIZE];     /* the loop's task, or "" */
	char failed_with[BOARD_NAME_SIZE]; /* the task of the thread that faulted or hung */
	char suspect[BOARD_NAME_SIZE];     /* `failed_with` of the worker before */
	char unused[29 * BOARD_NAME_SIZE]; /* the rest of the size that the format gives it */
};

/* The arena must be attached. */
struct board *board_get(void);
void board_set_watchdog(int fd, msec_t after);

/* The worker's whole life. */
_Noreturn void worker_main(const struct launch *launch, const int holdings[HOLDINGS]);
