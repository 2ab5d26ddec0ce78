/* Just enough HTTP for a scraper: one request per connection, and no client can hold anything up.
 */
#include "mount/report/metrics.h"

#include "backend/base/file.h"
#include "backend/base/job.h"
#include "backend/base/loop.h"
#include "mount/tasks/status.h"

#include <errno.h>
#include <netdb.h>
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
	struct metrics_snapshot *snapshot;
	struct response *page;
	msec_t started_at, reuse_until;
};

static struct {
	char *address;
	struct io io;
	int fd;
	struct timer resume;
	TAILQ_HEAD(, client) clients;
	size_t client_count;
	struct response *page;
	struct timer page_expiry;
	bool is_making;
} server = { .fd = -1, .clients = TAILQ_HEAD_INITIALIZER(server.clients) };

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

	metrics_write(&text, making->snapshot);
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

static void on_status(void *context, json_t *status)
{
	struct making *making = context;

	making->snapshot = metrics_take(status);
	making->reuse_until =
		making->started_at + (clock_now() - making->started_at) * REUSE_FACTOR;
	job_submit(JOB_COMPUTE, &making->job);
}

/* A client waits for the page unwatched. Only the snapshot is taken on the loop. */
static void send_page(struct client *client)
{
	static struct making making = { .job = { .run = write_page, .done = on_page_written } };

	if (server.page) {
		start_sending(client, server.page);
		return;
	}
	loop_unwatch(&client->io);
	if (server.is_making)
		return;
	server.is_making = true;
	making.started_at = clock_now();
	status_gather(on_status, &making);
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

static void resume_accepting(struct timer *timer);

static void on_connection(struct io *io, uint32_t events UNUSED)
{
	int fd = accept4(io->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
	struct client *client;

	if (fd < 0) {
		/* Out of descriptors, the listener stays readable: don't spin on it. */
		if (errno != EAGAIN && errno != ECONNABORTED) {
			loop_unwatch(io);
			timer_set(&server.resume, timer_now() + SECOND, resume_accepting);
		}
		return;
	}
	/* The oldest gives way, so idle connections can't shut a scraper out. */
	if (server.client_count == MOST_CLIENTS)
		close_client(TAILQ_FIRST(&server.clients));
	client = NEW(struct client);
	TAILQ_INSERT_TAIL(&server.clients, client, link);
	server.client_count++;
	loop_watch(&client->io, fd, EPOLLIN, on_readable);
	timer_set(&client->deadline, timer_now() + CLIENT_TIMEOUT, on_deadline);
}

static void resume_accepting(struct timer *timer UNUSED)
{
	loop_watch(&server.io, server.fd, EPOLLIN, on_connection);
}

/* Numeric but for "localhost", since the loop must not wait for DNS. */
static struct addrinfo *parse_address(const char *address)
{
	static const struct addrinfo hints = {
		.ai_flags = AI_PASSIVE | AI_NUMERICHOST | AI_NUMERICSERV,
		.ai_socktype = SOCK_STREAM,
	};
	AUTO_FREE char *copy = xstrdup(address);
	char *colon = strrchr(copy, ':');
	long port = colon ? strtol(colon + 1, NULL, 10) : 0;
	struct addrinfo *found = NULL;
	const char *host = copy;

	if (port < 1 || port > UINT16_MAX)
		return NULL;
	*colon = '\0';
	if (copy[0] == '[' && colon[-1] == ']') {
		colon[-1] = '\0';
		host++;
	}
	if (!*host || streq(host, "localhost"))
		host = *host ? "127.0.0.1" : "0.0.0.0";
	return getaddrinfo(host, colon + 1, &hints, &found) == 0 ? found : NULL;
}

static int listen_on(const char *address, struct err *err)
{
	struct addrinfo *found = parse_address(address);
	AUTO_CLOSE int fd = -1;
	int on = 1;

	if (!found)
		return err_code(err, EINVAL,
				"metrics_address \"%s\" is not an IP address and a port, such as "
				"127.0.0.1:9463",
				address);
	fd = socket(found->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) < 0 ||
	    bind(fd, found->ai_addr, found->ai_addrlen) < 0 || listen(fd, 64) < 0) {
		err_sys(err, "metrics_address: cannot listen on %s", address);
		fd_close(&fd);
	}
	freeaddrinfo(found);
	return fd_take(&fd);
}

int metrics_configure(const char *address_or_null, struct err *err)
{
	int fd = -1;

	if (streq(address_or_null, server.address))
		return 0;
	if (address_or_null && (fd = listen_on(address_or_null, err)) < 0)
		return -1;
	while (!TAILQ_EMPTY(&server.clients))
		close_client(TAILQ_FIRST(&server.clients));
	forget_page(&server.page_expiry);
	timer_cancel(&server.resume);
	loop_unwatch(&server.io);
	fd_close(&server.fd);
	free(server.address);
	server.address = xstrdup(address_or_null);
	server.fd = fd;
	if (fd >= 0)
		resume_accepting(&server.resume);
	return 0;
}
