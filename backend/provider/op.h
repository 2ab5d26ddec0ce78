/*
 * What Vault and Nomad share: a provider reached over HTTP, and a call to it in progress. An op is
 * a chain of steps. Each step ends by starting one thing to wait for, or with op_finish().
 * Loop thread.
 */
#pragma once

#include "backend/base/map.h"
#include "backend/provider/cluster.h"

#define BAD_PATH "a path cannot be empty, or have an empty, \".\" or \"..\" segment"

struct remote {
	struct provider provider;
	struct cluster cluster;
	const char *name; /* "vault" or "nomad" */
	bool sandboxed;
	struct map leaders; /* of ops, by what they are finding out */
};

struct op;
typedef void op_step(struct op *op);

/* A credential as it was just read. */
struct op_credential {
	struct buf text;    /* trimmed and not empty, unless the verdict says otherwise */
	const char *source; /* its file, or "the token given" */
	bool recent;        /* its file was written moments ago */
};

/* The first member of a provider's own op. */
struct op {
	struct remote *remote;
	struct call *call;
	struct exchange exchange;
	struct verdict verdict;
	struct reply reply; /* but for what the verdict says; the op releases `value` and `memo` */
	struct op_credential credential;
	struct verdict *heard; /* from the op that it followed, or NULL */
	op_step *release;      /* frees what the provider's own op holds; or NULL */

	op_step *next;
	struct timer timer;
	struct op_read *reading;
	char *leading;
	struct op *leader;
	TAILQ_HEAD(, op) followers;
	TAILQ_ENTRY(op) link;
};

void remote_init(struct remote *remote, const struct provider_ops *ops, const char *name,
		 json_t *server, unsigned connections_per_lane);

/* Makes a zeroed op of `size` bytes. Its first step runs once the caller has returned. */
struct op *op_start(struct remote *remote, struct call *call, size_t size, op_step *first);
/* Tells the caller the verdict and the reply, and frees the op. */
void op_finish(struct op *op);
/* Sets the verdict, then finishes. */
#define op_fail(op, ...) (verdict_set(&(op)->verdict, __VA_ARGS__), op_finish(op))
/* A provider's `cancel`. */
void op_cancel(struct provider *provider, struct call *call);

/* Whether `token` is a name for a proxy's own, and so not to be sent. Never for a sandbox. */
bool op_token_stands_in(const struct op *op, const char *token);
/* Finishes the op and returns true if `token` is unfit for a header, or a sandbox has none. */
bool op_refuses_token(struct op *op, const char *token);

/*
 * Reads `file`, or else takes `value`, into `credential`, then runs `next`. The verdict is OK, or
 * says why there is none. A sandbox's files are never opened.
 */
void op_read_credential(struct op *op, const char *file, const char *value, op_step *next);
/* The same for the "file" or "value" of the call's auth. */
void op_read_token(struct op *op, op_step *next);
/* Whether the auth names either. */
bool op_has_token(const struct op *op);

/*
 * Coalescing. The first op to ask about `topic` leads, and gets true. The others get false, and run
 * `next` once the leader has dismissed them or ended.
 */
bool op_lead(struct op *op, const char *topic, op_step *next);
/* The followers' `heard` becomes a copy of `news`; with NULL they have heard nothing. */
void op_dismiss(struct op *op, const struct verdict *news);
