/*
 * http-load URL RATE: starts RATE requests a second, each on a connection of its own, however long
 * the earlier ones take. As each ends it prints "OUTCOME WAIT_MS STARTED_MS [BODY'S FIRST LINE]".
 * OUTCOME is ok (200), refused, or failed (anything else, or no answer in 20 s).
 * On SIGTERM it awaits those under way, and prints "total ok=N refused=N failed=N longest=MS".
 */
#include "backend/base/address.h"
#include "backend/base/loop.h"

#include <err.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#define PATIENCE_MS (20 * SECOND)

enum outcome { OK, REFUSED, FAILED };

struct call {
	struct io io;
	struct timer timer;
	struct buf response;
	msec_t started_at;
};

static struct address address;
static struct buf request;
static long rate, begun, outcomes[FAILED + 1];
static msec_t first_at, longest_ms;
static volatile sig_atomic_t stopping;

static void finish(struct call *call, enum outcome outcome)
{
	static const char *const names[] = { "ok", "refused", "failed" };
	const char *body = strstr(buf_str(&call->response), "\r\n\r\n");
	msec_t wait = timer_now() - call->started_at;

	body = body ? body + 4 : "";
	printf("%s %lld %lld%s%.*s\n", names[outcome], (long long)wait,
	       (long long)(clock_wall() - wait), *body ? " " : "", (int)strcspn(body, "\r\n"),
	       body);
	outcomes[outcome]++;
	longest_ms = msec_max(longest_ms, wait);
	timer_cancel(&call->timer);
	loop_unwatch(&call->io);
	close(call->io.fd);
	buf_free(&call->response);
	free(call);
}

static void on_response(struct io *io, uint32_t events UNUSED)
{
	struct call *call = container_of(io, struct call, io);
	ssize_t got = read(io->fd, buf_reserve(&call->response, 4096), 4096);

	if (got > 0)
		buf_commit(&call->response, (size_t)got);
	else
		finish(call,
		       !got && str_after(buf_str(&call->response), "HTTP/1.1 200 ") ? OK : FAILED);
}

static void on_connected(struct io *io, uint32_t events UNUSED)
{
	if (send(io->fd, request.data, request.len, MSG_NOSIGNAL) < 0)
		finish(container_of(io, struct call, io), errno == ECONNREFUSED ? REFUSED : FAILED);
	else
		loop_watch(io, io->fd, EPOLLIN, on_response);
}

static void give_up(struct timer *timer)
{
	finish(container_of(timer, struct call, timer), FAILED);
}

static void begin(struct timer *timer)
{
	struct call *call;

	if (stopping)
		return;
	call = NEW(struct call);
	call->started_at = timer_now();
	call->io.fd = socket(address.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK, 0);
	if (call->io.fd < 0)
		err(1, "socket");
	timer_set(timer, first_at + ++begun * SECOND / rate, begin);
	if (connect(call->io.fd, &address.any, address.len) < 0 && errno != EINPROGRESS) {
		finish(call, errno == ECONNREFUSED ? REFUSED : FAILED);
		return;
	}
	loop_watch(&call->io, call->io.fd, EPOLLOUT, on_connected);
	timer_set(&call->timer, timer_now() + PATIENCE_MS, give_up);
}

static void on_signal(int signal UNUSED)
{
	stopping = true;
}

int main(int argc, char **argv)
{
	static struct timer pace;
	struct rlimit files;
	struct err error;

	if (argc != 3 || (rate = strtol(argv[2], NULL, 10)) < 1)
		errx(2, "usage: http-load URL RATE");
	if (address_parse_url(&address, argv[1], &request, &error) < 0 || loop_init(&error) < 0)
		errx(2, "%s", error.text);
	getrlimit(RLIMIT_NOFILE, &files);
	files.rlim_cur = files.rlim_max;
	setrlimit(RLIMIT_NOFILE, &files);
	setvbuf(stdout, NULL, _IOLBF, 0);
	signal(SIGTERM, on_signal);
	first_at = timer_now();
	begin(&pace);
	while (timer_next() != NEVER)
		loop_turn();
	printf("total ok=%ld refused=%ld failed=%ld longest=%lld\n", outcomes[OK],
	       outcomes[REFUSED], outcomes[FAILED], (long long)longest_ms);
	return 0;
}
