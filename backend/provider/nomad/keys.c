#include "backend/provider/nomad/keys.h"

#include "backend/base/limits.h"
#include "backend/provider/nomad/nomad.h"

#define TIMEOUT (8 * SECOND)
#define LONGEST_KEY_SET MIB

struct key_fetch {
	struct cluster cluster;
	struct exchange exchange;
	struct timer cleanup;
	void (*done)(const json_t *server, json_t *keys, const char *cause);
};

static json_t *read_keys(const struct http_response *response, struct verdict *verdict)
{
	AUTO_JSON json_t *set = NULL;

	if (verdict_from_transport(verdict, response))
		return NULL;
	if (response->status == 200 && response->body.len <= LONGEST_KEY_SET)
		set = http_json(response);
	if (json_is_array(json_object_get(set, "keys")))
		return json_incref(json_object_get(set, "keys"));
	verdict_set(verdict, OUTCOME_OUTAGE, "no key set in its answer (%d)", response->status);
	return NULL;
}

static void clean_up(struct timer *timer)
{
	struct key_fetch *fetch = container_of(timer, struct key_fetch, cleanup);

	exchange_reset(&fetch->exchange);
	cluster_free(&fetch->cluster);
	free(fetch);
}

static void on_response(struct exchange *exchange, const struct http_response *response)
{
	struct key_fetch *fetch = container_of(exchange, struct key_fetch, exchange);
	struct verdict verdict = { 0 };
	AUTO_JSON json_t *keys = read_keys(response, &verdict);

	if (exchange_fail_over(exchange, response, &verdict))
		return;
	fetch->done(fetch->cluster.server, keys, verdict.cause);
	timer_set(&fetch->cleanup, timer_now(), clean_up);
}

void nomad_fetch_keys(json_t *server, void (*done)(const json_t *, json_t *, const char *))
{
	struct key_fetch *fetch = NEW(struct key_fetch);

	fetch->done = done;
	cluster_init(&fetch->cluster, server, 1);
	nomad_prepare(&fetch->exchange, xstrdup("/.well-known/jwks.json"), NULL, HTTP_READS,
		      TIMEOUT);
	fetch->exchange.done = on_response;
	exchange_send(&fetch->exchange, &fetch->cluster);
}
