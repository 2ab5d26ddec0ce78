#include "mount/register/nomad_keys.h"

#include "backend/base/log.h"
#include "backend/provider/nomad/keys.h"
#include "mount/tasks/records.h"
#include "mount/tasks/tasks.h"

#define RECORD "nomad-keys"
#define RECORD_FORMAT 1
#define PATIENCE_MS (2 * SECOND)
/* Anybody can present a token under a key that nobody has. */
#define PAUSE_MS SECOND
#define FAILED_PAUSE_MS (10 * SECOND)
/* Nomad withdraws keys too. */
#define REFETCH_MS HOUR

static LIST_HEAD(, keys_wait) waits;
static struct timer timer;
static msec_t next_fetch_at, refetch_at;
static bool fetching, failed;

static json_t *server(void)
{
	const json_t *sources = json_object_get(tasks_config(), "sources");

	return json_object_get(json_object_get(sources, "nomad"), "server");
}

static void end_wait(struct timer *fired)
{
	struct keys_wait *wait = container_of(fired, struct keys_wait, timer);

	LIST_REMOVE(wait, link);
	wait->done(wait);
}

static void on_fetched(const json_t *asked, json_t *keys, const char *cause)
{
	AUTO_JSON json_t *record =
		json_pack("{s:i, s:O, s:O}", "format", RECORD_FORMAT, "addresses",
			  json_object_get(asked, "addresses"), "keys", keys);
	struct keys_wait *wait;

	if (record)
		records_interface()->put(records_interface(), RECORD, record);
	else if (!failed)
		log_warn("cannot get Nomad's public keys, which prove who a task is: %s", cause);
	fetching = false;
	failed = !record;
	next_fetch_at = timer_now() + (failed ? FAILED_PAUSE_MS : PAUSE_MS);
	refetch_at = timer_now() + REFETCH_MS;
	LIST_FOREACH(wait, &waits, link)
		timer_set(&wait->timer, timer_now(), end_wait);
}

static void fetch(struct timer *fired UNUSED)
{
	if (!server())
		return;
	fetching = true;
	nomad_fetch_keys(server(), on_fetched);
}

static void plan_fetch(void)
{
	if (!fetching)
		timer_set(&timer, msec_max(next_fetch_at, timer_now()), fetch);
}

json_t *nomad_keys_get(void)
{
	AUTO_JSON json_t *record = records_get(RECORD).json;

	if (json_get_int(record, "format", 0) != RECORD_FORMAT ||
	    !json_equal(json_object_get(record, "addresses"),
			json_object_get(server(), "addresses")))
		return NULL;
	if (timer_now() >= refetch_at)
		plan_fetch();
	return json_incref(json_object_get(record, "keys"));
}

bool nomad_keys_await(struct keys_wait *wait)
{
	if (!server() || (failed && timer_now() < next_fetch_at))
		return false;
	LIST_INSERT_HEAD(&waits, wait, link);
	timer_set(&wait->timer, timer_now() + PATIENCE_MS, end_wait);
	plan_fetch();
	return true;
}
