/*
 * The lease engine: keeps each task's secrets fetched, renewed, replaced in time and revoked.
 * It does no I/O. Time comes from timer.h, servers are providers, and storage is `struct records`,
 * so the daemon and the simulator drive the same code. Loop thread.
 *
 *   owner    one task, as the engine knows it
 *   secret   one query of an owner, with its current lease
 *   lease    one fetched value, whether or not the provider attached a lease id to it
 */
#pragma once

#include "backend/base/digest.h"
#include "backend/lease/records.h"
#include "backend/provider/provider.h"

struct engine;
struct owner;
struct secret;
struct lease;

/* Something that happened, for the audit log and the metrics. Strings may be NULL. */
struct engine_event {
	/* "login", "fetch", "renew", "confirm", "revoke", "token-renew", "token-revoke", "probe",
	 * "expire" */
	const char *what;
	const char *task, *provider, *path, *lease_id, *error;
	enum outcome outcome;
	bool replaced;     /* a fetch whose lease or certificate took the place of another */
	bool maybe_minted; /* a fetch whose answer was lost */
	msec_t took_ms;
};

struct engine_host {
	struct provider *(*open_provider)(json_t *server);
	struct records *records;
	void (*event)(const struct engine_event *event); /* or NULL */
	/* Scopes the host's logins: constant for the daemon, unique to each `run`. */
	const char *instance;
	bool solitary; /* `run`: the host's login serves one task, so it is revoked with the task */
	uint64_t seed; /* for jitter, and for lease serials that no other start repeats */
};

struct engine *engine_new(const struct engine_host *host);
/* Cancels all calls and timers, and frees everything. Records and leases stay as they are. */
void engine_free(struct engine *engine);

/* Takes back one of the engine's records, in any order; false if it is of no use. */
bool engine_restore(struct engine *engine, const struct stored_record *record);
/*
 * Call it once the restored owners have been opened again, and after any later engine_restore().
 * Restored owners that nobody opened have ended, and their leases are revoked.
 */
void engine_resume(struct engine *engine);
/*
 * While the records of ended runs are being looked for, logins that keep state wait: those records
 * may say that the credential was refused, or has been unwrapped already.
 */
void engine_expect_records(struct engine *engine, bool expect);
void engine_records_settled(struct engine *engine, uint64_t ticket);
/* The wall clock has jumped against the boot clock, as after a pause: checks every end again. */
void engine_clock_stepped(struct engine *engine, msec_t step_ms);

/* Before a clean stop: sends no more calls but revocations. */
void engine_quiesce(struct engine *engine);
/* After every owner was closed: revokes the host's tokens too, if leasefs obtained them. */
void engine_revoke_logins(struct engine *engine);
/*
 * A call that may mint is in flight, or a revocation is due. A revocation that was restored for an
 * owner nobody opened counts only until its first attempt.
 */
bool engine_busy(const struct engine *engine);

struct revocations {
	size_t leases, tokens; /* that engine_busy() waits for, now or in their turn */
	uint64_t refused; /* leases that the server would not revoke, and are left to run out */
};

struct revocations engine_revocations(const struct engine *engine);
/* How many were answered for good. It only grows, so it shows progress. Constant time. */
uint64_t engine_revocations_done(const struct engine *engine);
/* For each: provider, address, up, down_for_ms, error, unseen_credentials, revocations_due. */
json_t *engine_servers_status(const struct engine *engine);

/* Where an owner's queries of one provider go. See provider.h for the two objects. */
struct source {
	json_t *server; /* NULL: not configured, and its secrets fail saying so */
	json_t *auth;
	bool own_login; /* the task's own identity, not the host's */
};

struct owner_spec {
	const char *id;   /* the same across restarts, and never shared */
	const char *task; /* for messages */
	struct source sources[PROVIDER_KINDS];
	msec_t refresh_interval_ms, kill_timeout_ms;
};

/*
 * `changed` says that something in the view of `secret` or of one of its leases may differ. It must
 * not call the engine, except to read.
 */
struct owner *owner_open(struct engine *engine, const struct owner_spec *spec,
			 void (*changed)(void *context, struct secret *secret), void *context);
/*
 * Takes new settings. Secrets of a source that now names another server or login start afresh,
 * while their held leases stay renewed. A new "value" in an own login is the same login.
 */
void owner_update(struct owner *owner, const struct owner_spec *spec);
/*
 * Equal exactly when owner_update() would call it the same server and login, across restarts too.
 * A host's token may be part of what is digested: keep it in sealed records only.
 */
struct digest owner_login_identity(const struct owner *owner, enum provider_kind kind);
/* The task has ended: revokes all it had. Release its secrets and leases first. */
void owner_close(struct owner *owner);

/* Reads every secret without a lease again. */
void owner_refresh(struct owner *owner);
/* Tries what was denied again at once, with a new login if the token is older than this call. */
void owner_retry_denied(struct owner *owner);
/* Replaces every lease, certificate and write; the old are revoked once not held, or at once. */
void owner_rotate(struct owner *owner, bool revoke_now);
/* The same for `count` of its secrets. */
void owner_rotate_some(struct owner *owner, struct secret *const *secrets, size_t count,
		       bool revoke_now);
/* How long its process may need to move to a new lease, if not the spec's `kill_timeout_ms`. */
void owner_set_restart_time(struct owner *owner, msec_t restart_ms);
/*
 * Whether the last refresh or rotate still awaits a first answer. After that, `*error` (if `error`
 * is not NULL) is its first failure or NULL.
 */
bool owner_request_pending(const struct owner *owner, const char **error);
/* When the newest unfinished fetch was asked for, or 0. Constant time. */
msec_t owner_fetching_since(const struct owner *owner);
/* Whether one of those is in no trouble: it waits its turn, was just sent, or is being stored. */
bool owner_is_being_served(const struct owner *owner);
/* Somebody is waiting for this owner's first values: until then, retry them every second. */
void owner_hurry(struct owner *owner, msec_t until);

/*
 * Counted. The first use fetches the secret, unless it was restored; after the last it is let go.
 * `rotate_before_ms` of 0 asks for the default. NULL past LIMIT_SECRETS_PER_TASK.
 */
struct secret *secret_acquire(struct owner *owner, const struct query *query,
			      msec_t rotate_before_ms);
void secret_release(struct secret *secret);
/*
 * How often to repeat a write whose value has no lease and no known end, or to poll a read. Call it
 * after each secret_acquire(), with 0 for no wish. The shortest since owner_update() wins.
 */
void secret_repeat_every(struct secret *secret, msec_t interval_ms);

enum secret_state {
	SECRET_FRESH,
	SECRET_STALE,
	SECRET_PENDING,
	SECRET_EXPIRED,
	SECRET_WITHHELD, /* set by a task, under max_stale; the engine never gives it */
	SECRET_MISSING,
	SECRET_DENIED,
	SECRET_FAILED,
};

/* Valid until the engine next runs. */
struct secret_view {
	const struct query *query;
	const char *path; /* canonical where known, so two spellings of one secret can be told */
	enum secret_state state;
	struct lease *lease;  /* the current value, already stored; NULL if there never was one */
	const char *error;    /* the last attempt's, or NULL */
	const char *delay;    /* what the present attempt waits for, if it is late; or NULL */
	msec_t trouble_since; /* when it stopped being fresh, or 0 */
	msec_t next_attempt;  /* NEVER if none is planned */
	msec_t poll_ms;       /* not 0 if a watch had no room and is polled */
	bool rotates;         /* the provider changes it by itself, which ends the value before */
	/* With these two, `lease` is its last value. */
	bool withdrawn; /* the provider has said that it no longer exists */
	bool denied;    /* the provider refuses to give another, or refuses the login */
};

struct secret_view secret_view(const struct secret *secret);

struct lease_view {
	uint64_t serial; /* names it in records; below 2^53 */
	json_t *value;   /* immutable, and folded: see provider.h and json_fold.h */
	const char *id;  /* the provider's lease id, or NULL */
	msec_t end;      /* as now known, its token's end included; NEVER for a plain value */
	msec_t ttl_ms;   /* the longest that it was granted */
	bool condemned;  /* it is to be revoked, held or not */
	bool minted;     /* a lease, certificate or write: fetching again gives another */
	bool superseded; /* its secret has a newer one */
};

struct lease_view lease_view(const struct lease *lease);
/* A reference keeps the value in memory. Returns `lease`. */
struct lease *lease_ref(struct lease *lease);
void lease_unref(struct lease *lease);
/* Counted, by somebody who has a reference: a held lease is renewed, and spared by `rotate`. */
void lease_hold(struct lease *lease);
void lease_unhold(struct lease *lease);
/* A restored lease, without a new reference; NULL if it is gone. */
struct lease *owner_find_lease(struct owner *owner, uint64_t serial);
