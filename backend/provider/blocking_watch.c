/* Watching values by blocking queries. Each holds a connection, so those past a limit poll. */
#include "backend/base/digest.h"
#include "backend/provider/blocking.h"
#include "backend/provider/credential.h"

#include <inttypes.h>

#define MOST_BLOCKING 64
#define POLL (5 * SECOND)
#define WAIT MINUTE
/* The server adds up to a sixteenth to the wait. */
#define TIMEOUT (WAIT + WAIT / 16 + 10 * SECOND)
/* Any write to the table may wake a query for a value that does not exist. */
#define PAUSE_AFTER_NO_NEWS 100
#define PAUSE_AFTER_FAILURE SECOND

/* Servers count connections by their source, so all of a process's providers share one count. */
struct address_watches {
	char *address;
	unsigned blocking;
	TAILQ_HEAD(, watcher) polling;
};

struct watcher {
	struct watch *watch;
	struct blocking *server;
	struct address_watches *peers;
	char *target, *token;
	struct cluster_request request;
	struct timer timer;
	int64_t index;
	unsigned failures;
	struct digest seen; /* of the last answer; empty before the first */
	TAILQ_ENTRY(watcher) link;
};

static struct map addresses;

static void ask(struct timer *timer);

/* Replies are compared in canonical form, since Nomad shuffles the items. */
static bool is_news(struct watcher *watcher, enum outcome outcome, const json_t *value)
{
	AUTO_JSON json_t *answer = json_pack("[i, O?]", outcome, value);
	struct digest before = watcher->seen;

	watcher->seen = digest_json(NULL, answer);
	return !digest_equal(&before, &watcher->seen);
}

/* The first answer is always news: the caller's copy may be older. So is a change of fortune. */
static void on_answer(struct cluster_request *request, const struct http_response *response)
{
	struct watcher *watcher = container_of(request, struct watcher, request);
	const struct dialect *dialect = watcher->server->dialect;
	int64_t index = http_header_number(response, dialect->index_header);
	struct verdict verdict;
	AUTO_JSON json_t *value =
		dialect->classify(&verdict, watcher->watch->query, response, watcher->token);
	msec_t pause;
	bool news;

	if (cluster_fail_over(request, response, &verdict))
		return;
	news = is_news(watcher, verdict.outcome, value);
	if (index && (verdict.outcome == OUTCOME_OK || verdict.outcome == OUTCOME_MISSING)) {
		pause = news ? 0 : PAUSE_AFTER_NO_NEWS;
		watcher->failures = 0;
		/* After a restore the index is lower, and a query ahead of it would sleep. */
		watcher->index = index < watcher->index ? 0 : index;
	} else {
		pause = msec_min(++watcher->failures * PAUSE_AFTER_FAILURE, POLL);
		pause = msec_max(pause, verdict.retry_after_ms);
		watcher->index = 0;
	}
	timer_set(&watcher->timer, timer_now() + pause, ask);
	if (news)
		watcher->watch->changed(watcher->watch);
}

static void ask(struct timer *timer)
{
	struct watcher *watcher = container_of(timer, struct watcher, timer);
	char *target = xasprintf("%s&index=%" PRId64 "&wait=%" PRId64 "s", watcher->target,
				 watcher->index, WAIT / SECOND);

	blocking_prepare(watcher->server->dialect, &watcher->request, target, watcher->token,
			 WORK_OTHER, TIMEOUT);
	watcher->request.done = on_answer;
	cluster_send(&watcher->request, &watcher->server->remote.cluster);
}

static void poll_again(struct timer *timer)
{
	struct watcher *watcher = container_of(timer, struct watcher, timer);

	timer_set(timer, timer_now() + POLL, poll_again);
	watcher->watch->is_guess = true;
	watcher->watch->changed(watcher->watch);
}

static void start_blocking(struct watcher *watcher)
{
	watcher->peers->blocking++;
	watcher->watch->poll_ms = 0;
	watcher->watch->is_guess = false;
	timer_set(&watcher->timer, timer_now(), ask);
}

static struct address_watches *watches_at(const struct cluster *cluster)
{
	const char *address = cluster_name(cluster);
	struct address_watches *peers = map_get_str(&addresses, address);

	if (!peers) {
		peers = NEW(struct address_watches);
		peers->address = xstrdup(address);
		TAILQ_INIT(&peers->polling);
		map_put_str(&addresses, address, peers);
	}
	return peers;
}

void blocking_watch(struct provider *provider, struct watch *watch)
{
	struct blocking *server = container_of(provider, struct blocking, remote.provider);
	struct remote *remote = &server->remote;
	const char *token = watch->token ? watch->token : "";
	struct watcher *watcher;
	char *target;

	blocking_unwatch(provider, watch);
	/* What cannot be fetched cannot change, and the fetch says why. */
	if (*token ? !credential_is_token(token) : remote->cluster.sandboxed)
		return;
	target = server->dialect->target(watch->query, remote->cluster.server, token);
	if (!target)
		return;
	watch->watching = watcher = NEW(struct watcher);
	watcher->watch = watch;
	watcher->server = server;
	watcher->peers = watches_at(&remote->cluster);
	watcher->target = target;
	watcher->token = xstrdup(token);
	if (watcher->peers->blocking < MOST_BLOCKING) {
		start_blocking(watcher);
		return;
	}
	watch->poll_ms = POLL;
	TAILQ_INSERT_TAIL(&watcher->peers->polling, watcher, link);
	timer_set(&watcher->timer, timer_now() + POLL, poll_again);
}

static void stop_blocking(struct address_watches *peers)
{
	struct watcher *next = TAILQ_FIRST(&peers->polling);

	peers->blocking--;
	if (next) {
		TAILQ_REMOVE(&peers->polling, next, link);
		start_blocking(next);
	} else if (!peers->blocking) {
		map_remove_str(&addresses, peers->address);
		free(peers->address);
		free(peers);
	}
}

void blocking_unwatch(struct provider *provider UNUSED, struct watch *watch)
{
	struct watcher *watcher = watch->watching;

	if (!watcher)
		return;
	cluster_request_reset(&watcher->request);
	timer_cancel(&watcher->timer);
	if (watch->poll_ms)
		TAILQ_REMOVE(&watcher->peers->polling, watcher, link);
	else
		stop_blocking(watcher->peers);
	watch->watching = NULL;
	watch->poll_ms = 0;
	free(watcher->target);
	free(watcher->token);
	free(watcher);
}
