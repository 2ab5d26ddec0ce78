#include "mount/notify/probe.h"

#include "backend/base/file.h"
#include "mount/notify/listeners.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>

/* Between tries it waits a twentieth of the time that has passed, within these. */
#define SHORTEST_PAUSE_MS 10
#define LONGEST_PAUSE_MS SECOND
/* For one try. It doubles whenever it runs out, so that a slow answer is heard in the end. */
#define FIRST_PATIENCE_MS (2 * SECOND)
#define LONGEST_PATIENCE_MS MINUTE
/* For the rest of a response, so that the server does not find its client gone. */
#define LINGER_MS 100
#define LONGEST_RESPONSE ((size_t)64 * 1024)
#define NOT_ACCEPTED "it has not accepted the connection"

static void try(struct timer *timer);

static void end_try(struct probe *probe)
{
	timer_cancel(&probe->timer);
	loop_unwatch(&probe->io);
	if (probe->io.fd >= 0)
		listeners_admit(-1, NULL);
	fd_close(&probe->io.fd);
	buf_free(&probe->response);
	probe->sent = 0;
	probe->answered = false;
}

static msec_t after_pause(const struct probe *probe)
{
	msec_t pause = (timer_now() - probe->started_at) / 20;

	return timer_now() + msec_min(msec_max(pause, SHORTEST_PAUSE_MS), LONGEST_PAUSE_MS);
}

static void fail(struct probe *probe, const char *why)
{
	snprintf(probe->why, sizeof(probe->why), "%s", why);
	end_try(probe);
	timer_set(&probe->timer, after_pause(probe), try);
}

/* What poll() says of the socket that the notifier holds for the address. */
static int held_events(const struct probe *probe)
{
	struct pollfd held = { .fd = listeners_find(&probe->address), .events = POLLIN };

	poll(&held, 1, 0);
	return held.revents;
}

/* The kernel would give the connection to the old process, or may have done. */
static bool fail_if_shut(struct probe *probe)
{
	bool shut = held_events(probe) & POLLHUP;

	if (shut)
		fail(probe, "it has shut down its socket");
	return shut;
}

static void succeed(struct probe *probe)
{
	if (fail_if_shut(probe))
		return;
	probe_cancel(probe);
	probe->ready = true;
	probe->why[0] = '\0';
	probe->changed();
}

static void judge_response(struct timer *timer)
{
	struct probe *probe = container_of(timer, struct probe, timer);
	char why[32];

	snprintf(why, sizeof(why), "HTTP status %d", probe->status);
	if (!probe->answered)
		fail(probe,
		     probe->response.len ? "the answer is not HTTP" : "closed without an answer");
	else if (probe->status >= 400) /* as Nomad's checks judge */
		fail(probe, why);
	else
		succeed(probe);
}

/* Of the first response that is not an interim one; or 0. */
static int final_status(const struct buf *response)
{
	for (const char *at = buf_str(response); str_after(at, "HTTP/1."); at += 4) {
		const char *code = strchr(at, ' ');

		if (!code || strspn(++code, "0123456789") != 3 || !code[3])
			break;
		if (*code >= '2')
			return (int)strtol(code, NULL, 10);
		if (!(at = strstr(code, "\r\n\r\n")))
			break;
	}
	return 0;
}

static void on_response(struct io *io, uint32_t events UNUSED)
{
	struct probe *probe = container_of(io, struct probe, io);
	size_t room = LONGEST_RESPONSE - probe->response.len;
	ssize_t got = recv(io->fd, buf_reserve(&probe->response, room), room, 0);

	if (got < 0 && errno == EAGAIN)
		return;
	buf_commit(&probe->response, got > 0 ? (size_t)got : 0);
	if (!probe->answered && final_status(&probe->response)) {
		probe->answered = true;
		probe->status = final_status(&probe->response);
		timer_set(&probe->timer, timer_now() + LINGER_MS, judge_response);
	}
	if (got <= 0 || probe->response.len == LONGEST_RESPONSE)
		judge_response(&probe->timer);
}

/*
 * A held socket connects whether or not anybody accepts. The process has accepted if it has sent or
 * closed, or if the connection has reached the queue, as its acknowledged FIN shows, and left it.
 */
static void await_accept(struct timer *timer)
{
	struct probe *probe = container_of(timer, struct probe, timer);
	struct tcp_info info = { .tcpi_state = TCP_FIN_WAIT1 };
	socklen_t len = sizeof(info);
	char byte;

	getsockopt(probe->io.fd, IPPROTO_TCP, TCP_INFO, &info, &len);
	if (recv(probe->io.fd, &byte, 1, 0) >= 0 ||
	    (info.tcpi_state != TCP_FIN_WAIT1 && !(held_events(probe) & POLLIN)))
		succeed(probe);
	else if (info.tcpi_state == TCP_CLOSE)
		fail(probe, NOT_ACCEPTED);
	else
		timer_set(timer, after_pause(probe), await_accept);
}

/* A socket that is given its target's port as its own connects to itself. */
static bool is_own_peer(const struct probe *probe)
{
	struct address own = { .len = sizeof(own.v6) };

	return getsockname(probe->io.fd, &own.any, &own.len) == 0 &&
	       address_covers(&own, &probe->address);
}

static void send_request(struct probe *probe)
{
	ssize_t sent = send(probe->io.fd, probe->request.data + probe->sent,
			    probe->request.len - probe->sent, MSG_NOSIGNAL);

	if (sent < 0 && errno != EAGAIN)
		fail(probe, strerror(errno));
	else if (sent > 0 && (probe->sent += (size_t)sent) == probe->request.len)
		loop_watch(&probe->io, probe->io.fd, EPOLLIN, on_response);
}

static void on_connected(struct io *io, uint32_t events UNUSED)
{
	struct probe *probe = container_of(io, struct probe, io);
	socklen_t len = sizeof(int);
	int cause = 0;

	getsockopt(io->fd, SOL_SOCKET, SO_ERROR, &cause, &len);
	if (cause || is_own_peer(probe)) {
		fail(probe, strerror(cause ? cause : ECONNREFUSED));
	} else if (probe->request.len) {
		send_request(probe);
	} else if (listeners_find(&probe->address) < 0) {
		succeed(probe);
	} else {
		snprintf(probe->why, sizeof(probe->why), NOT_ACCEPTED);
		loop_unwatch(io);
		shutdown(io->fd, SHUT_WR);
		await_accept(&probe->timer);
	}
}

static void lose_patience(struct timer *timer)
{
	struct probe *probe = container_of(timer, struct probe, timer);

	probe->patience_ms = msec_min(2 * probe->patience_ms, LONGEST_PATIENCE_MS);
	fail(probe, "no answer");
}

static void try(struct timer *timer)
{
	struct probe *probe = container_of(timer, struct probe, timer);
	const struct address *address = &probe->address;
	int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

	probe->io.fd = fd;
	if (fail_if_shut(probe))
		return;
	if (fd < 0 || listeners_admit(fd, address) < 0 ||
	    (connect(fd, &address->any, address->len) < 0 && errno != EINPROGRESS)) {
		fail(probe, strerror(errno));
		return;
	}
	loop_watch(&probe->io, fd, EPOLLOUT, on_connected);
	timer_set(timer, timer_now() + probe->patience_ms, lose_patience);
}

int probe_start(struct probe *probe, const json_t *ready, void (*changed)(void), struct err *err)
{
	const char *url = json_get_str(ready, "http"), *tcp = json_get_str(ready, "tcp");

	probe_cancel(probe);
	*probe = (struct probe){ .why = "no answer",
				 .changed = changed,
				 .io.fd = -1,
				 .started_at = timer_now(),
				 .patience_ms = FIRST_PATIENCE_MS };
	if (url ? address_parse_url(&probe->address, url, &probe->request, err) < 0
		: address_parse(&probe->address, tcp ? tcp : "", err) < 0)
		return err_wrap(err, "ready");
	timer_set(&probe->timer, timer_now(), try);
	return 0;
}

void probe_cancel(struct probe *probe)
{
	if (probe->changed)
		end_try(probe);
	buf_free(&probe->request);
}
