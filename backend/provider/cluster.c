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

void cluster_init(struct cluster *cluster, json_t *server)
{
	*cluster = (struct cluster){
		.server = json_incref(server),
		.addresses = json_object_get(server, "addresses"),
		.sandboxed = json_get_bool(server, "sandboxed"),
	};
	settings_read(tls_settings, server, &cluster->tls);
	if (cluster->sandboxed)
		cluster->tls.client_cert = cluster->tls.client_key = NULL;
	cluster->client = http_client_new(&cluster->tls);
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
	struct cluster *cluster = attempt->request->cluster;
	enum work work = attempt->request->work;

	if (response->failure == HTTP_TIMED_OUT &&
	    attempt->sent_at >= cluster->paces[work].timed_out_at) {
		cluster->paces[work].timeouts += cluster->paces[work].timeouts < MOST_DOUBLINGS;
		cluster->paces[work].timed_out_at = timer_now();
	} else if (response->failure == HTTP_ANSWERED && attempt->request->repeat_after_ms) {
		cluster->paces[work].timeouts = 0;
		cluster->paces[work].took_ms = timer_now() - attempt->sent_at;
	}
	/* A probe's answer does not count: a standby gives one whatever its leader does. */
	if (response->status / 100 == 2 && work != WORK_OTHER) {
		cluster->last_served_by = attempt->address;
		cluster->last_served_at = timer_now();
	}
}

/* Then it is this request's database that hangs, not the server. */
static bool was_served_meanwhile(const struct attempt *attempt)
{
	const struct cluster *cluster = attempt->request->cluster;

	return cluster->last_served_by == attempt->address &&
	       cluster->last_served_at > timer_now() - attempt->http.timeout_ms / 2;
}

static void transmit(struct attempt *attempt)
{
	attempt->sent_at = timer_now();
	attempt->request->copies_sent++;
	http_send(attempt->request->cluster->client, &attempt->http);
}

static void deliver(struct attempt *attempt, const struct http_response *response)
{
	attempt->request->answered = attempt;
	attempt->request->done(attempt->request, response);
}

static void on_response(struct http_request *http, const struct http_response *response)
{
	struct attempt *attempt = container_of(http, struct attempt, http);

	note_pace(attempt, response);
	attempt->request->copies_sent -= !response->sent || response->status / 100 == 3;
	if (!attempt->redirect && (attempt->redirect = cluster_redirect(http->address, response))) {
		http->address = attempt->redirect;
		transmit(attempt);
	} else {
		deliver(attempt, response);
	}
}

static void stop(struct attempt *attempt)
{
	if (attempt->at_gate)
		LIST_REMOVE(attempt, link);
	http_cancel(&attempt->http);
	free(attempt->redirect);
	attempt->redirect = NULL;
	attempt->at_gate = false;
}

static void start(struct cluster_request *request, struct attempt *attempt, size_t address)
{
	stop(attempt);
	attempt->request = request;
	attempt->address = address % cluster_size(request->cluster);
	attempt->http = request->http;
	attempt->http.address = address_at(request->cluster, attempt->address);
	attempt->at_gate = request->gate && !request->gate->admits(request->gate, attempt);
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
	struct cluster_request *request = container_of(timer, struct cluster_request, repeat);

	timer_set(timer, timer_now() + request->repeat_after_ms, send_second);
	/* One that waits for the TLS files is not the server's to answer yet. */
	if (request->first.at_gate || request->first.http.transfer)
		start(request, &request->second, request->first.address + ++request->repeats);
}

static void adapt_to_pace(struct cluster_request *request)
{
	struct http_request *http = &request->http;
	const struct cluster *cluster = request->cluster;
	msec_t longest = http->timeout_ms << MOST_DOUBLINGS;
	msec_t took_ms =
		msec_max(cluster->paces[request->work].took_ms, cluster->paces[WORK_READ].took_ms);

	http->timeout_ms <<= cluster->paces[request->work].timeouts;
	http->timeout_ms = msec_min(msec_max(http->timeout_ms, 2 * took_ms), longest);
	request->repeat_after_ms = msec_max(request->repeat_after_ms, took_ms + took_ms / 2);
}

void cluster_send_to(struct cluster_request *request, struct cluster *cluster, size_t address)
{
	request->cluster = cluster;
	request->http.target = request->target;
	request->http.body = request->body;
	request->http.done = on_response;
	for (size_t i = 0; i < HTTP_MAX_HEADERS; i++)
		request->http.headers[i] = request->headers[i];
	if (request->repeat_after_ms) {
		adapt_to_pace(request);
		timer_set(&request->repeat, timer_now() + request->repeat_after_ms, send_second);
	}
	start(request, &request->first, address);
}

void cluster_send(struct cluster_request *request, struct cluster *cluster)
{
	cluster_send_to(request, cluster, cluster->preferred);
}

static void name_address(const struct attempt *attempt, struct verdict *verdict)
{
	AUTO_ADDRESS struct http_address address = { 0 };
	AUTO_FREE char *cause = xstrdup(verdict->cause);
	struct err err;

	if (http_address_parse(&address, attempt->http.address, &err) < 0)
		return;
	verdict->cause[0] = '\0';
	verdict_append(verdict, "%s%s: %s", attempt->redirect ? "redirected to " : "",
		       address.origin, cause);
}

/* After the first copy met an outage. False if no address is left to try. */
static bool move_on(struct cluster_request *request, const struct verdict *verdict)
{
	struct cluster *cluster = request->cluster;
	size_t next = (request->first.address + 1) % cluster_size(cluster);
	size_t tried =
		++request->failed + (verdict->reason == REASON_TIMEOUT ? request->repeats : 0);

	if (cluster->preferred == request->first.address)
		cluster->preferred = next;
	if (tried >= cluster_size(cluster) || (request->http.once && verdict->unsure))
		return false;
	start(request, &request->first, next);
	return true;
}

bool cluster_fail_over(struct cluster_request *request, const struct http_response *response,
		       struct verdict *verdict)
{
	const struct attempt *attempt = request->answered;

	/* The first may yet be answered. */
	if (attempt == &request->second &&
	    (verdict->outcome == OUTCOME_OUTAGE || verdict->reason == REASON_THROTTLED))
		return true;
	if (response->failure == HTTP_TIMED_OUT && was_served_meanwhile(attempt))
		verdict->outcome = OUTCOME_TRANSIENT;
	if (verdict->outcome != OUTCOME_OUTAGE) {
		if (request->failed || attempt == &request->second)
			request->cluster->preferred = attempt->address;
	} else if (move_on(request, verdict)) {
		return true;
	} else {
		name_address(attempt, verdict);
	}
	timer_cancel(&request->repeat);
	stop(&request->first);
	stop(&request->second);
	return false;
}

void cluster_request_reset(struct cluster_request *request)
{
	timer_cancel(&request->repeat);
	stop(&request->first);
	stop(&request->second);
	free(request->target);
	free(request->body);
	for (size_t i = 0; i < HTTP_MAX_HEADERS; i++)
		free(request->headers[i]);
	*request = (struct cluster_request){ 0 };
}
