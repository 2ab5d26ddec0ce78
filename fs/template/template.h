/*
 * Go's text/template with consul-template's functions. A parsed template is immutable and may be
 * rendered by several threads at once. No message holds any part of a secret.
 */
#pragma once

#include "backend/base/clock.h"
#include "backend/provider/query.h"

#include <stdatomic.h>

struct template;

/* Where a template's text sits in the user's file, so that errors can point there. */
struct template_origin {
	const char *file;
	unsigned line, column; /* of the text's first byte, from 1 */
	unsigned indent;       /* columns stripped from each later line, by <<- */
	bool one_line;         /* a quoted string: its newlines were escapes */
};

struct template_options {
	struct template_origin origin;
	const char *left_delimiter, *right_delimiter; /* NULL or empty for {{ and }} */
	bool error_on_missing_key;
	bool env;       /* the output is an env file */
	bool confined;  /* refuse the functions that look at the host */
	bool sandboxed; /* it has a sandbox's limits on memory */
	json_t *writes; /* what template_plan_writes() gave, or NULL: it may write no other file */
	const char *written; /* the path among those whose bytes are the output; or NULL */
	size_t others_size;  /* the template_size() of that sandbox's other templates, so far */
};

/* Copies what it needs. The error starts with "FILE:LINE:COLUMN: ". */
struct template *template_parse(const char *text, size_t len,
				const struct template_options *options, struct err *err);
void template_free(struct template *template);
/* The memory that it holds; 0 for NULL. */
size_t template_size(const struct template *template);
/*
 * Calls `found` with each path that it gives to `file` as a constant, in the form that `file` would
 * open. Returns whether it also computes a path, which could be any.
 */
bool template_host_files(const struct template *template,
			 void (*found)(void *context, const char *path), void *context);

/*
 * The files that it may give to writeToFile with the variables `env`, whatever its secrets are: an
 * array of [path, user, group, mode], or NULL. It is an error if one of those comes from a secret.
 */
json_t *template_plan_writes(const struct template *template, json_t *env, struct err *err);

/* Whether an env file could set it: [A-Za-z_][A-Za-z0-9_./]* */
bool template_is_variable_name(const char *name, size_t len);
/*
 * Whether the variable can steer the loader, a shell, an interpreter's start-up or leasefs, so that
 * no secret may supply its name. Returns the pattern that it matches, such as "LD_*", or NULL.
 */
const char *template_variable_steers(const char *name);

enum template_answer {
	TEMPLATE_VALUE,
	TEMPLATE_MISSING, /* the provider says that there is none */
	TEMPLATE_UNKNOWN, /* not fetched yet, refused or unreachable */
	/*
	 * Missing, but it had a value. A function that has an answer for a missing secret, such as
	 * `secretOrNil`, gives that; the others go on with the last value.
	 */
	TEMPLATE_WITHDRAWN,
};

struct template_input {
	/* Sets `*value` (see provider.h) to the value or last value, which outlives the rendering.
	 */
	enum template_answer (*lookup)(void *context, const struct query *query, json_t **value);
	void *context;
	enum provider_kind provider;  /* whom `secret`, `secrets` and `pkiCert` ask */
	json_t *env;                  /* an object of strings */
	msec_t wall_ms;               /* for `timestamp` */
	msec_t time_limit_ms;         /* the time that `lookup` takes does not count */
	const atomic_bool *cancelled; /* or NULL; the rendering fails soon after it is set */
};

enum template_result {
	TEMPLATE_RENDERED,
	/*
	 * It needs a secret that had no value. Rendering went on as far as it could without, so all
	 * independent secrets were looked up, and none whose path or parameters depend on it.
	 */
	TEMPLATE_INCOMPLETE,
	TEMPLATE_FAILED,
};

struct template_output {
	struct buf text;
	/* Of an env file: NAME=value, each ended by NUL, without duplicates. */
	struct buf variables;
	bool unwritten;      /* no call wrote the file that `written` names */
	bool used_time;      /* it called `timestamp` */
	bool used_host;      /* it called `file` or `sockaddr`, so may change when no secret does */
	bool used_withdrawn; /* it went on with the last value of a withdrawn secret */
	/* The variables left out by template_variable_steers(), as "A, B" for a log; or "". */
	char left_out[160];
};

/*
 * `output` starts zeroed, and the caller frees its buffers. `err` is set on TEMPLATE_FAILED, with
 * the code ETIMEDOUT if the time limit was the cause, or ECANCELED if `cancelled` was.
 */
enum template_result template_render(const struct template *template,
				     const struct template_input *input,
				     struct template_output *output, struct err *err);
