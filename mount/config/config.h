/*
 * Reads the user's HCL or JSON into a checked, self-contained JSON form. It blocks on the disk and
 * the user database. Any thread. Errors start with "FILE:LINE:COLUMN: " where there is a place.
 *
 *   log_level, log_format    numbers, as in log.h; log_level is absent unless it was set
 *   audit_log, metrics_address, key_file, sandbox_socket    strings, or absent
 *   sandbox_max_tasks, sandbox_max_tasks_per_user, sandbox_max_mib_per_user    numbers, or absent
 *   file_roots               an array of absolute directories, or absent
 *   persist                  true or false
 *   sources                  {PROVIDER: {"server", "auth"}, ...}, each only if configured;
 *                            see provider.h. It is "incidental" if it has no block, and the
 *                            provider shares its variables
 *   provider                 the default provider's name
 *   tasks                    an array of what task_spec_decode() takes, each with a "name"
 */
#pragma once

#include "backend/provider/table.h"

struct config_context {
	char *const *environment;   /* for the providers' variables, LEASEFS_* and HOME */
	bool tasks_see_environment; /* `run` and `render`: all of it but provider tokens */
};

/* Each path is a file or a directory of them. */
json_t *config_load(const char *const *paths, size_t count, const struct config_context *context,
		    struct err *err);

/* The options of `run --secret`. The last two may be NULL. */
struct secret_options {
	const char *const *paths;
	size_t count;
	const char *provider, *task;
};

/* As config_load(). If `secrets` has any, they make the one task, and the files may hold none. */
json_t *config_load_for_run(const char *const *paths, size_t count,
			    const struct config_context *context,
			    const struct secret_options *secrets, struct err *err);

/* For `task add`: an array of the tasks in `path`, which may hold nothing else. */
json_t *config_load_tasks(const char *path, const char *default_provider, struct err *err);

/* The task called `name`, or the only one if that is NULL. Borrowed from `config`. */
json_t *config_pick_task(const json_t *config, const char *name, struct err *err);

/*
 * All that providers and logins may open on the host for `json`, which is a whole configuration or
 * one task. A path may come more than once. A sandbox's task has none. It does not block.
 */
void config_each_provider_file(const json_t *json, host_file_found *found, void *context);

/* Call it before a process gives up opening files, if it will then read a spec. */
void config_preload(void);

/* A boolean as Go reads one: true, 1, t and the like. False for any other text. */
bool config_parse_bool(const char *text, bool *value);

/* Appends `text` so that no ${ or %{ in it is evaluated. */
void config_escape(struct buf *out, const char *text, size_t len);

/* `path` with a leading directory of Nomad's dropped, as in a destination. The caller frees it. */
char *config_destination(const char *path);

/* The spec of a task that registers itself. Nothing in it is trusted. */
struct config_sandbox {
	const char *name; /* for errors */
	const char *text; /* one `task` block, or the bare body of one */
	size_t len;
	char *const *environment;      /* the task's own; templates see all but provider tokens */
	const char *uid_map, *gid_map; /* as in /proc; NULL if its ids are the host's */
	/* Appends a file that the spec names, as it names it. False if it is not at hand. */
	bool (*read)(void *context, const char *name, struct buf *out);
	void *context;
};

/*
 * Returns one task with "sandboxed" true, whose "name", "uid" and "gid" the caller then sets. Its
 * credentials are inline, less white space, at auth.PROVIDER.value. It never touches the disk or
 * the user database.
 *
 * `*files` is set even on failure, and the caller frees it: an array of {"name", "login"} for the
 * files asked for. "login" is a provider's name for a credential, and absent for a template. If
 * the only fault is that `read` lacked some, the error's code is ENOENT and `*files` is complete.
 */
json_t *config_load_sandboxed(const struct config_sandbox *sandbox, json_t **files,
			      struct err *err);
