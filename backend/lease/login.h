/* The second layer: who leasefs is at a server, and the tokens that it has there. */
#pragma once

#include "backend/lease/queue.h"

/* Embedded in what reads under a login. */
struct login_observer {
	/* `token`, which may be NULL, has taken the place of another as the current one. */
	void (*token_changed)(struct login_observer *observer, const struct token *token);
};

struct login {
	struct engine *engine;
	struct server *server;
	uint64_t serial;
	char *identity, *scope;
	char *state_key; /* the same for all logins with its credential */
	char *task;      /* of an own login */
	json_t *auth;
	size_t users;   /* open owners */
	bool own;       /* a task's own identity */
	bool exclusive; /* it serves one task, and closes with it */
	bool closed;    /* the tokens that leasefs obtained are to be revoked */
	bool unclaimed; /* it was restored, and no owner took it */
	bool restored, recorded, dirty, warned_revoke, warned_end;

	LIST_HEAD(, token) tokens;
	struct token *current;
	struct login_observer *observer; /* or NULL */

	struct waiters waiters;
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

/* Embedded in a lease, which keeps its token alive and renewed. */
struct token_user {
	/* The token's term has changed for whatever would last beyond `beyond`. */
	void (*term_changed)(struct token_user *user, msec_t beyond);
	LIST_ENTRY(token_user) link;
};

struct token {
	struct login *login;
	LIST_ENTRY(token) link;
	char *text;
	struct term term;
	LIST_HEAD(, token_user) leases;
	size_t requests;         /* that use it */
	size_t abandoned;        /* leases that only its own revocation can end */
	int64_t uses, uses_left; /* at its login, and now; both 0 if they are not limited */
	unsigned spenders;       /* calls in flight, whose uses are not counted yet */
	bool supplied, ended;
	bool doubted;   /* a renewal must tell whether it still lives */
	bool tried;     /* to revoke it */
	bool has_twins; /* two of its leases have had one id */
	enum revocation revocation;
	unsigned failures;
	msec_t not_before;
	struct request *request;
	struct timer timer;
};

/* login.c */
/* Counts an owner as a user of the login that `source` names. NULL if it names none. */
struct login *login_acquire(struct engine *engine, const struct source *source,
			    const char *owner_id, const char *task);
void login_release(struct login *login);
void login_close(struct login *login);
void login_free(struct login *login);
void login_wake(struct login *login);
/* A login has one observer or none, and is not freed while it has one. */
void login_observe(struct login *login, struct login_observer *observer);
/* A token for a fetch whose lease must last beyond `outlast`; NULL if the fetch must wait. */
struct token *login_token(struct login *login, msec_t outlast);
/* Wakes `waiter` when login_token() may answer otherwise. The caller wakes the login. */
void login_await(struct login *login, struct waiter *waiter);
/* A fetch was refused because of `token`. */
void login_reject(struct login *login, struct token *token);
/* `token` lacks a policy. True if a newer one, which may have it, is there or on its way. */
bool login_outdate(struct login *login, const struct token *token, msec_t urged_at);
/* Forgets the last failure, and with it the pause. */
void login_urge(struct login *login);
void login_hurry(struct login *login, msec_t until);
/* After a step of the wall clock: checks each token's end. `server_wall_ms` may be 0. */
void login_catch_up(struct login *login, msec_t server_wall_ms);
/* Sets a restored login to work, or closes it if its one task has ended. */
void login_resume(struct login *login);

/* login_token.c */
/* `request` is to be sent with `token`. */
void token_use(struct token *token, struct request *request);
void token_note_twins(struct token *token);
void token_attach(struct token *token, struct token_user *user);
void token_detach(struct token *token, struct token_user *user);
/* Has it renewed soon, which tells whether it still lives. */
void token_doubt(struct token *token);
void token_end(struct token *token);
/* Whether leasefs obtained it for one task, which has ended. */
bool token_to_be_revoked(const struct token *token);
/* The server would not revoke one of its leases. That is left to the token's end, or to its own. */
void token_abandon_lease(struct token *token, bool outlives_token, const char *error);

/* login_record.c. The record of a secret repeats what it needs of its logins and tokens. */
json_t *login_to_json(const struct login *login);
json_t *token_to_json(const struct token *token);
bool login_json_is_valid(const json_t *json);
/* These find or make what `json` names. NULL if it names none, or for a NULL `login`. */
struct login *login_from_json(struct engine *engine, json_t *json);
struct token *token_from_json(struct login *login, const json_t *json,
			      const struct stored_record *record);
/* A restored lease of `token` was to last until `end`. */
void token_restore_bound(struct token *token, msec_t end);
bool login_restore(struct engine *engine, const struct stored_record *record);

/* login_state.c */
bool login_state_is_record(const struct stored_record *record);
bool login_state_restore(struct engine *engine, const struct stored_record *record);
void login_states_forget_unused(struct engine *engine);
void login_states_free(struct engine *engine);

/* The rest is for this layer alone. */

struct login *login_new(struct server *server, uint64_t serial, json_t *auth, const char *scope,
			bool own);
void login_set_current(struct login *login, struct token *token);
/* Puts the record, or removes it if there is no token to keep. */
void login_save(struct login *login);
/* NULL if there is none. */
json_t *login_state_get(const struct login *login);
void login_state_update(const struct login *login, const struct reply *reply);

struct token *token_new(struct login *login, const char *text, struct term term, bool supplied);
struct token *token_find(const struct login *login, const char *text);
void token_free(struct token *token);
void token_wake(struct token *token);
void token_set_term(struct token *token, struct term term);
/* From then on, it is too near its end or its last use to give new leases a fair life. */
msec_t token_worn_at(const struct token *token);
/* A token is revoked at its last use, and its leases with it. */
bool token_can_spend(const struct token *token, enum call_op op);
