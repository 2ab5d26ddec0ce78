/*
 * Waiters poll: a blocking query would take one of the 100 connections that Nomad allows an address
 * for each group, and the right to read. A lock has at most one call, and calls go in turn, so none
 * waits for more than one call of each other lock.
 */
#include "mount/cluster/locks.h"

#include "backend/base/digest.h"
#include "backend/base/map.h"
#include "backend/base/timer.h"
#include "mount/cluster/link.h"
#include "mount/tasks/records.h"

#include <sodium.h>
#include <string.h>

#define RECORD_PREFIX "lock-"
#define RECORD_FORMAT 1
#define MOST_CALLS 4
#define RENEW_MS (NOMAD_LOCK_TTL / 3)
/* Each try is a write at Nomad's servers, so those of a long queue grow rare. */
#define LEAST_POLL_MS 200
#define MOST_POLL_MS (10 * SECOND)
#define RETRY_MS SECOND
#define REFUSED_RETRY_MS (30 * SECOND)
#define CLAIM_MS (5 * SECOND)
/* A token's file may be caught while it is written. */
#define TOKEN_PATIENCE_MS (2 * SECOND)
/* After this a release is left to the lock's TTL. */
#define RELEASE_PATIENCE_MS MINUTE

struct lock {
	char *name;
	struct digest id;
	bool wanted;
	enum {
		OWN_NOTHING,
		OWN_VARIABLE, /* released, and still to be deleted */
		OWN_PERHAPS,  /* Nomad may have it under our id */
	} owns;
	msec_t since;      /* `wanted` last changed */
	msec_t held_until; /* by Nomad's last word */
	bool refused;
	char *why; /* the last call failed, or NULL */

	bool busy; /* it is in `due`, or has a call */
	enum nomad_lock_op op;
	msec_t sent_at;
	struct nomad_call call;
	struct timer timer;
	TAILQ_ENTRY(lock) in_due;
};

static struct map locks;
static TAILQ_HEAD(, lock) due = TAILQ_HEAD_INITIALIZER(due);
static struct link nomad;
static struct timer pump_timer;
static unsigned calls;

static void pump(struct timer *timer);

static char *record_name(const struct lock *lock)
{
	return xasprintf(RECORD_PREFIX "%s",
			 digest_bytes(NULL, lock->name, strlen(lock->name)).hex);
}

/* Nomad would grant a lock that has run out to its last id, and then take it away all the same. */
static void take_new_id(struct lock *lock)
{
	AUTO_FREE char *name = record_name(lock);
	AUTO_JSON json_t *record = NULL;

	lock->id = digest_random();
	record = json_pack("{s:i, s:s, s:s}", "format", RECORD_FORMAT, "name", lock->name, "id",
			   lock->id.hex);
	records_interface()->put(records_interface(), name, record);
}

static struct lock *add_lock(const char *name)
{
	struct lock *lock = NEW(struct lock);

	lock->name = xstrdup(name);
	lock->since = timer_now();
	map_put_str(&locks, name, lock);
	return lock;
}

static void remove_lock(struct lock *lock)
{
	AUTO_FREE char *name = record_name(lock);

	records_interface()->remove(records_interface(), name);
	map_remove_str(&locks, lock->name);
	free(lock->name);
	free(lock->why);
	free(lock);
}

static void on_due(struct timer *timer)
{
	struct lock *lock = container_of(timer, struct lock, timer);

	lock->busy = true;
	TAILQ_INSERT_TAIL(&due, lock, in_due);
	timer_set(&pump_timer, timer_now(), pump);
}

static void plan(struct lock *lock, msec_t pause)
{
	if (!lock->busy)
		timer_set(&lock->timer, timer_now() + pause, on_due);
}

static struct lock_view view_of(const struct lock *lock)
{
	if (timer_now() < lock->held_until)
		return (struct lock_view){ LOCK_HELD, NULL };
	return (struct lock_view){ lock->refused ? LOCK_NONE : LOCK_WAITING, lock->why };
}

/* Takes `why`. */
static void set_view(struct lock *lock, msec_t held_until, bool refused, char *why)
{
	bool differs = (held_until > 0) != (lock->held_until > 0) || refused != lock->refused ||
		       !streq(why, lock->why);

	free(lock->why);
	lock->why = why;
	lock->refused = refused;
	lock->held_until = held_until;
	if (differs && lock->wanted)
		task_lock_changed(lock->name);
}

static msec_t poll_pause(const struct lock *lock)
{
	msec_t pause = msec_min(LEAST_POLL_MS + (timer_now() - lock->since) / 20, MOST_POLL_MS);

	return pause / 2 + randombytes_uniform((uint32_t)pause);
}

/* Whether trying again soon would not help. */
static bool is_refusal(const struct lock *lock, const struct reply *reply)
{
	if (reply->reason == REASON_NO_CREDENTIAL)
		return reply->outcome == OUTCOME_DENIED ||
		       timer_now() - lock->since >= TOKEN_PATIENCE_MS;
	return reply->outcome == OUTCOME_DENIED || reply->outcome == OUTCOME_MISSING;
}

static void on_held(struct lock *lock, const struct reply *reply)
{
	bool renewed = lock->op == NOMAD_LOCK_RENEW, refused = is_refusal(lock, reply);

	if (reply->outcome == OUTCOME_OK) {
		plan(lock, lock->wanted ? RENEW_MS : 0);
		set_view(lock, lock->sent_at + NOMAD_LOCK_TTL, false, NULL);
	} else if (reply->outcome == OUTCOME_GONE || (renewed && lock->call.status == 404)) {
		lock->owns = OWN_NOTHING;
		if (renewed)
			take_new_id(lock);
		plan(lock, lock->wanted && !renewed ? poll_pause(lock) : 0);
		set_view(lock, 0, false, NULL);
	} else {
		bool lasts = timer_now() < lock->held_until;

		if (!renewed && (refused || reply->reason == REASON_NO_CREDENTIAL))
			lock->owns = OWN_NOTHING;
		plan(lock, !lock->wanted       ? 0
			   : refused && !lasts ? REFUSED_RETRY_MS
					       : msec_max(RETRY_MS, reply->retry_after_ms));
		set_view(lock, lasts ? lock->held_until : 0, refused,
			 link_explain(&lock->call, reply,
				      "\"write\" on the Variables " NOMAD_LOCKS "*"));
	}
}

static void on_released(struct lock *lock, const struct reply *reply)
{
	bool again = (reply->outcome == OUTCOME_OUTAGE || reply->reason == REASON_THROTTLED ||
		      reply->reason == REASON_NO_CREDENTIAL) &&
		     timer_now() - lock->since < RELEASE_PATIENCE_MS;

	if (!again)
		lock->owns = lock->op == NOMAD_LOCK_RELEASE ? OWN_VARIABLE : OWN_NOTHING;
	plan(lock, again ? RETRY_MS : 0);
	set_view(lock, 0, false, again ? link_explain(&lock->call, reply, "") : NULL);
}

static void on_reply(struct call *call, const struct reply *reply)
{
	struct lock *lock = container_of(call, struct lock, call.call);

	calls--;
	lock->busy = false;
	timer_set(&pump_timer, timer_now(), pump);
	if (lock->op == NOMAD_LOCK_ACQUIRE || lock->op == NOMAD_LOCK_RENEW)
		on_held(lock, reply);
	else
		on_released(lock, reply);
}

static void send_next(struct lock *lock)
{
	if (lock->wanted) {
		lock->op = lock->owns == OWN_PERHAPS ? NOMAD_LOCK_RENEW : NOMAD_LOCK_ACQUIRE;
		lock->owns = OWN_PERHAPS;
	} else {
		lock->op = lock->owns == OWN_PERHAPS ? NOMAD_LOCK_RELEASE : NOMAD_LOCK_DELETE;
		lock->held_until = 0;
	}
	lock->sent_at = timer_now();
	calls++;
	link_prepare(&nomad, &lock->call, on_reply);
	nomad_lock(nomad.provider, &lock->call, lock->op, lock->name, lock->id.hex);
}

static void step(struct lock *lock)
{
	if (!lock->wanted && (lock->owns == OWN_NOTHING || !nomad.provider)) {
		remove_lock(lock);
	} else if (nomad.provider) {
		send_next(lock);
	} else {
		lock->busy = false;
		plan(lock, RETRY_MS);
		set_view(lock, 0, true, xstrdup(link_problem()));
	}
}

static void pump(struct timer *timer UNUSED)
{
	struct lock *lock;

	if (!link_is_current(&nomad)) {
		if (calls)
			return;
		link_close(&nomad);
		if (!link_problem())
			link_open(&nomad);
	}
	while (calls < MOST_CALLS && (lock = TAILQ_FIRST(&due))) {
		TAILQ_REMOVE(&due, lock, in_due);
		step(lock);
	}
	if (!locks.count)
		link_close(&nomad);
}

struct lock_view locks_want(const char *name)
{
	struct lock *lock = map_get_str(&locks, name);

	if (!lock && link_problem())
		return (struct lock_view){ LOCK_NONE, link_problem() };
	if (!lock)
		take_new_id(lock = add_lock(name));
	if (!lock->wanted) {
		lock->wanted = true;
		lock->since = timer_now();
		plan(lock, 0);
	}
	return view_of(lock);
}

void locks_give_up(const char *name)
{
	struct lock *lock = map_get_str(&locks, name);

	if (!lock || !lock->wanted)
		return;
	lock->wanted = false;
	lock->since = timer_now();
	plan(lock, 0);
}

bool locks_busy(void)
{
	AUTO_FREE struct lock **all = (struct lock **)map_values(&locks);

	for (size_t i = 0; all[i]; i++)
		if (!all[i]->wanted && !all[i]->why)
			return true;
	return false;
}

void locks_restore(void)
{
	CLEANUP(records_free_names) char **names = records_names(RECORD_PREFIX);

	for (size_t i = 0; names[i]; i++) {
		AUTO_JSON json_t *record = records_get(names[i]).json;
		const char *name = json_get_str(record, "name");
		struct lock *lock;

		if (json_get_int(record, "format", 0) != RECORD_FORMAT || !name)
			continue;
		lock = add_lock(name);
		lock->id = digest_parse(json_get_str(record, "id"));
		lock->owns = OWN_PERHAPS;
		plan(lock, CLAIM_MS);
	}
}
