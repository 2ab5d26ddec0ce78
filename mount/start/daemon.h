/* Starting the daemon, for `mount` and for `run`. */
#pragma once

#include "backend/base/private_dir.h"
#include "mount/ipc/launch.h"

struct daemon_options {
	const char *state_dir;
	json_t *config; /* from config_load(); the daemon takes the reference */
	const char *const *config_paths;
	size_t config_path_count;
	const char *mountpoint;
	bool foreground;
	bool no_mount; /* a `run` on real files */
};

/* Returns once the mount answers; in the foreground it returns only if the start fails. */
int daemon_mount(const struct daemon_options *options, struct err *err);

/* The daemon of a `run`: its mount is the one task in its configuration. */
struct daemon_run {
	struct launch launch;
	char *directory;
	int lifeline; /* once this is closed everywhere, the daemon revokes and ends */
	/* Under `no_mount`: the directory, and the socket for the notifier's calls (else -1). */
	struct private_dir files;
	int calls;
};

/* `mountpoint` may be NULL for a temporary directory. The caller may end up in new namespaces. */
int daemon_run_start(const struct daemon_options *options, struct daemon_run *run, struct err *err);
/* Ends it, and waits for that. */
void daemon_run_finish(struct daemon_run *run);

/* main() calls this first. It does not return if the process is one that a keeper started. */
void daemon_main_hook(char **argv);
