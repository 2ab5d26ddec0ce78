/*
 * What the engine's layers have in common. These headers are for backend/lease alone.
 *
 *   queue < login < lease < secret < owner < engine
 *
 * A layer is the files that start with its name. It writes only its own structs, and reaches a
 * layer above only through a callback that its header declares.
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
#include "backend/base/timer.h"
#include "backend/lease/engine.h"
#include "backend/lease/schedule.h"
#include "backend/provider/table.h"

#include <sys/queue.h>

/* The longest pause between two tries while somebody waits for a first value. */
#define HURRY_MS SECOND

TAILQ_HEAD(waiters, waiter);

/* Embedded in whatever waits, which is on one list at most. */
struct waiter {
	void (*wake)(struct waiter *waiter);
	struct waiters *list; /* or NULL */
	TAILQ_ENTRY(waiter) link;
};

struct engine {
	struct engine_host host;
	uint64_t random, serial, tick;
	bool quiet, expecting_records;

	/* The queue layer's */
	struct map servers; /* by identity */
	size_t minting;     /* calls in flight that may make a lease or a token */
	uint64_t revoked;   /* revocations that were answered for good */

	/* The login layer's */
	struct map logins;       /* by serial */
	struct map open_logins;  /* by identity */
	struct map login_states; /* by server and auth */
	/* The latest host logins outlive their tasks: their credential may not work twice. */
	struct login *host_logins[PROVIDER_KINDS];
	uint64_t unrevoked;

	/* The lease layer's */
	struct map restored_leases; /* by serial */
	msec_t last_doubt;          /* when the last doubted lease has its turn */

	/* The secret layer's */
	struct waiters storing; /* in order of ticket */

	/* The owner layer's */
	struct map open_owners;    /* by id */
	LIST_HEAD(, owner) owners; /* closed ones too */
};

/* Starts the jitter and the serials from the host's seed. */
void engine_seed(struct engine *engine);
unsigned engine_jitter(struct engine *engine);
uint64_t engine_serial(struct engine *engine);
/* Orders events that the clock cannot tell apart. */
uint64_t engine_tick(struct engine *engine);
void engine_emit(const struct engine *engine, const struct engine_event *event);
/* Puts a copy of `text`, which may be NULL, in `*slot`. False if it was there already. */
bool engine_set_text(char **slot, const char *text);
/* "vault read PATH: cause", for the caller to free. */
char *engine_describe(const struct query *query, const char *cause);

/* Moves `waiter` to the end of `list`. */
void waiter_join(struct waiter *waiter, struct waiters *list);
void waiter_leave(struct waiter *waiter);
/* Empties the list. */
void waiters_wake(struct waiters *list);
