/* The fourth layer: one query of one task. It fetches, and decides which lease is current. */
#pragma once

#include "backend/lease/lease.h"

/* The secrets of one owner, which embeds this and sets the first four. */
struct secrets {
	const struct owner_info *owner;
	void (*changed)(void *context, struct secret *secret); /* see owner_open(); or NULL */
	void *context;
	void (*emptied)(struct secrets *secrets); /* the last one has gone; it may free them */

	struct map by_key;
	size_t acquired;
	TAILQ_HEAD(secret_list, secret) fetching; /* the newest last */
	bool changed_meanwhile;                   /* while `fetching` was not empty */
	size_t asked;
	char *asked_error;
};

/* What the secrets with one query and one login have in common. Never a minted value. */
struct share {
	struct login *login; /* NULL if the provider is not configured */
	struct query query;
	char *canonical_path, *canonical_key; /* NULL unless they differ from the query's */
	LIST_HEAD(, secret) members;
	bool rotates;       /* see struct reply */
	bool plain, minted; /* what the last value was, if there was one */

	/* The last answer, which serves whoever wanted one before it was asked for. */
	uint64_t read_tick; /* 0 if there is none */
	msec_t read_at, change_ms;
	enum outcome outcome;
	char *error;
	json_t *value;     /* folded */
	struct blob *blob; /* as in struct lease */

	struct secret *reader; /* whose plain read is in flight */
	struct waiters waiters;
	struct watch watch;
	uint64_t watch_tick;  /* 0 unless it is watched */
	uint64_t change_tick; /* of the watch's start or its last report */
};

struct secret {
	struct secrets *set;
	const struct owner_info *owner;
	struct share *share;
	LIST_ENTRY(secret) member;
	uint64_t serial;
	size_t refs;
	msec_t rotate_before_ms, repeat_ms, grace_until;

	struct leases leases;
	uint64_t ticket; /* of the record that has its incoming lease */

	uint64_t wanted_tick; /* only a read sent after this is news */
	msec_t urged_at;      /* when somebody last asked for it, and may have granted it before */
	msec_t not_before, fetching_since, trouble_since;
	char *error;
	enum secret_state empty_state; /* its state whenever it has no value */
	unsigned failures;
	bool replace;   /* it was rotated */
	bool asked;     /* a refresh or a rotate awaits its answer */
	bool withdrawn; /* missing since its current value was fetched */
	bool margin_outdated, repeat_outdated, recorded, dirty, unreported;

	struct request *request;
	struct waiter waiter; /* for its login, for its share's reader, or for the disk */
	TAILQ_ENTRY(secret) fetching;
	struct timer timer;
};

/* secret.c */
void secrets_init(struct secrets *secrets);
/* Records and leases stay as they are, and `emptied` is not called. */
void secrets_free(struct secrets *secrets);

/* secret_control.c: each is one secret's part in a function of engine.h. */
/* For secret_acquire(). `login` may be NULL. */
struct secret *secrets_acquire(struct secrets *secrets, struct login *login,
			       const struct query *query, msec_t rotate_before_ms);
/* `sooner` says that the refresh interval has become shorter. */
void secret_update(struct secret *secret, struct login *login, bool sooner);
void secret_close(struct secret *secret);
/* Before a refresh or a rotate: forgets the last one's error, unless that is still under way. */
void secrets_begin_asking(struct secrets *secrets);
void secret_refresh(struct secret *secret);
void secret_rotate(struct secret *secret, enum revoke when);
void secret_retry_denied(struct secret *secret);
void secret_hurry(struct secret *secret, msec_t until);
void secret_resume(struct secret *secret);
/* The wall clock has stepped, and `lease` is one of a secret's. */
void secret_doubt(const struct lease *lease);

/* secret_fetch.c */
/* Makes current each incoming lease that is stored by `ticket`. */
void secrets_stored(struct engine *engine, uint64_t ticket);

/* secret_record.c */
/* False if it is no secret's record. Otherwise fills in `query`, for secret_restore(). */
bool secret_record_query(const struct stored_record *record, struct query *query);
void secret_restore(struct secrets *secrets, const struct query *query,
		    const struct stored_record *record);

/* The rest is for this layer alone. */

struct secret *secret_new(struct secrets *secrets, struct login *login, const struct query *query,
			  uint64_t serial);
void secret_rebind(struct secret *secret, struct login *login);
void secret_wake(struct secret *secret);
msec_t secret_poll_ms(const struct secret *secret);
/* Its view may differ; with secret_modified(), its record too. */
void secret_changed(struct secret *secret);
void secret_modified(struct secret *secret);
/* Makes `lease`, which may be NULL, the current one. */
void secret_set_current(struct secret *secret, struct lease *lease);
void secret_set_withdrawn(struct secret *secret, bool withdrawn);
/* Gives up its value and all attempts at another. */
void secret_reset(struct secret *secret);
/* Nothing that was read before now will do. */
void secret_want(struct secret *secret);
void secret_begin_fetching(struct secret *secret);
/* The fetch has had an answer, or `error`. */
void secret_answer(struct secret *secret, const char *error);
/* Puts the record and returns its ticket, or removes it if there is nothing to keep. */
uint64_t secret_save(struct secret *secret);

/* When the secret needs a fetch, its pause aside. */
msec_t fetch_needed_at(const struct secret *secret);
void fetch_start(struct secret *secret);
/* Stops waiting for anything but a fetch in flight that may mint. */
void fetch_stop(struct secret *secret);
/* Makes `lease` the incoming one and stores it; secrets_stored() then makes it current. */
void fetch_store(struct secret *secret, struct lease *lease);

void share_join(struct secret *secret, struct login *login, const struct query *query);
void share_leave(struct secret *secret);
void share_set_canonical(struct share *share, const char *path);
/* The share of the same secret under another path, or NULL. */
struct share *share_other_spelling(const struct share *share);
/* Does nothing if it is watched already, or can't be. */
void share_watch(struct share *share, const struct token *token);
/* Whether any change since the last answer will be reported. */
bool share_is_watched(const struct share *share);
void share_begin_read(struct secret *secret, const struct token *token);
void share_end_read(struct secret *secret);
/* Whether an answer that minted nothing is for all members, and not for the one who asked alone. */
bool share_accepts(const struct share *share, const struct reply *reply);
/* Makes it the last answer. True if it brings a new value, or a value after a failure. */
bool share_learn(struct share *share, const struct request *request, const struct reply *reply);
void share_learn_minted(struct share *share);
bool share_same_data(json_t *value, json_t *other);
