/*
 * A task as the configuration describes it, with every default filled in and every host name and
 * file resolved. It travels and is stored as JSON. Immutable once decoded, so any thread may read
 * it.
 */
#pragma once

#include "backend/lease/engine.h"
#include "fs/template/template.h"

#include <sys/types.h>

enum change_mode { CHANGE_RESTART, CHANGE_SIGNAL, CHANGE_SCRIPT, CHANGE_NOOP };

struct change_action {
	enum change_mode mode;
	int signal;
	json_t *script; /* command, args, timeout_ms, fail_on_error, run_on_first_render */
	msec_t splay_ms, wait_min_ms, wait_max_ms;
};

/* A `secret` block is a directory of files; a `template` or `token` block is one file. */
struct block_spec {
	const char *name; /* its clean path within the task; no name is another's ancestor */
	json_t *json;     /* its part of the spec, less its place in the user's file; folded */
	uid_t uid;
	gid_t gid;
	mode_t mode; /* of its files */
	struct change_action change;
	bool lazy;
	bool sets_env;
	bool is_file;
	bool once;
	msec_t refresh_interval_ms; /* its own, or 0 */
	json_t *validate;           /* command, args, timeout_ms; or NULL */
	json_t *places; /* where else the notifier shows it, as in the manifest; or NULL */

	/* A template block. */
	bool is_template;
	json_t *origin;            /* folded */
	struct template *template; /* NULL in a sandbox's spec, whose text only a renderer parses */
	const char *variable;      /* that is set to the whole file, or NULL */
	/*
	 * A file of writeToFile's is a block with the same text, after the template's own. In all
	 * of them this is the template's own; in any other block NULL.
	 */
	const struct block_spec *writer;
	bool is_written; /* it is such a file, which a rendering may leave unwritten */

	/* A secret or token block. */
	struct query query;
	json_t *env;    /* variable name to field name; NULL for none, or with `sets_env` for all */
	json_t *fields; /* an array of the fields that are files, or NULL for all */
	json_t *base64; /* an array of the fields to decode, or NULL */
	json_t *defaults; /* the fields to use while an optional secret is missing, or NULL */
	bool optional;
	msec_t rotate_before_ms; /* 0 for the default */
};

struct task_spec {
	json_t *json; /* what it was decoded from, with its blocks folded: see json_fold.h */
	const char *name;
	uid_t uid;
	gid_t gid;      /* the `group`, or else the user's own */
	bool has_group; /* 0440 and 0750 instead of 0400 and 0700 */
	mode_t directory_mode;
	const char *user; /* the account's name if `user` was set and has one, or NULL */
	bool has_user;
	msec_t startup_timeout_ms, refresh_interval_ms, kill_timeout_ms;
	msec_t max_stale_ms; /* NEVER for no limit */
	msec_t linger_ms;
	json_t *labels; /* an object of strings, or NULL */
	int kill_signal;
	msec_t ready_timeout_ms; /* 0 without a `ready` block */
	msec_t shutdown_delay_ms;
	const char *restart_group; /* or NULL */
	size_t restart_group_size; /* on all hosts, or 0 */
	bool restart_by_nomad;
	bool validates;               /* one of its blocks does */
	json_t *env;                  /* what templates see: an object of strings */
	json_t *auth[PROVIDER_KINDS]; /* the task's own logins; NULL where it uses the host's */
	bool sandboxed;               /* it registered itself, and may use only its own logins */
	enum provider_kind provider;  /* the default */
	struct block_spec *blocks;
	size_t block_count;
	size_t weight;       /* of a sandbox's: see weight.h */
	size_t parsed_bytes; /* the part of that which is its templates, or 0 if unknown */
};

/* Shares the members of `json`, and parses the templates unless they are a sandbox's. */
struct task_spec *task_spec_decode(json_t *json, struct err *err);
void task_spec_free(struct task_spec *spec);
/* For the daemon, before any task has the spec: sets "name", "labels" and the like from `members`.
 */
void task_spec_amend(struct task_spec *spec, json_t *members);
/* These two parse a sandbox's templates, so the worker never calls them on one. */
/* Whether `json` decodes, and its templates parse. A sandbox's gains "parsed_bytes". */
int task_spec_check(json_t *json, struct err *err);
/* From a block's `json` and `origin`. */
struct template *task_spec_parse_template(const json_t *block, const json_t *origin,
					  bool in_sandbox, struct err *err);

/* As template_host_files(), for all of a host task's templates. A path may come more than once. */
bool task_spec_host_files(const struct task_spec *spec,
			  void (*found)(void *context, const char *path), void *context);
/* Whether a secret names its variables: by its fields, or where an env file prints names or lines.
 */
bool block_spec_computes_variables(const struct block_spec *block);

/* "restart", "signal", "script" or "noop". */
const char *change_mode_name(enum change_mode mode);

/*
 * For whoever writes a spec. It leaves out what is at its default; durations are in milliseconds.
 *   format, name, uid, gid, sandboxed, provider     always
 *   user, has_user, has_group, kill_signal, startup_timeout_ms and the like
 *   env, inherited   the `env` block, and beneath it the caller's variables as task_spec_bytes()
 *   auth             by the provider's name: see provider.h
 *   blocks           each has a "name", and "template" (task_spec_bytes()), "path" or "token"
 *                    and a template may have the "writes" and "written" of template_options
 *   origins          a task_spec_origin() for each template in turn; apart, so that moving a block
 *                    in its file does not change it
 *   parsed_bytes     the memory that a sandbox's templates take once parsed
 */
#define TASK_SPEC_FORMAT 1

/* Why `path` cannot be a block's name, as the end of a sentence about it; or NULL. */
const char *task_spec_path_problem(const char *path);
/* Any bytes, in a form that json_write() keeps. */
json_t *task_spec_bytes(const char *data, size_t len);
json_t *task_spec_origin(const struct template_origin *origin);
