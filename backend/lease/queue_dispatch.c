/*
 * Which request goes next. A server has a few places, and a request gives its place up once it is
 * late, so that what hangs holds nothing else back. Quotas keep any one path, mount or task from
 * taking all the places of a kind of request.
 */
#include "backend/lease/queue.h"

#include <string.h>

/* A kind of request that has no place may always take one. */
#define SERVER_PLACES 16
#define REFUSED_PAUSE_MS SECOND

/* After an outage the rate starts at PACE_STEP a second, and gains as much each second. */
#define PACE_STEP 50
#define PACE_MAX 500
#define PACE_AT_LEAST_MS (5 * SECOND)
#define LAST_CHANCE_MS (5 * SECOND)

static const struct load kind_limit = { .open = 64, .prompt = 12 };

static const struct {
	struct load limit;
	const char *delay;
} scopes[QUOTA_SCOPES] = {
	[QUOTA_PATH] = { { 8, 8 }, "queued behind unanswered requests for the same path" },
	[QUOTA_MOUNT] = { { 40, 10 }, "queued behind unanswered requests to the same mount" },
	[QUOTA_TASK] = { { 10, 10 }, "queued behind this task's own unanswered requests" },
};

struct quota {
	struct server *server;
	char *key;
	enum quota_scope scope;
	size_t members;
	struct load load;
	struct queue set_aside;
	bool refused;
	struct timer pause; /* nothing is sent while it is pending */
};

static void send_due(struct timer *timer);

static bool is_within(struct load load, struct load limit)
{
	return load.open < limit.open && load.prompt < limit.prompt;
}

static bool has_room(const struct quota *quota)
{
	return !timer_pending(&quota->pause) && is_within(quota->load, scopes[quota->scope].limit);
}

static struct request *first_of(const struct queue *queue)
{
	struct queue_entry *first = queue_first(queue);

	return first ? container_of(first, struct request, entry) : NULL;
}

void dispatch_dequeue(struct request *request)
{
	if (!request->entry.slot)
		return;
	queue_remove(request->set_aside_by ? &request->set_aside_by->set_aside
					   : &request->server->queues[request->kind],
		     &request->entry);
	request->set_aside_by = NULL;
}

static void wake(struct server *server)
{
	if (!server->down)
		timer_set(&server->send_timer, timer_now(), send_due);
}

void dispatch_queue(struct request *request)
{
	dispatch_dequeue(request);
	queue_add(&request->server->queues[request->kind], &request->entry);
	wake(request->server);
}

/* One is enough: however that one leaves the queue, this is called again. */
static void offer_room(struct quota *quota)
{
	if (quota->set_aside.count && has_room(quota))
		dispatch_queue(first_of(&quota->set_aside));
}

static void offer_rooms(const struct request *request)
{
	for (enum quota_scope scope = 0; scope < QUOTA_SCOPES; scope++)
		if (request->quotas[scope])
			offer_room(request->quotas[scope]);
}

static void quota_free(void *pointer)
{
	struct quota *quota = pointer;

	timer_cancel(&quota->pause);
	free(quota->key);
	free(quota);
}

static void review(struct quota *quota)
{
	if (quota->members)
		offer_room(quota);
	else if (!timer_pending(&quota->pause))
		quota_free(map_remove_str(&quota->server->quotas, quota->key));
}

static void pause_ended(struct timer *timer)
{
	review(container_of(timer, struct quota, pause));
}

static void pause_if_refused(struct quota *quota)
{
	if (quota)
		timer_set(&quota->pause, quota->refused ? timer_now() + REFUSED_PAUSE_MS : NEVER,
			  pause_ended);
}

void dispatch_set_refused(struct request *request, bool refused)
{
	struct quota *quota = request->quotas[QUOTA_PATH];

	if (quota)
		quota->refused = refused;
	pause_if_refused(quota);
}

static void join(struct request *request, enum quota_scope scope, const char *name, size_t len)
{
	struct server *server = request->server;
	AUTO_FREE char *key = xasprintf("%u %u %.*s", request->kind, scope, (int)len, name);
	struct quota *quota = map_get_str(&server->quotas, key);

	if (!quota) {
		quota = NEW(struct quota);
		*quota = (struct quota){ .server = server, .key = xstrdup(key), .scope = scope };
		map_put_str(&server->quotas, key, quota);
	}
	quota->members++;
	request->quotas[scope] = quota;
}

/* A login counts as a request for its role, on its auth mount. */
static char *path_of(const struct request *request)
{
	const json_t *auth = request->call.auth;
	const char *mount = json_get_str(auth, "mount"), *role = json_get_str(auth, "role");

	if (request->call.op != CALL_LOGIN)
		return xstrdup(request->query.path);
	mount = mount ? mount : json_get_str(auth, "method");
	return xasprintf("%s/%s", mount ? mount : "", role ? role : "");
}

static bool has_backlog(const struct server *server)
{
	for (enum request_kind kind = 0; kind < REQUEST_KINDS; kind++)
		if (server->queues[kind].count)
			return true;
	return false;
}

void dispatch_join(struct request *request)
{
	struct server *server = request->server;
	AUTO_FREE char *path = path_of(request);

	if (server->paced && !has_backlog(server) &&
	    timer_now() >= server->recovered_at + PACE_AT_LEAST_MS)
		server->paced = false;
	if (path) {
		join(request, QUOTA_PATH, path, strcspn(path, "?"));
		join(request, QUOTA_MOUNT, path, strcspn(path, "/"));
	}
	if (request->task)
		join(request, QUOTA_TASK, request->task, strlen(request->task));
}

static void move_load(struct load *total, struct load from, struct load to)
{
	total->open += to.open - from.open;
	total->prompt += to.prompt - from.prompt;
}

void dispatch_set_load(struct request *request, struct load load)
{
	struct server *server = request->server;

	if (load.open > request->load.open) {
		msec_t rate = PACE_STEP * (1 + (timer_now() - server->recovered_at) / SECOND);

		server->next_send = timer_now() + SECOND / msec_min(rate, PACE_MAX);
		pause_if_refused(request->quotas[QUOTA_PATH]);
	}
	move_load(&server->loads[request->kind], request->load, load);
	for (enum quota_scope scope = 0; scope < QUOTA_SCOPES; scope++)
		if (request->quotas[scope])
			move_load(&request->quotas[scope]->load, request->load, load);
	request->load = load;
	offer_rooms(request);
	wake(server);
}

void dispatch_leave(struct request *request)
{
	dispatch_dequeue(request);
	dispatch_set_load(request, (struct load){ 0 });
	for (enum quota_scope scope = 0; scope < QUOTA_SCOPES; scope++) {
		struct quota *quota = request->quotas[scope];

		if (quota && !--quota->members)
			review(quota);
	}
}

/* The renewal of what is about to end. Any other request is merely late if it waits. */
static bool is_last_chance(const struct request *request)
{
	return (request->call.op == CALL_RENEW || request->call.op == CALL_TOKEN_RENEW) &&
	       request->entry.rank < timer_now() + LAST_CHANCE_MS;
}

static bool goes_before(const struct request *a, const struct request *b)
{
	return is_last_chance(a) != is_last_chance(b) ? is_last_chance(a)
						      : queue_before(&a->entry, &b->entry);
}

/* The most pressing request among the kinds that have room. */
static struct request *next_request(const struct server *server)
{
	struct request *best = NULL;
	unsigned most_calls = provider_type(server->kind)->most_calls;
	struct load all = { 0 };

	for (enum request_kind kind = 0; kind < REQUEST_KINDS; kind++)
		move_load(&all, (struct load){ 0 }, server->loads[kind]);
	if (most_calls && all.open >= most_calls)
		return NULL;
	for (enum request_kind kind = 0; kind < REQUEST_KINDS; kind++) {
		struct request *first = first_of(&server->queues[kind]);
		struct load load = server->loads[kind];

		if (!first || (server->engine->quiet && kind != REQUEST_REVOKE))
			continue;
		if (!is_within(load, kind_limit) || (load.prompt && all.prompt >= SERVER_PLACES))
			continue;
		if (!best || goes_before(first, best))
			best = first;
	}
	return best;
}

static struct quota *full_quota(const struct request *request)
{
	for (enum quota_scope scope = 0; scope < QUOTA_SCOPES; scope++)
		if (request->quotas[scope] && !has_room(request->quotas[scope]))
			return request->quotas[scope];
	return NULL;
}

static void send_due(struct timer *timer)
{
	struct server *server = container_of(timer, struct server, send_timer);
	struct request *request;

	while (!server->down && (request = next_request(server))) {
		struct quota *full = full_quota(request);

		if (server->paced && timer_now() < server->next_send && !is_last_chance(request)) {
			timer_set(timer, server->next_send, send_due);
			return;
		}
		dispatch_dequeue(request);
		if (full) {
			request->set_aside_by = full;
			queue_add(&full->set_aside, &request->entry);
			offer_rooms(request);
		} else {
			request_send(request);
		}
	}
	timer_cancel(timer);
}

bool request_is_stuck(const struct request *request)
{
	const struct quota *full = request->set_aside_by;

	return request->sent_tick || (full && full->load.open && !full->load.prompt);
}

const char *request_delay(const struct request *request)
{
	const struct quota *full;

	if (!request || timer_now() < request->submitted_at + LATE_MS)
		return NULL;
	if (request->prepared)
		return request->call.op == CALL_LOGIN ? "the server has not answered the login yet"
						      : "the server has not answered yet";
	full = full_quota(request);
	if (!full)
		return "queued behind other requests to the server";
	return full->refused ? "queued, as the server is refusing requests for this path"
			     : scopes[full->scope].delay;
}

void dispatch_resume(struct server *server)
{
	server->paced = true;
	server->recovered_at = server->next_send = timer_now();
	wake(server);
}

void dispatch_stop(struct server *server)
{
	timer_cancel(&server->send_timer);
	map_clear(&server->quotas, quota_free);
}
