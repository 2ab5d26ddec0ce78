/* What the parts of the worker need of the whole. Loop thread, except worker_launch(). */
#pragma once

#include "backend/lease/engine.h"
#include "mount/ipc/launch.h"

const struct launch *worker_launch(void);
struct engine *worker_engine(void);
/* 0 if the keeper has died. */
pid_t worker_keeper(void);

/* The configuration in force: see config.h. */
json_t *worker_config(void);
/* Puts its settings, but not its tasks, in force. On failure nothing has changed. */
int worker_configure(json_t *config, struct err *err);

/* Gives one of the stored records to the engine; false if the engine has no use for it. */
bool worker_restore_record(const char *name);

enum worker_stop {
	STOP_NOT,
	STOP_FOR_SUCCESSOR,
	STOP_UNMOUNT,
	STOP_REVOKE, /* and unmount */
};

/* The worker serves on until fetches, revocations and writes are done. A stronger stop overrides.
 */
void worker_stop(enum worker_stop how);
bool worker_is_stopping(void);
/* It is about to exit, and reviews the control requests one last time. */
bool worker_has_finished(void);
/* These take the client's connection, and answer it. */
void worker_ask_upgrade(int client);
void worker_hand_over(int client);
