/* What the files of mount/inject share: one task of a job, and what is to become of it. */
#pragma once

#include "backend/base/clock.h"
#include "backend/base/text.h"
#include "fs/template/survey.h"
#include "mount/inject/inject.h"

/* Within the task's directory; and from its root, as the task sees it. */
#define INJECT_DIRECTORY "secrets/.leasefs"
#define INJECT_SPEC INJECT_DIRECTORY "/spec.json"
#define TOKEN_PATH "secrets/vault_token"
#define CONSUL_TOKEN_PATH INJECT_DIRECTORY "/consul_token"
/* Nomad sets it when it has logged the task in. */
#define CONSUL_TOKEN_VARIABLE "CONSUL_TOKEN"
#define LONGEST_SLUG 64
#define VAULT_IDENTITY "vault_default"
#define NANOSECONDS_PER_MS 1000000
/* Of the variables for a port: the host's IP:PORT, and the port inside the task. */
#define READY_ADDRESS_PREFIX "NOMAD_ADDR_"
#define READY_PORT_PREFIX "NOMAD_PORT_"

enum driver { DRIVER_OTHER, DRIVER_DOCKER, DRIVER_PODMAN, DRIVER_EXEC };

struct job_template {
	json_t *json;
	const char *destination; /* as the job has it */
	char *path;              /* destination_resolve() of that */
	bool is_unseen;          /* its text is in a `source` file */
	struct survey survey;
	json_t *written; /* written_files() */
	unsigned uses;   /* the survey's, or a guess if it is unseen */
	bool moves;
	char *reason; /* why one that uses a secret does not */
};

struct job_task {
	const struct inject_options *options;
	json_t *job, *group, *json;
	const char *name;
	enum driver driver;
	struct job_template *templates;
	size_t template_count;
	bool replaces_vault;     /* the login and the token of its `vault` block move too */
	size_t restarting_tasks; /* of its group, once all are decided */
	json_t *notes;           /* an array of what else the user should know */
};

/* NOLINTBEGIN(bugprone-macro-parentheses): `template` is declared here */
#define EACH_TEMPLATE(template, task)                                                              \
	for (struct job_template *template = (task)->templates;                                    \
	     (size_t)((template) - (task)->templates) < (task)->template_count; (template)++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* nomad.c: how Nomad reads a job. */

/* The next ${NAME} in `text`, or NULL. `*len` is that of NAME. */
const char *reference_find(const char *text, size_t *len);
/*
 * A driver's settings are HCL, in which $${ is text and ${…} may hold any expression. Whether the
 * reference `at`, within `text`, just names a variable there.
 */
bool reference_is_plain(const char *text, const char *at);
/* Whether Nomad itself gives that name a value. */
bool reference_is_nomads(const char *name);
/* A string member, or "" for any other. */
const char *member_text(const json_t *object, const char *key);
/* A duration, or 0. */
msec_t member_duration(const json_t *object, const char *key);
/* A string member of a check, or else of its service; or "". */
const char *check_setting(const json_t *service, const json_t *check, const char *key);
/* `key` in the `block` of the task, or else of its group, or else of its job; NULL if none has it.
 */
const json_t *task_setting(const struct job_task *task, const char *block, const char *key);
/* Likewise, a duration. */
msec_t task_duration(const struct job_task *task, const char *block, const char *key,
		     msec_t fallback);
bool task_is_batch(const struct job_task *task);
/* Whether the task `json` runs for as long as its allocation. */
bool task_is_lasting(const json_t *json);
/* The identity of that name, or the default one for NULL. NULL if the task does not list it. */
json_t *task_identity(const struct job_task *task, const char *name);
/* The `uses` of the template `only`, or for NULL of all that move. */
unsigned task_uses(const struct job_task *task, const struct job_template *only);
/* With just a `consul` block, that depends on the servers' task_identity. */
bool task_may_log_in_to_consul(const struct job_task *task);

/* destination.c */

/*
 * The clean path from the task's own directory, in which ${NAME} is left only where Nomad is sure
 * to give it a plain value; the shared directory is "alloc". NULL if it lies elsewhere or cannot be
 * known. The caller frees it.
 */
char *destination_resolve(const struct job_task *task, const char *destination);
/* Where the task finds the file of that identity; NULL if it does not. The caller frees it. */
char *destination_of_identity(const struct job_task *task, const char *name);

/* written.c */

/*
 * By each path that it gives to writeToFile, with ${NOMAD_ALLOC_ID} for that: what
 * destination_resolve() gives for that file, or null. NULL if the paths cannot be known.
 */
json_t *written_files(const struct job_task *task, const struct job_template *template);

/* search.c */

/* `list` is as for text_has_word(). */
bool template_calls(const struct job_template *template, const char *list);
/* Whether `test` holds for any string in `json`, the names of members included. */
bool any_text(const json_t *json, bool (*test)(const char *text, const void *context),
	      const void *context);
bool any_text_has(const json_t *json, const char *part);

/* variables.c */

bool variables_set_by(const struct job_template *template);
/* Whether the notifier is to give this variable to the command's words. */
bool variables_expands(const struct job_task *task, const char *name, size_t len);
/* What Nomad starts in an exec task, where no runtime can add the variables; or NULL. */
const char *variables_unreached(const struct job_task *task);
/* Why Nomad itself needs the template's variables, or NULL. The caller frees it. */
char *variables_reason_to_stay(const struct job_task *task, const struct job_template *template);
/* The later of two templates wins, but the notifier's variables always come last. */
bool variables_override(const struct job_template *later, const struct job_template *template);
/* Only names that are written out can be passed on from Nomad. */
bool variables_computed_from_node(const struct job_template *template);

/* leases.c */

bool leases_may_share(const struct job_template *other, const struct job_template *template);

/* decide.c */

/* Sets `moves`, `reason` and `replaces_vault`. */
void decide(struct job_task *task);

/* body.c */

/*
 * With the template `only`, or for NULL with all that move. `names` gets the variables that Nomad
 * must fill in: true, or false where being unset has a meaning.
 */
json_t *body_of(const struct job_task *task, const struct job_template *only, json_t *names);
/* Where Nomad is to write the template's text. The caller frees it. */
char *body_source_path(const struct job_task *task, const struct job_template *template);
bool body_has_token(const struct job_task *task);
bool body_has_token_file(const struct job_task *task);

/* spec.c */

/* Reads the spec as the daemon will: with the template `only`, or for NULL with all that move. */
int spec_check(const struct job_task *task, const struct job_template *only, struct err *err);
/* The task's new array of templates. */
json_t *spec_templates(const struct job_task *task);

/* timing.c */

msec_t timing_linger(const struct job_task *task);
/* How long the task must run before Nomad may take it for healthy; 0 if it never asks.
 */
msec_t timing_min_healthy(const struct job_task *task);
/* 0 for the default. */
msec_t timing_startup(const struct job_task *task);
/* How long a new process may take to pass its check. */
msec_t timing_ready(const struct job_task *task);

/* restarts.c */

/* Whether a change restarts it. The rest are only for such a task. */
bool restarts_apply(const struct job_task *task);
/* How many tasks take turns with it, at most; 0 without replicas. */
int64_t restarts_group_size(const struct job_task *task);
bool restarts_by_nomad(const struct job_task *task);
/* Its shutdown_delay, or 0. */
msec_t restarts_drain(const struct job_task *task);
/* Once its spec is written. */
void restarts_rewrite(struct job_task *task);

/* ready.c */

/* {"http": URL} or {"tcp": ADDRESS}, as text in a spec; or NULL. `names` is as for body_of(). */
json_t *ready_probe(const struct job_task *task, json_t *names);

/* rewrite.c */

void rewrite(struct job_task *task);
