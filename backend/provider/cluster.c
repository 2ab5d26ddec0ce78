#include "backend/provider/cluster.h"

#include <string.h>

/* More than an election's worth, so that a frozen leader is still given up on quickly. */
#define TIMEOUTS_OF_A_SLOW_SERVER 4
#define SLOW_SERVER_FACTOR 4
#define PROMPT (2 * SECOND)

static size_t address_count(const struct cluster *cluster)
{
	size_t count = json_array_size(json_object_get(cluster->server, "addresses"));

	return count ? count : 1;
}

static const char *address_at(const struct cluster *cluster, size_t index)
{
	const json_t *addresses = json_object_get(cluster->server, "addresses");
	const char *address = json_string_value(json_array_get(addresses, index));

	return address ? address : "";
}

static const char *setting(const json_t *server, const char *name)
{
	const char *text = json_get_str(server, name);

	return text && *text ? text : NULL;
}

void cluster_init(struct cluster *cluster, json_t *server, unsigned connections_per_lane)
{
	bool sandboxed = json_get_bool(server, "sandboxed");
	struct http_tls tls = {
		.ca_cert = setting(server, "ca_cert"),
		.ca_cert_bytes = setting(server, "ca_cert_bytes"),
		.ca_path = setting(server, "ca_path"),
		.client_cert = sandboxed ? NULL : setting(server, "client_cert"),
		.client_key = sandboxed ? NULL : setting(server, "client_key"),
		.server_name = setting(server, "tls_server_name"),
		.skip_verify = json_get_bool(server, "tls_skip_verify"),
	};

	*cluster = (struct cluster){
		.server = json_incref(server),
		.client = http_client_new(&tls, connections_per_lane),
	};
}

void cluster_free(struct cluster *cluster)
{
	http_client_free(cluster->client);
	json_decref(cluster->server);
}

const char *cluster_name(const struct cluster *cluster)
{
	return address_at(cluster, 0);
}

msec_t cluster_timeout(const struct cluster *cluster, enum http_lane lane, msec_t usual)
{
	bool slow =
		cluster->lanes[lane].timeouts >= TIMEOUTS_OF_A_SLOW_SERVER * address_count(cluster);

	return slow ? usual * SLOW_SERVER_FACTOR : usual;
}

char *cluster_redirect(const char *from, const struct http_response *response)
{
	const char *location = http_header(response, "Location");
	AUTO_ADDRESS struct http_address here = { 0 }, there = { 0 };
	struct err err;

	if ((response->status != 307 && response->status != 308) || !location ||
	    http_address_parse(&here, from, &err) < 0 ||
	    http_address_parse(&there, location, &err) < 0)
		return NULL;
	/* A standby points at the leader's API; a proxy's sign-in page must not get the token. */
	if (there.socket || (here.tls && !there.tls) || !str_after(there.path, "/v1/"))
		return NULL;
	return xstrdup(there.origin);
}

/* Requests that time out side by side count as one. */
static void note_pace(struct exchange *exchange, const struct http_response *response)
{
	struct cluster *cluster = exchange->cluster;
	enum http_lane lane = exchange->request.lane;

	if (response->failure == HTTP_TIMED_OUT &&
	    exchange->sent_at >= cluster->lanes[lane].timed_out_at) {
		cluster->lanes[lane].timeouts++;
		cluster->lanes[lane].timed_out_at = timer_now();
	} else if (response->failure == HTTP_ANSWERED && timer_now() - exchange->sent_at < PROMPT) {
		cluster->lanes[lane].timeouts = 0;
	}
	/* A probe's answer does not count: a standby gives one whatever its leader does. */
	if (response->status / 100 == 2 && lane != HTTP_UNQUEUED) {
		cluster->last_served_by = exchange->address;
		cluster->last_served_at = timer_now();
	}
}

/* Then it is this request's database that hangs, not the server. */
static bool was_served_meanwhile(const struct exchange *exchange)
{
	const struct cluster *cluster = exchange->cluster;

	return cluster->last_served_by == exchange->address &&
	       cluster->last_served_at > timer_now() - exchange->request.timeout_ms / 2;
}

static void send_to(struct exchange *exchange, const char *address)
{
	exchange->request.address = address;
	exchange->sent_at = timer_now();
	http_send(exchange->cluster->client, &exchange->request);
}

static void on_response(struct http_request *request, const struct http_response *response)
{
	struct exchange *exchange = container_of(request, struct exchange, request);

	note_pace(exchange, response);
	if (!exchange->redirect &&
	    (exchange->redirect = cluster_redirect(request->address, response)))
		send_to(exchange, exchange->redirect);
	else
		exchange->done(exchange, response);
}

void exchange_send(struct exchange *exchange, struct cluster *cluster)
{
	exchange->cluster = cluster;
	exchange->address = cluster->preferred;
	exchange->request.target = exchange->target;
	exchange->request.body = exchange->body;
	exchange->request.done = on_response;
	for (size_t i = 0; i < HTTP_MAX_HEADERS; i++)
		exchange->request.headers[i] = exchange->headers[i];
	send_to(exchange, address_at(cluster, exchange->address));
}

static void name_address(const struct exchange *exchange, struct verdict *verdict)
{
	AUTO_ADDRESS struct http_address address = { 0 };
	AUTO_FREE char *cause = xstrdup(verdict->cause);
	struct err err;

	if (http_address_parse(&address, exchange->request.address, &err) < 0)
		return;
	verdict->cause[0] = '\0';
	verdict_append(verdict, "%s%s: %s", exchange->redirect ? "redirected to " : "",
		       address.origin, cause);
}

bool exchange_fail_over(struct exchange *exchange, const struct http_response *response,
			struct verdict *verdict)
{
	struct cluster *cluster = exchange->cluster;
	size_t next = (exchange->address + 1) % address_count(cluster);

	if (response->failure == HTTP_TIMED_OUT && was_served_meanwhile(exchange))
		verdict->outcome = OUTCOME_TRANSIENT;
	if (verdict->outcome != OUTCOME_OUTAGE) {
		if (exchange->tried)
			cluster->preferred = exchange->address;
		return false;
	}
	/* A rate limit is to be obeyed, not taken to another node. */
	if (response->status != 429) {
		if (cluster->preferred == exchange->address)
			cluster->preferred = next;
		if (++exchange->tried < address_count(cluster) &&
		    !(exchange->request.once && verdict->unsure)) {
			free(exchange->redirect);
			exchange->redirect = NULL;
			exchange->address = next;
			send_to(exchange, address_at(cluster, next));
			return true;
		}
	}
	name_address(exchange, verdict);
	return false;
}

void exchange_reset(struct exchange *exchange)
{
	http_cancel(&exchange->request);
	free(exchange->target);
	free(exchange->body);
	free(exchange->redirect);
	for (size_t i = 0; i < HTTP_MAX_HEADERS; i++)
		free(exchange->headers[i]);
	*exchange = (struct exchange){ 0 };
}
