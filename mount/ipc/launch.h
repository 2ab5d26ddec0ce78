/* What a worker starts with. */
#pragma once

#include "backend/base/clock.h"
#include "backend/base/json.h"

#include <sys/types.h>

#define WORKER_NAME "leasefs-worker"
/* The account of the worker, and of the other processes that a root keeper starts. */
#define WORKER_USER "leasefs"

/* The longest that the worker's loop may spend on one turn. */
#define HANG_LIMIT (10 * SECOND)
/* The longest that a stopping worker waits for fetches and revocations, and then for the disk. */
#define STOP_PATIENCE (4 * SECOND + SECOND / 2)
#define FLUSH_PATIENCE (3 * SECOND)

/* The worker's exit status when it was told to unmount. Any other asks for a successor. */
#define WORKER_EXIT_UNMOUNT 10

/* The descriptors that the keeper keeps. An upgrade hands them over in this order. */
enum kept_fd {
	KEPT_FUSE, /* or, under `no_mount`, the socket to the notifier */
	KEPT_ARENA,
	KEPT_WRITABLE, /* see mountpoint.h */
	KEPT_LOCK,
	KEPT_CONTROL,  /* the control socket */
	KEPT_WATCHDOG, /* a timerfd that the worker sets and the keeper waits on */
	KEPT_LIFELINE, /* a `run`'s, or -1 */
	KEPT_CHANNEL,  /* for requests.h; new for each worker */
	KEPT_FILES,    /* this instance's list of files, which no worker gets */
	KEPT_CONFIG,   /* the configuration as JSON, until a worker has put it in the arena */
	KEPT_COUNT,
};

/* How this instance was started. It holds no secret. */
struct launch {
	json_t *json; /* owns the rest */
	const char *state_dir, *instance, *mountpoint;
	const char *binary; /* the path that `upgrade` starts */
	json_t *config_paths;
	bool is_run;
	bool no_mount; /* `mountpoint` is a real directory */
	bool remove_mountpoint;
	bool stores_descriptors; /* systemd keeps the mount across a stop */
};

/* Takes the reference. */
struct launch launch_from_json(json_t *json);
/* As it was at the start: only the worker follows reloads. */
void launch_configure_log(const struct launch *launch);

/* The only memory that the keeper shares with the worker. */
struct heartbeat {
	_Atomic int64_t busy_since; /* by clock_awake(); 0 while the loop waits */
};

/* Sets KEPT_WATCHDOG; 0 clears it. */
void launch_set_watchdog(int fd, msec_t after);

/* How the last workers ended. */
struct deaths {
	unsigned count;           /* since one was last ready */
	unsigned faults_in_a_row; /* by a fault or a hang, and not by a kill from outside */
	bool last_hung;
};

struct worker_start {
	const struct launch *launch;
	int fds[KEPT_COUNT];
	struct heartbeat *heartbeat;
	struct deaths deaths;
	pid_t keeper;
	uid_t owner; /* the keeper's user, whose the mount is */
	gid_t owner_group;
	const char *state_dir; /* the path by which the worker reaches the launch's */
	json_t *unconfined;    /* a sentence for each part of its confinement that is missing */
};
