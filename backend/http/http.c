#include "backend/http/http.h"

#include "backend/base/loop.h"
#include "backend/http/transfer.h"

#include <string.h>

#define LONGEST_PEMS_WAIT (2 * MINUTE)
/* How much longer than its timeout a reply may take while it keeps arriving. */
#define LONGEST_DOWNLOAD MINUTE
#define PEMS_LAST (10 * SECOND)
/* A body of this size is parsed in about a millisecond. */
#define LONGEST_PARSED_ON_LOOP (64 * 1024UL)
/* By default libcurl keeps fewer as requests end, and the next burst reconnects. */
#define MOST_KEPT_CONNECTIONS 512L

struct http_client {
	CURLM *multi;
	struct timer curl_timer, start_timer;
	TAILQ_HEAD(, http_request) waiting; /* for the next turn, or the TLS files */

	struct http_tls tls;
	struct http_pems pems;
	struct http_pems_read *reading;
	msec_t pems_due;   /* when to read the files again */
	bool pems_awaited; /* nothing starts until they have been read */
	char *pems_error;  /* why there are none */
};

struct socket {
	struct io io;
	struct http_client *client;
};

static void stop_running(struct http_request *request)
{
	struct http_client *client = request->client;

	timer_cancel(&request->timer);
	if (!request->transfer) {
		TAILQ_REMOVE(&client->waiting, request, link);
	} else if (request->transfer->running) {
		curl.multi_remove_handle(client->multi, request->transfer->easy);
		request->transfer->running = false;
	}
}

/* Takes the request out of the client, and returns its transfer if it has one. */
static struct http_transfer *detach(struct http_request *request)
{
	struct http_transfer *transfer = request->transfer;

	stop_running(request);
	request->client = NULL;
	request->transfer = NULL;
	return transfer;
}

static void deliver(struct timer *timer)
{
	struct http_request *request = container_of(timer, struct http_request, timer);
	struct http_transfer *transfer = detach(request);

	request->done(request, &transfer->response);
	http_transfer_free(transfer);
}

static struct http_transfer *begin_transfer(struct http_request *request)
{
	TAILQ_REMOVE(&request->client->waiting, request, link);
	return request->transfer = http_transfer_new(request);
}

/* The reason is in the transfer's `err`. */
static void fail_soon(struct http_request *request, enum http_failure failure)
{
	request->transfer->response.failure = failure;
	timer_set(&request->timer, timer_now(), deliver);
}

static void parse(struct job *job)
{
	struct http_response *response = &container_of(job, struct http_transfer, job)->response;

	response->parsed = http_json(response);
	response->is_parsed = true;
}

static void on_parsed(struct job *job)
{
	struct http_transfer *transfer = container_of(job, struct http_transfer, job);

	transfer->parsing = false;
	if (transfer->request)
		deliver(&transfer->request->timer);
	else
		http_transfer_free(transfer);
}

static void finish(struct http_request *request)
{
	struct http_client *client = request->client;
	struct http_transfer *transfer = request->transfer;
	const struct http_response *response = &transfer->response;

	/* The cause may be a certificate that has been replaced since. */
	if (response->failure != HTTP_ANSWERED && response->failure != HTTP_TIMED_OUT)
		client->pems_due = 0;
	if (response->failure != HTTP_ANSWERED || response->body.len <= LONGEST_PARSED_ON_LOOP) {
		deliver(&request->timer);
		return;
	}
	stop_running(request);
	transfer->parsing = true;
	transfer->job = (struct job){ .run = parse, .done = on_parsed };
	job_submit(JOB_COMPUTE, &transfer->job);
}

static void on_silence(struct timer *timer)
{
	struct http_request *request = container_of(timer, struct http_request, timer);
	struct http_transfer *transfer = request->transfer;
	msec_t deadline = request->timeout_ms +
			  msec_min(transfer->heard_at, transfer->started_at + LONGEST_DOWNLOAD);
	char waited[CLOCK_TEXT_SIZE];

	if (deadline > timer_now()) {
		timer_set(timer, deadline, on_silence);
		return;
	}
	transfer->response.failure = HTTP_TIMED_OUT;
	err_set(&transfer->err, "no answer within %s",
		clock_format_duration(request->timeout_ms, waited));
	finish(request);
}

static void on_pems_overdue(struct timer *timer)
{
	struct http_request *request = container_of(timer, struct http_request, timer);

	err_set(&begin_transfer(request)->err, "reading the TLS files does not end");
	fail_soon(request, HTTP_TLS);
}

static void drive(struct http_client *client, curl_socket_t fd, int events)
{
	CURLMsg *message;
	int count;

	curl.multi_socket_action(client->multi, fd, events, &count);
	while ((message = curl.multi_info_read(client->multi, &count))) {
		struct http_transfer *transfer;

		curl.easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, (char **)&transfer);
		http_transfer_conclude(transfer, message->data.result);
		finish(transfer->request);
	}
}

static void on_socket_ready(struct io *io, uint32_t events)
{
	drive(container_of(io, struct socket, io)->client, io->fd,
	      (events & (EPOLLIN | EPOLLHUP) ? CURL_CSELECT_IN : 0) |
		      (events & EPOLLOUT ? CURL_CSELECT_OUT : 0) |
		      (events & EPOLLERR ? CURL_CSELECT_IN | CURL_CSELECT_OUT : 0));
}

static int on_socket_change(CURL *easy UNUSED, curl_socket_t fd, int what, void *client,
			    void *assigned)
{
	struct socket *socket = assigned;

	/* Always afresh: libcurl may have closed the descriptor and been given its number again. */
	if (socket)
		loop_unwatch(&socket->io);
	if (what == CURL_POLL_REMOVE) {
		free(socket);
		return 0;
	}
	if (!socket) {
		socket = NEW(struct socket);
		socket->client = client;
		curl.multi_assign(socket->client->multi, fd, socket);
	}
	loop_watch(&socket->io, fd,
		   (what & CURL_POLL_IN ? EPOLLIN : 0) | (what & CURL_POLL_OUT ? EPOLLOUT : 0),
		   on_socket_ready);
	return 0;
}

static void on_curl_timer(struct timer *timer)
{
	drive(container_of(timer, struct http_client, curl_timer), CURL_SOCKET_TIMEOUT, 0);
}

static int on_timer_change(CURLM *multi UNUSED, long wait_ms, void *context)
{
	struct http_client *client = context;

	/* libcurl counts microseconds, and does not ask again if it is woken a little early. */
	timer_set(&client->curl_timer,
		  wait_ms < 0    ? NEVER
		  : wait_ms == 0 ? timer_now()
				 : clock_now() + wait_ms + 1,
		  on_curl_timer);
	return 0;
}

static bool start_libcurl(struct http_client *client)
{
	static bool started;

	if (client->multi)
		return true;
	started = started || curl.global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK;
	client->multi = started ? curl.multi_init() : NULL;
	if (!client->multi)
		return false;
	curl.multi_setopt(client->multi, CURLMOPT_SOCKETFUNCTION, on_socket_change);
	curl.multi_setopt(client->multi, CURLMOPT_SOCKETDATA, client);
	curl.multi_setopt(client->multi, CURLMOPT_TIMERFUNCTION, on_timer_change);
	curl.multi_setopt(client->multi, CURLMOPT_TIMERDATA, client);
	curl.multi_setopt(client->multi, CURLMOPT_MAXCONNECTS, MOST_KEPT_CONNECTIONS);
	return true;
}

static int launch(struct http_client *client, struct http_transfer *transfer)
{
	if (client->pems_error)
		return err_set(&transfer->err, "TLS: %s", client->pems_error);
	if (libcurl_load(&transfer->err) < 0)
		return -1;
	if (!start_libcurl(client))
		return err_set(&transfer->err, "cannot start libcurl");
	if (http_transfer_prepare(transfer, &client->tls, &client->pems) < 0)
		return -1;
	if (curl.multi_add_handle(client->multi, transfer->easy) != CURLM_OK)
		return err_set(&transfer->err, "libcurl refused the request");
	transfer->running = true;
	return 0;
}

static void start_waiting(struct timer *timer)
{
	struct http_client *client = container_of(timer, struct http_client, start_timer);
	struct http_request *request;

	while (!client->pems_awaited && (request = TAILQ_FIRST(&client->waiting))) {
		if (launch(client, begin_transfer(request)) < 0)
			fail_soon(request, client->pems_error ? HTTP_TLS : HTTP_BROKEN);
		else
			timer_set(&request->timer, timer_now() + request->timeout_ms, on_silence);
	}
}

static void start_soon(struct http_client *client)
{
	if (!timer_pending(&client->start_timer))
		timer_set(&client->start_timer, timer_now(), start_waiting);
}

static bool has_pems(const struct http_client *client)
{
	return client->pems.roots || client->pems.ca.len || client->pems.cert.len;
}

/* Files that cannot be read just now do not replace those that could. */
static void on_pems_read(void *context, struct http_pems *pems, const char *error)
{
	struct http_client *client = context;

	if (pems) {
		http_pems_free(&client->pems);
		client->pems = *pems;
		*pems = (struct http_pems){ 0 };
		client->pems_due = timer_now() + PEMS_LAST;
	}
	free(client->pems_error);
	client->pems_error = pems || has_pems(client) ? NULL : xstrdup(error);
	client->reading = NULL;
	client->pems_awaited = false;
	start_soon(client);
}

static void refresh_pems(struct http_client *client, bool now)
{
	if (!http_tls_has_files(&client->tls) || (!now && timer_now() < client->pems_due))
		return;
	client->pems_awaited |= now || !has_pems(client);
	if (!client->reading)
		client->reading = http_pems_read(&client->tls, on_pems_read, client);
}

void http_send(struct http_client *client, struct http_request *request)
{
	request->client = client;
	TAILQ_INSERT_TAIL(&client->waiting, request, link);
	timer_set(&request->timer, timer_now() + LONGEST_PEMS_WAIT, on_pems_overdue);
	if (strncasecmp(request->address, "https:", 6) == 0)
		refresh_pems(client, request->reread_tls);
	start_soon(client);
}

void http_cancel(struct http_request *request)
{
	struct http_transfer *transfer = request->client ? detach(request) : NULL;

	if (transfer && transfer->parsing)
		transfer->request = NULL;
	else
		http_transfer_free(transfer);
}

struct http_client *http_client_new(const struct http_tls *tls)
{
	struct http_client *client = NEW(struct http_client);

	client->tls = *tls;
	TAILQ_INIT(&client->waiting);
	return client;
}

void http_client_free(struct http_client *client)
{
	if (client->multi)
		curl.multi_cleanup(client->multi);
	timer_cancel(&client->curl_timer);
	timer_cancel(&client->start_timer);
	http_pems_abandon(client->reading);
	http_pems_free(&client->pems);
	free(client->pems_error);
	free(client);
}
