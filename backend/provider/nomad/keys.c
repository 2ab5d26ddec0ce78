#include "backend/provider/nomad/keys.h"

#include "backend/base/limits.h"
#include "backend/provider/nomad/nomad.h"

#define TIMEOUT (8 * SECOND)
#define LONGEST_KEY_SET MIB

struct key_fetch {
	struct cluster cluster;
	struct cluster_request request;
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

	cluster_request_reset(&fetch->request);
	cluster_free(&fetch->cluster);
	free(fetch);
}

static void on_response(struct cluster_request *request, const struct http_response *response)
{
	struct key_fetch *fetch = container_of(request, struct key_fetch, request);
	struct verdict verdict = { 0 };
	AUTO_JSON json_t *keys = read_keys(response, &verdict);

	if (cluster_fail_over(request, response, &verdict))
		return;
	fetch->done(fetch->cluster.server, keys, verdict.cause);
	timer_set(&fetch->cleanup, timer_now(), clean_up);
}

void nomad_fetch_keys(json_t *server, void (*done)(const json_t *, json_t *, const char *))
{
	struct key_fetch *fetch = NEW(struct key_fetch);

	fetch->done = done;
	cluster_init(&fetch->cluster, server);
	blocking_prepare(&nomad_dialect, &fetch->request, xstrdup("/.well-known/jwks.json"), NULL,
			 WORK_READ, TIMEOUT);
	fetch->request.done = on_response;
	cluster_send(&fetch->request, &fetch->cluster);
}
