/* Just enough HTTP for a scraper: one request per connection, and no client can hold anything up.
 */
#include "mount/report/metrics.h"

#include "backend/base/file.h"
#include "backend/base/job.h"
#include "backend/base/listener.h"
#include "backend/base/loop.h"
#include "mount/ipc/ask.h"
#include "mount/ipc/file_list.h"
#include "mount/tasks/history.h"
#include "mount/tasks/walk.h"

#include <errno.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/socket.h>
#include <unistd.h>

#define MOST_CLIENTS 16
#define LONGEST_REQUEST 8192
#define CLIENT_TIMEOUT (30 * SECOND)
/* A page is reused for this many times what it cost the loop, which bounds a flood's share. */
#define REUSE_FACTOR 20

struct response {
	struct buf bytes;
	size_t head_len;
	unsigned references;
};

struct client {
	struct io io;
	struct timer deadline;
	struct buf request;
	struct response *response;
	size_t sent, len;
	TAILQ_ENTRY(client) link;
};

struct making {
	struct job job;
	struct tasks_walk walk;
	struct metrics_page *samples;
	struct response *page;
	msec_t started_at, reuse_until;
};

static struct {
	char *address;
	struct listener listener;
	TAILQ_HEAD(, client) clients;
	size_t client_count;
	struct response *page;
	struct timer page_expiry;
	bool is_making;
} server = { .clients = TAILQ_HEAD_INITIALIZER(server.clients) };

static struct response *response_new(const char *status, const char *body)
{
	struct response *response = NEW(struct response);

	buf_printf(&response->bytes,
		   "HTTP/1.1 %s\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n"
		   "Content-Length: %zu\r\nAllow: GET, HEAD\r\nConnection: close\r\n\r\n",
		   status, strlen(body));
	response->head_len = response->bytes.len;
	buf_add_str(&response->bytes, body);
	response->references = 1;
	return response;
}

static void response_release(struct response *response)
{
	if (!response || --response->references)
		return;
	buf_free(&response->bytes);
	free(response);
}

static void forget_page(struct timer *timer)
{
	timer_cancel(timer);
	response_release(server.page);
	server.page = NULL;
}

static void close_client(struct client *client)
{
	loop_unwatch(&client->io);
	close(client->io.fd);
	timer_cancel(&client->deadline);
	TAILQ_REMOVE(&server.clients, client, link);
	server.client_count--;
	buf_free(&client->request);
	response_release(client->response);
	free(client);
}

static void on_writable(struct io *io, uint32_t events UNUSED)
{
	struct client *client = container_of(io, struct client, io);
	ssize_t sent = send(io->fd, client->response->bytes.data + client->sent,
			    client->len - client->sent, MSG_NOSIGNAL);

	if (sent > 0)
		client->sent += (size_t)sent;
	if (client->sent == client->len || (sent < 0 && errno != EAGAIN))
		close_client(client);
}

/* Takes a reference to `response`. */
static void start_sending(struct client *client, struct response *response)
{
	bool head_only = str_after(buf_str(&client->request), "HEAD ");

	response->references++;
	client->response = response;
	client->len = head_only ? response->head_len : response->bytes.len;
	loop_watch(&client->io, client->io.fd, EPOLLOUT, on_writable);
}

static void write_page(struct job *job)
{
	struct making *making = container_of(job, struct making, job);
	AUTO_BUF struct buf text = { 0 };

	metrics_write(&text, making->samples);
	making->page = response_new("200 OK", buf_str(&text));
}

static void on_page_written(struct job *job)
{
	struct making *making = container_of(job, struct making, job);
	struct client *client;

	server.page = making->page;
	server.is_making = false;
	timer_set(&server.page_expiry, making->reuse_until, forget_page);
	TAILQ_FOREACH(client, &server.clients, link)
		if (!client->io.ready)
			start_sending(client, server.page);
}

static void sample_task(struct tasks_walk *walk, const struct task_entry *entry)
{
	AUTO_FREE struct task_secret *secrets = NULL;
	size_t count = task_secrets(entry->task, &secrets);

	metrics_add_task(container_of(walk, struct making, walk)->samples,
			 &(struct metrics_task){ entry->name, task_spec(entry->task)->labels,
						 task_state(entry->task), task_ready(entry->task),
						 task_environment_behind(entry->task),
						 task_generation(entry->task), secrets, count,
						 task_change(entry->task) });
}

static void on_sampled(struct tasks_walk *walk)
{
	struct making *making = container_of(walk, struct making, walk);

	making->reuse_until =
		making->started_at + (clock_now() - making->started_at) * REUSE_FACTOR;
	job_submit(JOB_COMPUTE, &making->job);
}

/* A client waits for the page unwatched. Only the samples are taken on the loop. */
static void send_page(struct client *client)
{
	static struct making making = { .job = { .run = write_page, .done = on_page_written },
					.walk = { .each = sample_task, .done = on_sampled } };

	if (server.page) {
		start_sending(client, server.page);
		return;
	}
	loop_unwatch(&client->io);
	if (server.is_making)
		return;
	server.is_making = true;
	making.started_at = clock_now();
	making.samples =
		metrics_take(history_get()->restarts, engine_servers_status(tasks_engine()));
	walk_start(&making.walk);
}

static void refuse(struct client *client, const char *status, const char *advice)
{
	struct response *response = response_new(status, advice);

	start_sending(client, response);
	response_release(response);
}

static void respond(struct client *client)
{
	const char *request = buf_str(&client->request), *target = str_after(request, "GET ");

	if (!target && !(target = str_after(request, "HEAD ")))
		refuse(client, "405 Method Not Allowed", "Use GET.\n");
	else if (str_after(target, "/metrics ") || str_after(target, "/metrics?"))
		send_page(client);
	else
		refuse(client, "404 Not Found", "The metrics are at /metrics.\n");
}

static void on_readable(struct io *io, uint32_t events UNUSED)
{
	struct client *client = container_of(io, struct client, io);
	size_t room = LONGEST_REQUEST - client->request.len;
	ssize_t got = recv(io->fd, buf_reserve(&client->request, room), room, 0);
	const char *request = buf_str(&client->request);

	if (got <= 0) {
		if (got == 0 || errno != EAGAIN)
			close_client(client);
		return;
	}
	buf_commit(&client->request, (size_t)got);
	if (strstr(request, "\n\r\n") || strstr(request, "\n\n"))
		respond(client);
	else if (client->request.len == LONGEST_REQUEST)
		refuse(client, "431 Request Header Fields Too Large", "");
}

static void on_deadline(struct timer *timer)
{
	close_client(container_of(timer, struct client, deadline));
}

static void on_connection(int fd)
{
	struct client *client;

	/* The oldest gives way, so idle connections can't shut a scraper out. */
	if (server.client_count == MOST_CLIENTS)
		close_client(TAILQ_FIRST(&server.clients));
	client = NEW(struct client);
	TAILQ_INSERT_TAIL(&server.clients, client, link);
	server.client_count++;
	loop_watch(&client->io, fd, EPOLLIN, on_readable);
	timer_set(&client->deadline, timer_now() + CLIENT_TIMEOUT, on_deadline);
}

int metrics_configure(const char *address_or_null, struct err *err)
{
	const struct question question = { KEEPER_LISTEN, USE_METRICS, .text = address_or_null };
	AUTO_CLOSE int former = -1;
	int fd = -1;

	if (streq(address_or_null, server.address))
		return 0;
	if (address_or_null && (fd = ask_for_fd(&question, err)) < 0)
		return -1;
	while (!TAILQ_EMPTY(&server.clients))
		close_client(TAILQ_FIRST(&server.clients));
	forget_page(&server.page_expiry);
	former = listener_stop(&server.listener);
	free(server.address);
	server.address = xstrdup(address_or_null);
	if (fd >= 0)
		listener_start(&server.listener, fd, on_connection);
	return 0;
}
