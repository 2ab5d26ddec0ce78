/*
 * What the providers that are reached over HTTP share. A `struct remote_call` is a call while it is
 * carried out: a chain of steps, each of which ends by starting one thing to wait for, or with
 * remote_finish(). Loop thread.
 */
#pragma once

#include "backend/base/map.h"
#include "backend/provider/cluster.h"
#include "backend/provider/type.h"

#define BAD_PATH "a path cannot be empty, or have an empty, \".\" or \"..\" segment"

struct remote {
	struct provider provider;
	const struct provider_type *type;
	struct cluster cluster;
	struct http_client *other_hosts; /* NULL until a login asks one */
	struct map leaders;              /* of calls, by what they are finding out */
};

typedef void remote_step(struct remote_call *rc);

/* A credential as it was just read. */
struct credential {
	struct buf text;    /* trimmed and not empty, unless the verdict says otherwise */
	const char *source; /* its file, or "the token given" */
	bool recent;        /* its file was written moments ago */
};

/* A provider may make it the first member of a struct of its own. */
struct remote_call {
	struct remote *remote;
	struct call *call;
	const struct login_method *login; /* of the call's auth, or NULL */
	struct cluster_request request;
	struct verdict verdict;
	/* But for what the verdict says. Its `value` and `login_state` are released with it. */
	struct reply reply;
	struct credential credential;
	struct verdict *heard; /* from the call that it followed, or NULL */
	remote_step *release;  /* frees what the provider's own struct holds; or NULL */

	remote_step *next;
	struct timer timer;
	struct credential_read *reading;
	struct other_request *other;
	char *leading;
	struct remote_call *leader;
	TAILQ_HEAD(, remote_call) followers;
	TAILQ_ENTRY(remote_call) link;
};

void remote_init(struct remote *remote, const struct provider_ops *ops,
		 const struct provider_type *type, json_t *server);
/* Frees what it holds, but not `remote`. */
void remote_free(struct remote *remote);

/* Makes a zeroed one of `size` bytes. Its first step runs once the caller has returned. */
struct remote_call *remote_start(struct provider *provider, struct call *call, size_t size,
				 remote_step *first);
/* Tells the caller the verdict and the reply, and frees `rc`. */
void remote_finish(struct remote_call *rc);
/* Sets the verdict, then finishes. */
#define remote_fail(rc, ...) (verdict_set(&(rc)->verdict, __VA_ARGS__), remote_finish(rc))
/* A provider's `cancel`. */
void remote_cancel(struct provider *provider, struct call *call);

/* The step for CALL_LOGIN: starts the auth's login, unless that is closed to a sandbox. */
void remote_log_in(struct remote_call *rc);

/* Whether `token` is a name for a proxy's own, and so not to be sent. Never for a sandbox. */
bool remote_token_stands_in(const struct remote_call *rc, const char *token);
/* Finishes and returns true if `token` is unfit for a header, or a sandbox has none. */
bool remote_refuses_token(struct remote_call *rc, const char *token);

/*
 * Reads `file`, or else takes `value`, into `credential`, then runs `next`. The verdict is OK, or
 * says why there is none. A sandbox's files are never opened.
 */
void remote_read_credential(struct remote_call *rc, const char *file, const char *value,
			    remote_step *next);
/* The same for the "file" or "value" of the call's auth. */
void remote_read_token(struct remote_call *rc, remote_step *next);
/* Whether the auth names either. */
bool remote_has_token(const struct remote_call *rc);

/*
 * For a login that needs something of another host, such as a cloud's metadata service. It copies
 * `request`, and sends it once, without the server's TLS settings or connections. After a 2xx the
 * verdict is OK. Any other end is TRANSIENT with REASON_OTHER_HOST, so it never counts against the
 * server, and the body is not quoted. A sandbox's login reaches no other host.
 */
void remote_ask_other_host(struct remote_call *rc, const struct http_request *request,
			   void (*answered)(struct remote_call *rc,
					    const struct http_response *response));

/*
 * Coalescing. The first call to ask about `topic` leads, and gets true. The others get false, and
 * run `next` once the leader has dismissed them or ended.
 */
bool remote_lead(struct remote_call *rc, const char *topic, remote_step *next);
/* The followers' `heard` becomes a copy of `news`; with NULL they have heard nothing. */
void remote_dismiss(struct remote_call *rc, const struct verdict *news);
