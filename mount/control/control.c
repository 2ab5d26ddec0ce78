#include "mount/control/control.h"

#include "backend/base/file.h"
#include "backend/base/limits.h"
#include "backend/base/listener.h"
#include "backend/base/well_known.h"

#include <errno.h>
#include <stdarg.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

/* A configuration at its limit, with its templates spelled out as JSON. */
#define LONGEST_REQUEST (8 * LIMIT_CONFIG_BYTES)
#define CHUNK (64 * 1024)
/* For a client to send its request, and to take its reply. */
#define CLIENT_PATIENCE (60 * SECOND)

static struct listener listener;
static uid_t owner;
static void (*handle)(struct control_request *request);
static LIST_HEAD(, control_request) waiting;

static void stop_waiting(struct control_request *request)
{
	if (request->review)
		LIST_REMOVE(request, link);
	request->review = NULL;
}

static void free_request(struct control_request *request)
{
	stop_waiting(request);
	timer_cancel(&request->deadline);
	loop_unwatch(&request->io);
	fd_close(&request->fd);
	json_decref(request->json);
	buf_free(&request->bytes);
	free(request);
}

static void on_finished(struct timer *timer)
{
	free_request(container_of(timer, struct control_request, deadline));
}

static void on_writable(struct io *io, uint32_t events UNUSED)
{
	struct control_request *request = container_of(io, struct control_request, io);
	ssize_t sent = send(request->fd, request->bytes.data + request->sent,
			    request->bytes.len - request->sent, MSG_NOSIGNAL);

	if (sent > 0)
		request->sent += (size_t)sent;
	if (request->sent < request->bytes.len && (sent >= 0 || errno == EAGAIN)) {
		loop_watch(io, request->fd, EPOLLOUT, on_writable);
		return;
	}
	/* Later, so that a handler may still look at a request that it has answered. */
	loop_unwatch(io);
	timer_set(&request->deadline, timer_now(), on_finished);
}

static void write_reply(struct job *job)
{
	struct control_request *request = container_of(job, struct control_request, job);

	buf_free(&request->bytes);
	json_write(&request->bytes, request->reply);
	buf_add_char(&request->bytes, '\n');
	json_decref(request->reply);
}

static void send_reply(struct job *job)
{
	struct control_request *request = container_of(job, struct control_request, job);

	stop_waiting(request);
	timer_set(&request->deadline, timer_now() + CLIENT_PATIENCE, on_finished);
	on_writable(&request->io, 0);
}

void control_reply(struct control_request *request, json_t *reply)
{
	request->reply = reply;
	write_reply(&request->job);
	send_reply(&request->job);
}

void control_reply_large(struct control_request *request, json_t *reply)
{
	request->reply = reply;
	request->job = (struct job){ .run = write_reply, .done = send_reply };
	job_submit(JOB_COMPUTE, &request->job);
}

void control_fail(struct control_request *request, const char *format, ...)
{
	char text[sizeof(((struct err *)NULL)->text)];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	control_reply(request, json_pack("{s:o}", "error", json_text(text)));
}

static void on_timed_out(struct timer *timer)
{
	struct control_request *request = container_of(timer, struct control_request, deadline);

	request->review(request, true);
}

void control_wait(struct control_request *request, msec_t timeout,
		  void (*review)(struct control_request *, bool))
{
	request->review = review;
	LIST_INSERT_HEAD(&waiting, request, link);
	timer_set(&request->deadline, timer_now() + timeout, on_timed_out);
}

void control_review(void)
{
	for (struct control_request *request = LIST_FIRST(&waiting), *next; request;
	     request = next) {
		next = LIST_NEXT(request, link);
		request->review(request, false);
	}
}

int control_give_away(struct control_request *request)
{
	int fd = fd_take(&request->fd);

	free_request(request);
	return fd;
}

static void parse_request(struct job *job)
{
	struct control_request *request = container_of(job, struct control_request, job);
	struct err err;

	request->json = json_parse(request->bytes.data, request->bytes.len, &err);
	buf_free(&request->bytes);
	if (!request->json)
		buf_add_str(&request->bytes, err.text);
}

static void handle_request(struct job *job)
{
	struct control_request *request = container_of(job, struct control_request, job);

	if (request->json)
		handle(request);
	else
		control_fail(request, "bad request: %s", buf_str(&request->bytes));
}

/* A large `task add` takes long enough to parse that readers would notice. */
static void dispatch(struct control_request *request)
{
	loop_unwatch(&request->io);
	timer_cancel(&request->deadline);
	if (request->bytes.len > (size_t)CHUNK) {
		request->job = (struct job){ .run = parse_request, .done = handle_request };
		job_submit(JOB_COMPUTE, &request->job);
	} else {
		parse_request(&request->job);
		handle_request(&request->job);
	}
}

static void on_readable(struct io *io, uint32_t events UNUSED)
{
	struct control_request *request = container_of(io, struct control_request, io);
	size_t chunk = request->bytes.len ? CHUNK : 1024;
	char *room = buf_reserve(&request->bytes, chunk);
	ssize_t got = recv(request->fd, room, chunk, 0);

	if (got <= 0) {
		if (got == 0 || errno != EAGAIN)
			free_request(request);
		return;
	}
	buf_commit(&request->bytes, (size_t)got);
	if (memchr(room, '\n', (size_t)got))
		dispatch(request);
	else if (request->bytes.len > LONGEST_REQUEST)
		control_fail(request, "the request is larger than the limit of %lu MiB",
			     LONGEST_REQUEST / MIB);
}

static bool is_in_user_namespace(void)
{
	AUTO_BUF struct buf map = { 0 };
	struct err err;

	return file_read("/proc/self/uid_map", 4096, &map, &err) == 0 &&
	       !strstr(buf_str(&map), "4294967295");
}

/* In a user namespace root cannot be told from strangers, whom the 0700 directory keeps out. */
static bool is_trusted(int fd)
{
	struct ucred peer;
	socklen_t len = sizeof(peer);

	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &len) < 0)
		return false;
	return peer.uid == 0 || peer.uid == owner || (peer.uid == NOBODY && is_in_user_namespace());
}

void control_serve(int fd)
{
	struct control_request *request = NEW(struct control_request);

	request->fd = fd;
	if (!is_trusted(fd)) {
		control_fail(request,
			     "permission denied: only the daemon's user and root may control it");
		return;
	}
	timer_set(&request->deadline, timer_now() + CLIENT_PATIENCE, on_finished);
	loop_watch(&request->io, fd, EPOLLIN, on_readable);
}

void control_start(int fd, uid_t trusted, void (*handler)(struct control_request *request))
{
	owner = trusted;
	handle = handler;
	if (fd >= 0)
		listener_start(&listener, fd, control_serve);
}
