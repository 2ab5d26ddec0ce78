/* The worker's tasks, by name. Loop thread. */
#pragma once

#include "fs/fuse/taskdir.h"
#include "mount/ipc/launch.h"

enum task_origin {
	ORIGIN_CONFIG,
	ORIGIN_ADDED,   /* by `task add`; stored */
	ORIGIN_SANDBOX, /* it registered itself; stored, and shown under .sandboxes/ */
};

/* In the note of a sandbox that lingers: until when, by the wall clock. */
#define NOTE_LINGER_ENDS "linger_ends"

struct task_entry {
	char *name;
	enum task_origin origin;
	json_t *note; /* whatever its adder wants stored with it, or NULL */
	struct taskdir *dir;
	struct task *task;
};

/* How those above the table hear of a task. */
struct tasks_observer {
	/* It was opened, or its spec changed. `labels` may be NULL. */
	void (*labelled)(const char *task, const json_t *labels);
	void (*ended)(const char *task);
};

struct tasks_setup {
	const struct launch *launch;
	const char *state_dir; /* the path by which this process reaches the launch's */
	struct task_host host;
	struct tasks_observer observer;
};

/* Opens the configuration's tasks and the stored ones, as the last worker left them, in the loaded
 * tree. */
void tasks_restore(const struct tasks_setup *setup, json_t *config);
const struct launch *tasks_launch(void);
struct engine *tasks_engine(void);
/* The configuration in force (see config.h), less its "tasks": RECORD_CONFIG has those. */
json_t *tasks_config(void);

/* The worker is stopping, so no task should be added or changed. */
void tasks_begin_stop(void);
bool tasks_are_stopping(void);

/* Whether `config` leaves room for the tasks that were added. */
int tasks_check_config(const json_t *config, struct err *err);
/* After that check. `specs` has one for each of its tasks, and they are taken. */
void tasks_apply_config(json_t *config, struct task_spec **specs);

struct task_entry *tasks_find(const char *name);
/* In name order, then NULL. The caller frees the array. */
struct task_entry **tasks_all(void);

/* Its path on the host. The caller frees it. */
char *tasks_directory(const struct task_entry *entry);

/* Whether `count` more fit, and `name` is free. */
int tasks_check_room(const char *name, size_t count, struct err *err);
/* After that check. It takes `spec`, and a reference to `note`. Returns the stored record's ticket.
 */
uint64_t tasks_add(struct task_spec *spec, enum task_origin origin, json_t *note);
/* Takes `spec`, of the same name. */
void tasks_update(struct task_entry *entry, struct task_spec *spec);
/* Takes `note`, and stores it. */
void tasks_set_note(struct task_entry *entry, json_t *note);
/* Ends it and revokes its leases. A configured task comes back at the next reload. */
void tasks_remove(struct task_entry *entry);
/* Ends every task, but those that were added are opened afresh at the next start. */
void tasks_end_all(void);
