/*
 * Asks the daemon, and the `run` instances, of the command's state directory. A failure's code is
 * ENOENT if nothing is running, ESRCH if the task is unknown and EINVAL for a bad configuration.
 */
#pragma once

#include "backend/base/json.h"

/* For --help. */
#define TASK_MAY_BE "TASK may be a Nomad job's name, or the start of an allocation's id.\n"

/* Each takes `request`: see mount/control/commands.c. */
json_t *client_ask_daemon(json_t *request, struct err *err);
/* Asks every instance that has the request's "task", and returns the first reply. */
json_t *client_ask_task(json_t *request, struct err *err);

/*
 * The document of `status --json`, with the tasks of all instances, or only those called `task`.
 * The pids are the daemon's, or without one those of the first `run` that has a task to show.
 */
json_t *client_status(const char *task, struct err *err);

/*
 * Sends `request`, which it takes, to each task that `name` stands for in `status`, one after the
 * other. Returns the exit code.
 */
int client_ask_each(json_t *request, const char *name);

/* Fails if the status `task` is from a daemon that would ignore `option`, for want of "applied". */
int client_check_knows_changes(const json_t *task, const char *option, struct err *err);

/* Frees `reply` and returns the exit code; if `reply` is NULL, prints the error first. */
int client_finish(json_t *reply, const struct err *err);

/* All of a command that takes no arguments, and whose name is the request to the daemon. */
int client_relay(int argc, char **argv);
