#include "mount/register/nomad_keys.h"

#include "backend/base/limits.h"
#include "backend/base/log.h"
#include "backend/provider/nomad/nomad.h"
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
#define LONGEST_KEY_SET MIB

static LIST_HEAD(, keys_wait) waits;
static struct cluster cluster; /* it has a server while a fetch is in flight */
static struct exchange exchange;
static struct timer timer;
static msec_t next_fetch_at, refetch_at;
static bool failed;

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

static void finish(struct timer *fired UNUSED)
{
	struct keys_wait *wait;

	exchange_reset(&exchange);
	cluster_free(&cluster);
	cluster = (struct cluster){ 0 };
	next_fetch_at = timer_now() + (failed ? FAILED_PAUSE_MS : PAUSE_MS);
	refetch_at = timer_now() + REFETCH_MS;
	LIST_FOREACH(wait, &waits, link)
		timer_set(&wait->timer, timer_now(), end_wait);
}

static json_t *read_keys(const struct http_response *response, struct verdict *verdict)
{
	AUTO_JSON json_t *set = NULL;
	struct err ignored;

	if (verdict_from_transport(verdict, response))
		return NULL;
	if (response->status == 200 && response->body.len <= LONGEST_KEY_SET)
		set = json_parse(buf_str(&response->body), response->body.len, &ignored);
	if (json_is_array(json_object_get(set, "keys")))
		return json_incref(json_object_get(set, "keys"));
	verdict_set(verdict, OUTCOME_OUTAGE, "no key set in its answer (%d)", response->status);
	return NULL;
}

static void on_answer(struct exchange *answered, const struct http_response *response)
{
	struct verdict verdict = { 0 };
	AUTO_JSON json_t *keys = read_keys(response, &verdict);
	AUTO_JSON json_t *record =
		json_pack("{s:i, s:O, s:O}", "format", RECORD_FORMAT, "addresses",
			  json_object_get(cluster.server, "addresses"), "keys", keys);

	if (exchange_fail_over(answered, response, &verdict))
		return;
	if (record)
		records_interface()->put(records_interface(), RECORD, record);
	else if (!failed)
		log_warn("cannot get Nomad's public keys, which prove who a task is: %s",
			 verdict.cause);
	failed = !record;
	timer_set(&timer, timer_now(), finish);
}

static void fetch(struct timer *fired UNUSED)
{
	if (!server())
		return;
	cluster_init(&cluster, server(), 1);
	nomad_prepare(&exchange, xstrdup("/.well-known/jwks.json"), NULL, HTTP_READS,
		      4 * PATIENCE_MS);
	exchange.done = on_answer;
	exchange_send(&exchange, &cluster);
}

static void plan_fetch(void)
{
	if (!cluster.server)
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
