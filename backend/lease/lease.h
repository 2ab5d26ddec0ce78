/* The third layer: fetched values, each renewed while it is in use and revoked when told to. */
#pragma once

#include "backend/base/blob.h"
#include "backend/lease/login.h"

/* What the owner layer tells those below of a task. */
struct owner_info {
	struct engine *engine;
	char *id, *task;
	msec_t refresh_interval_ms, kill_timeout_ms, hurry_until;
	bool closed;
	bool unclaimed; /* it was restored, and nobody opened it */
};

/* What a lease has to know of its secret. */
struct lease_origin {
	const struct query *query;
	struct login *login;  /* the present one, which need not be the lease's; or NULL */
	uint64_t change_tick; /* when what minted it may last have changed */
	bool asked;           /* a refresh or a rotate awaits its answer */
};

enum lease_news {
	LEASE_CHANGED,      /* its view may differ */
	LEASE_MODIFIED,     /* its record too */
	LEASE_HOLD_CHANGED, /* only its record */
	LEASE_UNHELD,
	LEASE_IN_USE,  /* it has a token, and a change at its origin would matter */
	LEASE_AT_RISK, /* `at_risk` has been set */
	LEASE_ENDED,
};

struct leases;

struct leases_ops {
	struct lease_origin (*origin)(const struct leases *leases);
	/* Must not change a lease. `lease` is NULL if it is gone. */
	void (*tell)(struct leases *leases, enum lease_news news, const struct lease *lease);
};

/* The leases of one secret, which embeds this and fills in the first two. */
struct leases {
	const struct leases_ops *ops;
	const struct owner_info *owner;
	LIST_HEAD(, lease) all; /* these two, and the old ones */
	struct lease *current;
	struct lease *incoming; /* minted, and on its way to the disk */
};

enum revoke { REVOKE_NO, REVOKE_UNHELD, REVOKE_NOW };
/* How to find out whether a lease still stands. */
enum doubt { DOUBT_NONE, DOUBT_CONFIRM, DOUBT_RENEW };

struct lease {
	struct leases *set;  /* NULL once the engine is done with it */
	struct token *token; /* until it ends, if it has an id or its value is that token */
	LIST_ENTRY(lease) link;
	struct token_user of_token;
	uint64_t serial;
	json_t *value;     /* folded */
	struct blob *blob; /* that holds the value's data, or NULL */
	char *id;
	struct term term;
	uint64_t confirmed_tick; /* of the last fetch or renewal that was answered */
	unsigned refs, holds;
	msec_t grace_until; /* it counts as held until then */
	enum revoke revoke;
	enum revocation revocation;
	enum doubt doubt;
	msec_t doubt_at;
	bool minted, superseded, ended, restored, recorded_held;
	bool outlives_token;
	bool at_risk;   /* renewals keep failing: see whether a fetch does better */
	bool overdue;   /* its open renewal has put it at risk */
	msec_t took_ms; /* to fetch it, or last to renew it */
	bool tried;     /* to revoke it */
	char *error;    /* of its last renewal */
	unsigned failures;
	msec_t not_before;
	struct request *request;
	struct timer timer;
};

/* lease_blob.c. The values are new references. */
/* One like `value`, with a reference in `*blob` to what holds its data, or NULL if that is small.
 */
json_t *lease_share_value(const struct query *query, json_t *value, struct blob **blob);
void lease_store_value(const struct lease *lease, json_t *stored);
/* NULL if none was stored, or its blob is lost. */
json_t *lease_stored_value(const json_t *stored);

/* lease.c. A new lease counts as an old one until it is made current or incoming. */
struct lease *lease_new_plain(struct leases *leases, json_t *value, struct blob *blob);
struct lease *lease_new_minted(struct leases *leases, const struct request *request,
			       const struct reply *reply);
/* Its value is `token`. With no end of its own, it is renewed and replaced along with that. */
struct lease *lease_new_token(struct leases *leases, struct token *token);
/* `lease` may be NULL. The last current one is superseded. */
void leases_set_current(struct leases *leases, struct lease *lease);
/* `lease` may be NULL. Returns the last incoming one, or NULL. */
struct lease *leases_set_incoming(struct leases *leases, struct lease *lease);
/* Stops all work on them. Whoever has a reference keeps the value. */
void leases_free(struct leases *leases);
void lease_wake(struct lease *lease);
/* That of the token that it would end with, or NULL. */
const struct term *lease_bound(const struct lease *lease);
msec_t lease_end(const struct lease *lease);

/* lease_renew.c */
/* A fetch of its successor is being sent. */
void lease_clear_risk(struct lease *lease);

/* lease_revoke.c */
/* Has all but the incoming one revoked, no later than `when`. */
void leases_revoke(struct leases *leases, enum revoke when);

/* lease_doubt.c */
/* Whether calls on it, or else fetches of its secret, go to `server`. */
bool lease_is_of(const struct lease *lease, const struct server *server);
/* Whether it has ended if the wall clock's last step was time that really passed. */
bool lease_may_have_ended(const struct lease *lease);
/* After a step of the wall clock: checks its end. `server_wall_ms` may be 0. */
void lease_catch_up(struct lease *lease, msec_t server_wall_ms);

/* lease_record.c */
json_t *leases_to_json(struct leases *leases);
/* True if an incoming lease became the current one, which outdates the rest of the record. */
bool leases_from_json(struct leases *leases, json_t *list, const struct stored_record *record);
/* Sets restored leases to work. */
void leases_resume(struct leases *leases);

/* The rest is for this layer alone. */

/* `id` and `token` may be NULL. */
struct lease *lease_new(struct leases *leases, json_t *value, const char *id, struct token *token,
			struct term term);
void lease_join_token(struct lease *lease, struct token *token);
void lease_detach(struct lease *lease);
void lease_finish(struct lease *lease);
bool lease_is_held(const struct lease *lease);
struct lease_origin lease_origin(const struct lease *lease);
void lease_tell(const struct lease *lease, enum lease_news news);
/* Makes `lease->request`, with its token. The caller submits it. */
void lease_begin_request(struct lease *lease, enum call_op op, const struct request_ops *ops);

/* When the lease is to be renewed or confirmed, its pause aside. */
msec_t lease_renew_at(const struct lease *lease, bool old);
void lease_renew(struct lease *lease);
/* Puts it at risk if its renewal hangs. Returns when to look again. */
msec_t lease_watch_renewal(struct lease *lease);

bool lease_revocation_is_due(const struct lease *lease);
void lease_count_revocation(struct lease *lease);
void lease_revoke(struct lease *lease);

/* Has the server asked soon whether it still stands. The caller wakes it. */
void lease_doubt(struct lease *lease);
