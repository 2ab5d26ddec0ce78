#include "backend/provider/cluster.h"

#include "backend/provider/setting.h"

#include <string.h>

/* A timeout doubles for the next request, so many times at most. */
#define MOST_DOUBLINGS 2

size_t cluster_size(const struct cluster *cluster)
{
	size_t count = json_array_size(cluster->addresses);

	return count ? count : 1;
}

static const char *address_at(const struct cluster *cluster, size_t index)
{
	const char *address = json_string_value(json_array_get(cluster->addresses, index));

	return address ? address : "";
}

void cluster_init(struct cluster *cluster, json_t *server, unsigned connections_per_lane)
{
	*cluster = (struct cluster){
		.server = json_incref(server),
		.addresses = json_object_get(server, "addresses"),
		.sandboxed = json_get_bool(server, "sandboxed"),
	};
	settings_read(tls_settings, server, &cluster->tls);
	if (cluster->sandboxed)
		cluster->tls.client_cert = cluster->tls.client_key = NULL;
	cluster->client = http_client_new(&cluster->tls, connections_per_lane);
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
static void note_pace(const struct attempt *attempt, const struct http_response *response)
{
	struct cluster *cluster = attempt->exchange->cluster;
	enum http_lane lane = attempt->exchange->request.lane;

	if (response->failure == HTTP_TIMED_OUT &&
	    attempt->sent_at >= cluster->lanes[lane].timed_out_at) {
		cluster->lanes[lane].timeouts += cluster->lanes[lane].timeouts < MOST_DOUBLINGS;
		cluster->lanes[lane].timed_out_at = timer_now();
	} else if (response->failure == HTTP_ANSWERED && attempt->exchange->repeat_after_ms) {
		cluster->lanes[lane].timeouts = 0;
		cluster->lanes[lane].took_ms = timer_now() - attempt->sent_at;
	}
	/* A probe's answer does not count: a standby gives one whatever its leader does. */
	if (response->status / 100 == 2 && lane != HTTP_UNQUEUED) {
		cluster->last_served_by = attempt->address;
		cluster->last_served_at = timer_now();
	}
}

/* Then it is this request's database that hangs, not the server. */
static bool was_served_meanwhile(const struct attempt *attempt)
{
	const struct cluster *cluster = attempt->exchange->cluster;

	return cluster->last_served_by == attempt->address &&
	       cluster->last_served_at > timer_now() - attempt->request.timeout_ms / 2;
}

static void transmit(struct attempt *attempt)
{
	attempt->sent_at = timer_now();
	attempt->exchange->copies_sent++;
	http_send(attempt->exchange->cluster->client, &attempt->request);
}

static void deliver(struct attempt *attempt, const struct http_response *response)
{
	attempt->exchange->answered = attempt;
	attempt->exchange->done(attempt->exchange, response);
}

static void on_response(struct http_request *request, const struct http_response *response)
{
	struct attempt *attempt = container_of(request, struct attempt, request);

	note_pace(attempt, response);
	attempt->exchange->copies_sent -= !response->sent || response->status / 100 == 3;
	if (!attempt->redirect &&
	    (attempt->redirect = cluster_redirect(request->address, response))) {
		request->address = attempt->redirect;
		transmit(attempt);
	} else {
		deliver(attempt, response);
	}
}

static void stop(struct attempt *attempt)
{
	if (attempt->at_gate)
		LIST_REMOVE(attempt, link);
	http_cancel(&attempt->request);
	free(attempt->redirect);
	attempt->redirect = NULL;
	attempt->at_gate = false;
}

static void start(struct exchange *exchange, struct attempt *attempt, size_t address)
{
	stop(attempt);
	attempt->exchange = exchange;
	attempt->address = address % cluster_size(exchange->cluster);
	attempt->request = exchange->request;
	attempt->request.address = address_at(exchange->cluster, attempt->address);
	/* The first holds its place in the lane, which so bounds the seconds too. */
	if (attempt == &exchange->second)
		attempt->request.lane = HTTP_UNQUEUED;
	attempt->at_gate = exchange->gate && !exchange->gate->admits(exchange->gate, attempt);
	if (!attempt->at_gate)
		transmit(attempt);
}

void attempt_leave_gate(struct attempt *attempt, const struct http_response *refusal)
{
	stop(attempt);
	if (refusal)
		deliver(attempt, refusal);
	else
		transmit(attempt);
}

static void send_second(struct timer *timer)
{
	struct exchange *exchange = container_of(timer, struct exchange, repeat);

	timer_set(timer, timer_now() + exchange->repeat_after_ms, send_second);
	/* One that waits for a connection is not the server's to answer yet. */
	if (exchange->first.at_gate || exchange->first.request.transfer)
		start(exchange, &exchange->second, exchange->first.address + ++exchange->repeats);
}

static void adapt_to_pace(struct exchange *exchange)
{
	struct http_request *request = &exchange->request;
	const struct cluster *cluster = exchange->cluster;
	msec_t longest = request->timeout_ms << MOST_DOUBLINGS;
	msec_t took_ms =
		msec_max(cluster->lanes[request->lane].took_ms, cluster->lanes[HTTP_READS].took_ms);

	request->timeout_ms <<= cluster->lanes[request->lane].timeouts;
	request->timeout_ms = msec_min(msec_max(request->timeout_ms, 2 * took_ms), longest);
	exchange->repeat_after_ms = msec_max(exchange->repeat_after_ms, took_ms + took_ms / 2);
}

void exchange_send_to(struct exchange *exchange, struct cluster *cluster, size_t address)
{
	exchange->cluster = cluster;
	exchange->request.target = exchange->target;
	exchange->request.body = exchange->body;
	exchange->request.done = on_response;
	for (size_t i = 0; i < HTTP_MAX_HEADERS; i++)
		exchange->request.headers[i] = exchange->headers[i];
	if (exchange->repeat_after_ms) {
		adapt_to_pace(exchange);
		timer_set(&exchange->repeat, timer_now() + exchange->repeat_after_ms, send_second);
	}
	start(exchange, &exchange->first, address);
}

void exchange_send(struct exchange *exchange, struct cluster *cluster)
{
	exchange_send_to(exchange, cluster, cluster->preferred);
}

static void name_address(const struct attempt *attempt, struct verdict *verdict)
{
	AUTO_ADDRESS struct http_address address = { 0 };
	AUTO_FREE char *cause = xstrdup(verdict->cause);
	struct err err;

	if (http_address_parse(&address, attempt->request.address, &err) < 0)
		return;
	verdict->cause[0] = '\0';
	verdict_append(verdict, "%s%s: %s", attempt->redirect ? "redirected to " : "",
		       address.origin, cause);
}

/* After the first copy met an outage. False if no address is left to try. */
static bool move_on(struct exchange *exchange, const struct verdict *verdict)
{
	struct cluster *cluster = exchange->cluster;
	size_t next = (exchange->first.address + 1) % cluster_size(cluster);
	size_t tried =
		++exchange->failed + (verdict->reason == REASON_TIMEOUT ? exchange->repeats : 0);

	if (cluster->preferred == exchange->first.address)
		cluster->preferred = next;
	if (tried >= cluster_size(cluster) || (exchange->request.once && verdict->unsure))
		return false;
	start(exchange, &exchange->first, next);
	return true;
}

bool exchange_fail_over(struct exchange *exchange, const struct http_response *response,
			struct verdict *verdict)
{
	const struct attempt *attempt = exchange->answered;

	/* The first may yet be answered. */
	if (attempt == &exchange->second &&
	    (verdict->outcome == OUTCOME_OUTAGE || verdict->reason == REASON_THROTTLED))
		return true;
	if (response->failure == HTTP_TIMED_OUT && was_served_meanwhile(attempt))
		verdict->outcome = OUTCOME_TRANSIENT;
	if (verdict->outcome != OUTCOME_OUTAGE) {
		if (exchange->failed || attempt == &exchange->second)
			exchange->cluster->preferred = attempt->address;
	} else if (move_on(exchange, verdict)) {
		return true;
	} else {
		name_address(attempt, verdict);
	}
	timer_cancel(&exchange->repeat);
	stop(&exchange->first);
	stop(&exchange->second);
	return false;
}

void exchange_reset(struct exchange *exchange)
{
	timer_cancel(&exchange->repeat);
	stop(&exchange->first);
	stop(&exchange->second);
	free(exchange->target);
	free(exchange->body);
	for (size_t i = 0; i < HTTP_MAX_HEADERS; i++)
		free(exchange->headers[i]);
	*exchange = (struct exchange){ 0 };
}
