/*
 * The one interface to every provider; type.h has how each describes itself. A provider carries out
 * single calls and classes their results; when to call, retry or log in is the lease engine's
 * business. Loop thread.
 *
 * Servers and auths are JSON, since records store them and releases hand them on. In a server, all
 * but "provider" may be absent; paths are absolute.
 *   provider          its name
 *   addresses         http://, https:// or unix:// URLs of one cluster
 *   backoff_ms, max_backoff_ms
 *   sandboxed         true: no call may be sent without a credential
 *   and tls_settings, and the provider's own settings
 *
 * An auth has
 *   method            "none", or the name of one of the provider's logins
 *   file or value     the token or the JWT, in a file or given outright
 *   and that login's other settings
 *
 * A value has the shape of Vault's envelope, whatever the provider.
 *   data              the fields; for a list {"keys": [...]}, which for Nomad are its list objects,
 *                     and for Consul and discovery have the fields of consul-template's results
 *   kv2               true if the fields are under data.data
 *   binary            the names of the fields that are in base64
 *   variable          for a Nomad Variable: all of the reply but its Items
 *   request_id, lease_id, lease_duration, renewable, warnings, auth, wrap_info   where given
 * An answer that is not an envelope, such as a CA's PEM or DER, is the field "raw". For a token,
 * `data` is empty and `auth` has it; for what sys/wrapping/ gives, `wrap_info`.
 */
#pragma once

#include "backend/base/clock.h"
#include "backend/provider/query.h"

enum call_op {
	CALL_LOGIN, /* for a supplied token: read it and look it up */
	CALL_TOKEN_RENEW,
	CALL_TOKEN_REVOKE,
	CALL_FETCH,
	CALL_RENEW,
	CALL_REVOKE,
	CALL_PROBE,   /* cheap, without a token: OK once the server can serve again */
	CALL_CONFIRM, /* does the lease still exist? OK with `ttl_ms`, or GONE. It changes nothing
		       */
};

enum outcome {
	OUTCOME_OK,
	OUTCOME_OUTAGE, /* from a probe: the server is down. From other calls, only a suspicion */
	OUTCOME_TRANSIENT, /* this call alone: its database is down, a file is empty, a 429 */
	OUTCOME_GONE,      /* the lease or token to renew no longer exists */
	OUTCOME_FINAL,     /* it lives until its end, but cannot be renewed again */
	OUTCOME_MISSING,   /* the provider says that there is no such secret */
	OUTCOME_DENIED,    /* refused by policy; for a login, the credentials were refused */
	OUTCOME_BAD_TOKEN, /* the token is dead or was replaced in its file: log in again */
	OUTCOME_FAILED,    /* the value cannot be used: a lost key, a reply past the limit */
};

/* Why a call failed, where that is known. Decide by this, never by the words of an error. */
enum reason {
	REASON_NONE,
	REASON_UNREACHABLE, /* the connection broke */
	REASON_NO_CONNECTION,
	REASON_NO_SUCH_HOST,
	REASON_TIMEOUT,
	REASON_TLS,         /* other than the next five */
	REASON_UNTRUSTED,   /* the server's certificate */
	REASON_WRONG_NAME,  /* in that certificate */
	REASON_CERT_NEEDED, /* the server demands the client's */
	REASON_NOT_TLS,     /* https:// to a port that speaks none */
	REASON_EXPECTS_TLS, /* and the reverse */
	REASON_SEALED,
	REASON_NOT_INITIALISED,
	REASON_NO_LEADER,
	REASON_STRANGER,  /* the answer is not the server's own: a proxy's page, a redirect */
	REASON_THROTTLED, /* a 429: always TRANSIENT, perhaps with `retry_after_ms` */
	REASON_POLICY,    /* DENIED to a live token, where a new login may carry more policies */
	REASON_UNKNOWN_TOKEN, /* a dead token, as a standby that lags also says of a new one */
	REASON_FORCED_TOKEN,  /* DENIED unsent: a proxy there would put its own token on the call */
	REASON_NO_CREDENTIAL, /* none is configured */
	REASON_NO_FILE,       /* a credential's file does not exist */
	REASON_WRONG_CREDENTIAL,
	REASON_LOCKED_OUT,
	REASON_OTHER_HOST, /* TRANSIENT: a login asked another host, which failed */
	REASONS,
};

/* The most uses of a token that one call spends, unless a request has to be sent again. */
#define CALL_MOST_USES 3

/* How a login's token starts if it only names one that a proxy holds. It is of no use to a task. */
#define PROVIDER_STAND_IN "the proxy's "

/* The strings and JSON belong to the provider, and last until `done` returns. */
struct reply {
	enum outcome outcome;
	enum reason reason;
	const char *error; /* unless OK: "vault read PATH: cause", never with a secret */
	const char *cause; /* the end of `error`, or NULL. Only a probe's is fit for every task */
	msec_t server_wall_ms; /* the server's clock as it answered, rounded down to 1 s; or 0 */
	unsigned uses_spent;   /* of the call's token, at most */
	msec_t retry_after_ms; /* what the server asked for, or 0 */
	bool maybe_minted;     /* a fetch was sent and its answer lost */

	msec_t ttl_ms; /* of the lease or token, counted from the call's start; 0: no end */
	bool renewable;
	bool capped; /* the server said that the maximum TTL cut `ttl_ms` short */

	json_t *value;        /* CALL_FETCH; never changed afterwards, so it can be shared */
	const char *lease_id; /* or NULL. A fetched token has one too, which is no secret */
	bool outlives_login;  /* the lease is an orphan token: it does not end with the login */
	const char *canonical_path; /* the whole path as resolved (KV v2's data/), or NULL */
	msec_t expires_in_ms;       /* the end that the value has of itself, or 0 */
	msec_t refresh_in_ms;       /* when a value without a lease is due to change, or 0 */
	bool rotates;               /* and stops working when it does */

	const char *token;  /* CALL_LOGIN; "" where the method is "none" */
	bool supplied;      /* the user's own token, never to be revoked */
	unsigned uses_left; /* of the token, after this login; 0: unlimited */
			    /* With any outcome: store it, and pass it to later logins; or NULL. */
	json_t *login_state;
};

/* The caller owns a call and all it points to, and keeps them until `done` or cancel(). */
struct call {
	enum call_op op;
	json_t *auth;
	json_t *login_state;
	const char *token; /* for CALL_LOGIN, a supplied one that is not to be looked up again */
	const struct query *query; /* CALL_FETCH; also calls on a lease, for messages */
	const char *lease_id;
	json_t *value;       /* with `lease_id`: that lease's value */
	msec_t increment_ms; /* the TTL to ask a renewal for, or 0 for the default */
	/* Called once, in bounded time, and never from inside send(). */
	void (*done)(struct call *call, const struct reply *reply);
	void *in_flight; /* the provider's */
};

/* Asks to be told when a value may have changed. The caller keeps it until unwatch(). */
struct watch {
	const struct query *query;
	const char *token; /* the provider copies it; watch again when it changes */
	/* Fetch again. Never called from inside watch(); no change since watch() is missed. */
	void (*changed)(struct watch *watch);
	msec_t poll_ms; /* set by the provider when it has no room to watch, and polls this often */
	bool is_guess;  /* set by the provider before changed(): a poll, with no sign of a change */
	void *watching; /* the provider's */
};

struct provider {
	const struct provider_ops *ops;
};

struct provider_ops {
	void (*send)(struct provider *provider, struct call *call);
	/* `done` will not be called. */
	void (*cancel)(struct provider *provider, struct call *call);
	/* NULL for a provider that can only be polled. */
	void (*watch)(struct provider *provider, struct watch *watch);
	void (*unwatch)(struct provider *provider, struct watch *watch);
	/* With no call or watch left, and not from inside one of its callbacks. */
	void (*close)(struct provider *provider);
};

/* How a value ends, as far as the value itself says. All zero: it says nothing. */
struct lifetime {
	msec_t end_wall_ms; /* by the server's clock */
	msec_t ttl_ms;      /* or else counted from its fetch */
	char lease_id[48];  /* for a token, the one that a fetch's reply would have; or "" */
	bool renewable, outlives_login;
};

/* Pure. For a value that was minted: a stored secret's fields mean nothing. */
struct lifetime provider_lifetime(const struct query *query, const json_t *value);

/* Does no I/O and cannot fail: what is wrong with a server shows in its replies. */
struct provider *provider_open(json_t *server);

/*
 * Call it once, before any login. Processes that name one state directory then know of each other's
 * refused AppRole logins, and so cannot lock a role out between them.
 */
void provider_share_state_dir(const char *state_dir);
/* What to add to a host task's error if the store there had the query's path by then; or "". */
const char *provider_store_hint(const struct query *query);
