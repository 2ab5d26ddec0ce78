/*
 * The engine's insides, for backend/lease alone.
 *
 *   owner -> secret -> share -> login -> server        a secret's current binding
 *            secret -> lease -> token -> login         what made each of its leases
 *
 * Each object has one timer and one step function, which looks at its state and does what is due.
 * An event only changes state and wakes the object. So callbacks never nest, and secrets, tokens
 * and logins are freed by their own step.
 */
#pragma once

#include "backend/base/map.h"
#include "backend/lease/server.h"

#include <sys/queue.h>

/* How long a restart keeps what nobody has claimed again. */
#define RESTORE_GRACE_MS MINUTE
#define HURRY_MS SECOND
#define TOKEN_SPENT "the token has too few uses left (num_uses)"

TAILQ_HEAD(secret_queue, secret);

struct engine {
	struct engine_host host;
	struct map servers;          /* by identity */
	struct map logins;           /* by serial */
	struct map open_logins;      /* by identity */
	struct map memos;            /* by server and auth */
	struct map open_owners;      /* by id */
	struct map restored_leases;  /* by serial */
	LIST_HEAD(, owner) owners;   /* closed ones too */
	struct secret_queue storing; /* in order of ticket */
	/* The latest host logins outlive their tasks: their credential may not work twice. */
	struct login *host_logins[PROVIDER_KINDS];
	uint64_t random, serial, tick;
	uint64_t revoked, unrevoked;
	msec_t last_doubt; /* when the last doubted lease has its turn */
	size_t minting;    /* calls in flight that may make a lease or a token */
	bool quiet, expecting_records;
};

struct login {
	struct engine *engine;
	struct server *server;
	uint64_t serial;
	char *identity, *scope;
	char *task; /* of an own login */
	json_t *auth;
	size_t users;   /* open owners */
	bool own;       /* a task's own identity */
	bool exclusive; /* it serves one task, and closes with it */
	bool closed;    /* the tokens that leasefs obtained are to be revoked */
	bool restored, orphan, recorded, dirty, warned_revoke, warned_end;

	LIST_HEAD(, token) tokens;
	struct token *current;
	struct map shares;    /* by query key */
	struct map spellings; /* shares whose path is not canonical, by the key of that which is */

	struct secret_queue waiters;
	bool wanted;   /* try once more, although nobody waits */
	bool recheck;  /* the supplied token may have been replaced */
	bool futile;   /* the last try gave no better token */
	bool outdated; /* a new token may carry policies that the current one lacks */
	unsigned outdatings;
	char *error;
	enum outcome outcome;
	unsigned failures, rejections;
	msec_t not_before, hurry_until, logged_in_at, tried_at;
	struct request *request;
	struct timer timer;
};

struct token {
	struct login *login;
	LIST_ENTRY(token) link;
	char *text;
	struct term term;
	LIST_HEAD(, lease) leases;
	size_t requests;         /* that use it */
	size_t abandoned;        /* leases that only its own revocation can end */
	int64_t uses, uses_left; /* at its login, and now; both 0 if they are not limited */
	unsigned spenders;       /* calls in flight, whose uses are not counted yet */
	bool supplied, ended;
	bool doubted; /* a renewal must tell whether it still lives */
	bool tried;   /* to revoke it */
	enum duty duty;
	unsigned failures;
	msec_t not_before;
	struct request *request;
	struct timer timer;
};

/* What the secrets with one query and one login have in common. Never a minted value. */
struct share {
	struct login *login; /* NULL if the provider is not configured */
	struct query query;
	char *canonical_path, *canonical_key; /* NULL unless they differ from the query's */
	LIST_HEAD(, secret) members;
	bool plain, minted; /* what the last value was, if there was one */

	/* The last answer, which serves whoever wanted one before it was asked for. */
	uint64_t read_tick; /* 0 if there is none */
	msec_t read_at, change_ms;
	enum outcome outcome;
	char *error;
	json_t *value;

	struct secret *reader; /* whose plain read is in flight */
	struct secret_queue waiters;
	struct watch watch;
	uint64_t watch_tick;  /* 0 unless it is watched */
	uint64_t change_tick; /* of the watch's start or its last report */
};

struct owner {
	struct engine *engine;
	LIST_ENTRY(owner) link;
	char *id, *task;
	struct login *logins[PROVIDER_KINDS];
	msec_t refresh_interval_ms, kill_timeout_ms, hurry_until;
	void (*changed)(void *context, struct secret *secret); /* NULL unless it is open */
	void *context;
	struct map secrets; /* by query key */
	size_t acquired;
	struct secret_queue fetching; /* the newest last */
	bool changed_meanwhile;       /* while `fetching` was not empty */
	size_t asked;
	char *asked_error;
	bool restored, opened, closed, orphan;
};

struct secret {
	struct owner *owner;
	struct share *share;
	LIST_ENTRY(secret) member;
	uint64_t serial;
	size_t refs;
	msec_t rotate_before_ms, repeat_ms, grace_until;

	LIST_HEAD(, lease) leases; /* these two, and the old ones */
	struct lease *current;
	struct lease *incoming; /* minted, and on its way to the disk */
	uint64_t ticket;

	uint64_t wanted_tick; /* only a read sent after this is news */
	msec_t urged_at;      /* when somebody last asked for it, and may have granted it before */
	msec_t not_before, fetching_since, trouble_since;
	char *error;
	enum secret_state verdict; /* its state while it has no value */
	unsigned failures;
	bool replace;   /* it was rotated */
	bool asked;     /* a refresh or a rotate awaits its answer */
	bool withdrawn; /* missing since its current value was fetched */
	bool margin_outdated, repeat_outdated, recorded, dirty, unreported;

	struct request *request;
	struct secret_queue *parked_on;
	TAILQ_ENTRY(secret) parked, fetching;
	struct timer timer;
};

enum revoke { REVOKE_NO, REVOKE_UNHELD, REVOKE_NOW };
/* How to find out whether a lease still stands. */
enum doubt { DOUBT_NONE, DOUBT_CONFIRM, DOUBT_RENEW };

struct lease {
	struct secret *secret; /* NULL once the engine is done with it */
	struct token *token;   /* until it ends, if it has an id or its value is that token */
	LIST_ENTRY(lease) of_secret, of_token;
	uint64_t serial;
	json_t *value;
	char *id;
	struct term term;
	uint64_t confirmed_tick; /* of the last fetch or renewal that was answered */
	unsigned refs, holds;
	msec_t grace_until; /* it counts as held until then */
	enum revoke revoke;
	enum duty duty;
	enum doubt doubt;
	msec_t doubt_at;
	bool minted, superseded, ended, restored, recorded_held;
	bool outlives_token;
	bool rescue;    /* renewals keep failing: see whether a fetch does better */
	bool overdue;   /* its open renewal has led to a rescue */
	msec_t took_ms; /* to fetch it, or last to renew it */
	bool tried;     /* to revoke it */
	char *error;    /* of its last renewal */
	unsigned failures;
	msec_t not_before;
	struct request *request;
	struct timer timer;
};

/* engine.c */
unsigned engine_jitter(struct engine *engine);
uint64_t engine_serial(struct engine *engine);
/* Orders events that the clock cannot tell apart. */
uint64_t engine_tick(struct engine *engine);
void engine_emit(const struct engine *engine, const struct engine_event *event);
/* Puts a copy of `text`, which may be NULL, in `*slot`. False if it was there already. */
bool engine_set_text(char **slot, const char *text);

/* login.c */
char *login_identity(const struct server *server, json_t *auth, const char *scope, bool own);
struct login *login_new(struct server *server, uint64_t serial, json_t *auth, const char *scope,
			bool own);
/* Counts an owner as a user of the login that `source` names. NULL if it names none. */
struct login *login_acquire(struct owner *owner, const struct source *source);
void login_release(struct login *login);
void login_close(struct login *login);
void login_free(struct login *login);
void login_wake(struct login *login);
void login_wake_waiters(struct login *login);
/* A token for a fetch whose lease must last beyond `outlast`; NULL if the fetch must wait. */
struct token *login_token(struct login *login, msec_t outlast);
void login_set_current(struct login *login, struct token *token);
/* A fetch was refused because of `token`. */
void login_reject(struct login *login, struct token *token);
/* `token` lacks a policy. True if a newer one, which may have it, is there or on its way. */
bool login_outdate(struct login *login, const struct token *token, msec_t urged_at);
/* Forgets the last failure, and with it the pause. */
void login_urge(struct login *login);
void login_hurry(struct login *login, msec_t until);

/* memo.c */
json_t *memo_get(const struct login *login);
void memo_update(const struct login *login, const struct reply *reply);
bool memo_restore(struct engine *engine, const json_t *record, uint64_t serial, msec_t used_at);
void memo_forget_unused(struct engine *engine);
void memo_free_all(struct engine *engine);

/* token.c */
struct token *token_new(struct login *login, const char *text, struct term term, bool supplied);
struct token *token_find(const struct login *login, const char *text);
void token_free(struct token *token);
void token_wake(struct token *token);
void token_set_term(struct token *token, struct term term);
void token_end(struct token *token);
/* From then on, it is too near its end or its last use to give new leases a fair life. */
msec_t token_worn_at(const struct token *token);
/* A token is revoked at its last use, and its leases with it. */
bool token_can_spend(const struct token *token, enum call_op op);
void token_reserve_uses(struct token *token);
void token_settle_uses(struct token *token, unsigned spent);
/* Whether leasefs obtained it for one task, which has ended. */
bool token_to_be_revoked(const struct token *token);

/* share.c */
void share_join(struct secret *secret, struct login *login, const struct query *query);
void share_leave(struct secret *secret);
void share_set_canonical(struct share *share, const char *path);
/* Gives `secret` the last answer, if that is news to it. */
bool share_adopt(struct secret *secret);
/* Does nothing if it is watched already, or can't be. */
void share_watch(struct share *share, const struct token *token);
void share_begin_read(struct secret *secret, const struct token *token);
void share_end_read(struct secret *secret);
/* Takes an answer that minted nothing. False if it is for the one who asked alone. */
bool share_learn(struct share *share, const struct request *request, const struct reply *reply);
void share_learn_minted(struct share *share);
/* Whether any change since the last answer will be reported. */
bool share_is_watched(const struct share *share);
void share_token_changed(struct share *share, const struct token *token);
bool share_same_data(const json_t *value, const json_t *other);

/* owner.c */
struct owner *owner_new(struct engine *engine, const char *id, const char *task);
void owner_free(struct owner *owner);

/* secret.c */
struct secret *secret_new(struct owner *owner, struct login *login, const struct query *query,
			  uint64_t serial);
void secret_free(struct secret *secret);
void secret_wake(struct secret *secret);
msec_t secret_poll_ms(const struct secret *secret);
/* "vault read PATH: cause", for the caller to free. */
char *secret_describe(const struct secret *secret, const char *cause);
/* Its view may differ; with secret_modified(), its record too. */
void secret_changed(struct secret *secret);
void secret_modified(struct secret *secret);
/* Makes `lease`, which may be NULL, the current one. */
void secret_set_current(struct secret *secret, struct lease *lease);
void secret_set_withdrawn(struct secret *secret, bool withdrawn);
/* Gives up its value and all attempts at another. */
void secret_reset(struct secret *secret);
void secret_rebind(struct secret *secret, struct login *login);
void secret_park(struct secret *secret, struct secret_queue *queue);
void secret_unpark(struct secret *secret);
void secret_wake_all(struct secret_queue *queue);
/* Nothing that was read before now will do. */
void secret_want(struct secret *secret);
void secret_ask(struct secret *secret);
void secret_begin_fetching(struct secret *secret);
/* The fetch has had an answer, or `error`. */
void secret_answer(struct secret *secret, const char *error);

/* fetch.c */
/* When the secret needs a fetch, its pause aside. */
msec_t fetch_needed_at(const struct secret *secret);
void fetch_start(struct secret *secret);
/* Stops waiting for anything but a fetch in flight that may mint. */
void fetch_stop(struct secret *secret);
/* Takes the last answer of the secret's share. */
void fetch_take_shared(struct secret *secret);
/* Stores `lease`; fetch_stored() then makes it current. */
void fetch_store(struct secret *secret, struct lease *lease);
void fetch_stored(struct secret *secret);

/* lease.c */
/* An old lease of `secret`, until it is made current. `id` and `token` may be NULL. */
struct lease *lease_new(struct secret *secret, json_t *value, const char *id, struct token *token,
			struct term term);
void lease_detach(struct lease *lease);
void lease_wake(struct lease *lease);
/* That of the token that it would end with, or NULL. */
const struct term *lease_bound(const struct lease *lease);
msec_t lease_end(const struct lease *lease);
bool lease_is_held(const struct lease *lease);
void lease_finish(struct lease *lease);

/* renew.c */
/* When the lease is to be renewed or confirmed, its pause aside. */
msec_t renew_due_at(const struct lease *lease, bool old);
void renew_lease(struct lease *lease);
/* Asks for a successor if its renewal hangs. Returns when to look again. */
msec_t renew_watch(struct lease *lease);

/* doubt.c */
/* Has the server asked soon whether it still stands. The caller wakes it. */
void doubt_lease(struct lease *lease);
/* Whether it has ended if the wall clock's last step was time that really passed. */
bool doubt_outweighs(const struct lease *lease);
/* `server_wall_ms` may be 0. */
void doubt_settle_step(struct server *server, msec_t server_wall_ms);

/* revoke.c */
bool revoke_lease_is_due(const struct lease *lease);
bool revoke_token_is_due(const struct token *token);
void revoke_count_lease(struct lease *lease);
void revoke_count_token(struct token *token);
void revoke_lease(struct lease *lease);
void revoke_token(struct token *token);

/* record.c */
#define RECORD_FORMAT 1
#define RECORD_NAME_SIZE 32
const char *record_name(char name[RECORD_NAME_SIZE], const char *kind, uint64_t serial);
/* Each puts the record, or removes it if there is nothing to keep. The first returns its ticket. */
uint64_t record_save_secret(struct secret *secret);
void record_save_login(struct login *login);
