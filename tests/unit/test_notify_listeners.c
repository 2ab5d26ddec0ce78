/* The held sockets and the probes, on the kernel's loopback. The test plays both processes. */
#include "backend/base/file.h"
#include "mount/notify/listeners.h"
#include "mount/notify/probe.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

/* Enough that a choice by hash would show. */
#define CLIENTS 20
#define PATIENCE_MS (20 * SECOND)
#define OK_RESPONSE "HTTP/1.1 200 OK\r\n\r\n"

#define TURN_UNTIL(condition)                                                                      \
	for (msec_t end = clock_now() + PATIENCE_MS; !(condition); turn())                         \
	assert_true(clock_now() < end)

static struct probe probe;
static struct address target;
static char target_text[64], listen_text[64];
static struct err err;
static int calls;

static void count_call(void)
{
	calls++;
}

static void wake(struct timer *timer UNUSED)
{
}

static void turn(void)
{
	static struct timer tick;

	timer_set(&tick, clock_now() + 5, wake);
	loop_turn();
}

static void turn_for(msec_t duration)
{
	msec_t until = clock_now() + duration;

	TURN_UNTIL(clock_now() >= until);
}

/* Picks a free port. Skips the test on a host without that loopback address. */
static void aim(const char *listen_host, const char *target_host)
{
	AUTO_FREE char *any_port = xasprintf("%s:1", target_host);
	AUTO_CLOSE int fd = -1;

	assert_int_equal(address_parse(&target, any_port, &err), 0);
	target.v4.sin_port = 0;
	fd = socket(target.any.sa_family, SOCK_STREAM, 0);
	if (bind(fd, &target.any, target.len) < 0) {
		free(any_port);
		skip();
	}
	assert_int_equal(getsockname(fd, &target.any, &target.len), 0);
	snprintf(target_text, sizeof(target_text), "%s:%u", target_host, address_port(&target));
	snprintf(listen_text, sizeof(listen_text), "%s:%u", listen_host, address_port(&target));
}

static int try_to_hold(bool overlap)
{
	AUTO_JSON json_t *addresses = json_pack("[s]", listen_text);

	return listeners_hold(addresses, overlap, &err);
}

static int hold(bool overlap)
{
	assert_int_equal(try_to_hold(overlap), 0);
	return listeners_find(&target);
}

static int overlap(void)
{
	assert_int_equal(listeners_overlap(&err), 0);
	return listeners_find(&target);
}

static void start_probe(const char *kind)
{
	AUTO_JSON json_t *ready =
		json_pack("{ss+}", kind, streq(kind, "http") ? "http://" : "", target_text);

	calls = 0;
	assert_int_equal(probe_start(&probe, ready, count_call, &err), 0);
}

static bool has_client(int listener, int wait_ms)
{
	return poll(&(struct pollfd){ .fd = listener, .events = POLLIN }, 1, wait_ms) > 0;
}

static void send_clients(void)
{
	for (int i = 0; i < CLIENTS; i++) {
		AUTO_CLOSE int fd = socket(target.any.sa_family, SOCK_STREAM, 0);

		assert_int_equal(connect(fd, &target.any, target.len), 0);
	}
}

static void accept_clients(int listener)
{
	for (int i = 0; i < CLIENTS; i++) {
		assert_true(has_client(listener, PATIENCE_MS));
		close(accept(listener, NULL, NULL));
	}
	assert_false(has_client(listener, 0));
}

static int take_request(int listener)
{
	char request[512];
	int fd;

	TURN_UNTIL(has_client(listener, 0));
	fd = accept(listener, NULL, NULL);
	TURN_UNTIL(recv(fd, request, sizeof(request), MSG_DONTWAIT) > 0);
	return fd;
}

static void answer(int listener, const char *response)
{
	AUTO_CLOSE int fd = take_request(listener);

	assert_int_equal(file_write_all(fd, response, strlen(response)), 0);
}

static int own_listener(void)
{
	int fd = socket(target.any.sa_family, SOCK_STREAM, 0);

	assert_int_equal(setsockopt(fd, SOL_SOCKET, SO_REUSEPORT, &(int){ 1 }, sizeof(int)), 0);
	assert_int_equal(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)), 0);
	assert_int_equal(bind(fd, &target.any, target.len), 0);
	assert_int_equal(listen(fd, CLIENTS), 0);
	return fd;
}

/* A process that fails, and then two that take over. */
static void overlaps(const char *listen_host, const char *target_host)
{
	int old;

	aim(listen_host, target_host);
	old = hold(true);
	for (int round = 0; round < 3; round++) {
		int new = overlap();

		start_probe("http");
		TURN_UNTIL(has_client(new, 0));
		send_clients();
		accept_clients(old);
		answer(new, round ? OK_RESPONSE : "HTTP/1.1 503 No\r\n\r\n");
		TURN_UNTIL(round ? probe.ready : probe.status == 503);
		probe_cancel(&probe);
		if (round) {
			assert_int_equal(listeners_switch(count_call, &err), 0);
			send_clients();
			accept_clients(old = new);
		}
		listeners_settle();
		send_clients();
		accept_clients(old);
	}
}

static void only_the_probe_reaches_a_new_process_on_ipv4(void **state UNUSED)
{
	overlaps("127.0.0.1", "127.0.0.1");
	overlaps("0.0.0.0", "127.0.0.2");
	overlaps("", "127.0.0.1");
}

static void only_the_probe_reaches_a_new_process_on_ipv6(void **state UNUSED)
{
	overlaps("[::1]", "[::1]");
	overlaps("[::]", "[::1]");
	overlaps("", "[::1]");
}

static void a_client_with_the_probes_port_is_not_taken_for_it(void **state UNUSED)
{
	AUTO_CLOSE int fd = socket(AF_INET, SOCK_STREAM, 0);
	struct address source = { .len = sizeof(source.v4) };
	int old, new;

	aim("127.0.0.1", "127.0.0.1");
	old = hold(true);
	new = overlap();
	start_probe("tcp");
	TURN_UNTIL(has_client(new, 0));
	assert_int_equal(getsockname(probe.io.fd, &source.any, &source.len), 0);
	source.v4.sin_addr.s_addr = htonl(INADDR_LOOPBACK + 1);
	assert_int_equal(bind(fd, &source.any, source.len), 0);
	assert_int_equal(connect(fd, &target.any, target.len), 0);
	assert_true(has_client(old, PATIENCE_MS));
}

static void the_old_process_is_needed_until_its_queue_is_empty(void **state UNUSED)
{
	int old;

	aim("127.0.0.1", "127.0.0.1");
	old = hold(true);
	overlap();
	send_clients();
	calls = 0;
	assert_int_equal(listeners_switch(count_call, &err), 0);
	turn_for(2 * SECOND);
	assert_false(listeners_drained());
	accept_clients(old);
	TURN_UNTIL(listeners_drained());
	assert_int_equal(calls, 1);
}

/* TCP_DEFER_ACCEPT keeps the handshake open until the client sends. */
static void a_handshake_that_ends_after_the_switch_is_awaited(void **state UNUSED)
{
	AUTO_CLOSE int fd = socket(AF_INET, SOCK_STREAM, 0);
	int old;

	aim("127.0.0.1", "127.0.0.1");
	old = hold(true);
	setsockopt(old, IPPROTO_TCP, TCP_DEFER_ACCEPT, &(int){ 30 }, sizeof(int));
	overlap();
	assert_int_equal(connect(fd, &target.any, target.len), 0);
	assert_int_equal(listeners_switch(count_call, &err), 0);
	turn();
	assert_false(has_client(old, 0) || listeners_drained());
	assert_int_equal(write(fd, "x", 1), 1);
	assert_true(has_client(old, PATIENCE_MS));
}

static void the_old_process_cannot_answer_for_one_that_shut_its_socket(void **state UNUSED)
{
	AUTO_CLOSE int request = -1;
	int old, new;

	aim("127.0.0.1", "127.0.0.1");
	old = hold(true);
	new = overlap();
	start_probe("http");
	request = take_request(new);
	shutdown(new, SHUT_RDWR);
	assert_int_equal(file_write_all(request, OK_RESPONSE, strlen(OK_RESPONSE)), 0);
	TURN_UNTIL(strstr(probe.why, "shut down"));
	turn_for(200);
	assert_false(probe.ready || has_client(old, 0));
	assert_non_null(strstr(probe.why, "shut down"));
}

static void a_socket_is_kept_with_its_queue_and_mended(void **state UNUSED)
{
	aim("127.0.0.1", "127.0.0.1");
	shutdown(hold(false), SHUT_RDWR);
	hold(false);
	send_clients();
	snprintf(listen_text, sizeof(listen_text), "localhost:%u", address_port(&target));
	accept_clients(hold(true));
}

static void a_port_in_use_is_named_even_if_its_holder_would_share(void **state UNUSED)
{
	AUTO_CLOSE int other = -1;

	aim("127.0.0.1", "127.0.0.1");
	other = own_listener();
	assert_int_equal(try_to_hold(true), -1);
	assert_int_equal(err.code, EADDRINUSE);
	assert_non_null(strstr(err.text, listen_text));
}

static bool is_passed_well(int keep)
{
	struct address own = { .len = sizeof(own.v6) };

	keep = dup2(keep, 3);
	return listeners_pass(&keep) == 0 && keep > 3 && write(keep, "x", 1) == 1 &&
	       getsockname(3, &own.any, &own.len) == 0 && address_covers(&own, &target) &&
	       fcntl(3, F_GETFD) == 0 && !(fcntl(3, F_GETFL) & O_NONBLOCK);
}

static void a_socket_is_passed_as_descriptor_3_and_blocks(void **state UNUSED)
{
	AUTO_CLOSE int keep = open("/dev/null", O_WRONLY);
	int status;

	aim("127.0.0.1", "127.0.0.1");
	fcntl(hold(false), F_SETFL, O_NONBLOCK);
	if (fork() == 0)
		_exit(!is_passed_well(keep));
	assert_true(wait(&status) > 0 && status == 0);
}

static void tcp_to_a_held_socket_counts_once_it_is_accepted(void **state UNUSED)
{
	aim("127.0.0.1", "127.0.0.1");
	for (int defer = 0; defer <= 30; defer += 30) {
		int held = hold(false);
		AUTO_CLOSE int accepted = -1;

		setsockopt(held, IPPROTO_TCP, TCP_DEFER_ACCEPT, &defer, sizeof(defer));
		start_probe("tcp");
		TURN_UNTIL(has_client(held, 0));
		turn_for(300);
		assert_false(probe.ready);
		accepted = accept(held, NULL, NULL);
		TURN_UNTIL(probe.ready);
		assert_int_equal(calls, 1);
	}
}

static void tcp_to_the_processs_own_socket_is_tried_until_it_connects(void **state UNUSED)
{
	AUTO_CLOSE int own = -1;

	aim("127.0.0.1", "127.0.0.1");
	start_probe("tcp");
	TURN_UNTIL(streq(probe.why, strerror(ECONNREFUSED)));
	own = own_listener();
	TURN_UNTIL(probe.ready);
}

static void http_is_judged_by_its_final_status_and_never_quoted(void **state UNUSED)
{
	static const char *const cases[][2] = {
		{ "HTTP/1.0 204 hunter2\r\n\r\n", "" },
		{ "HTTP/1.1 302 hunter2\r\n\r\n", "" },
		{ "HTTP/1.1 103 hunter2\r\n\r\nHTTP/1.1 200\r\n\r\n", "" },
		{ "HTTP/1.1 100 hunter2\r\n\r\nHTTP/1.1 500 x\r\n\r\n", "HTTP status 500" },
		{ "HTTP/1.1 400 hunter2\r\n\r\n" OK_RESPONSE, "HTTP status 400" },
		{ "HTTP/1.1 2000 hunter2\r\n\r\n", "the answer is not HTTP" },
		{ "HTTP/1.1 200", "the answer is not HTTP" },
		{ "hunter2 200 OK\r\n\r\n", "the answer is not HTTP" },
		{ "", "closed without an answer" },
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		aim("127.0.0.1", "127.0.0.1");
		start_probe("http");
		answer(hold(false), cases[i][0]);
		TURN_UNTIL(!streq(probe.why, "no answer"));
		assert_string_equal(probe.why, cases[i][1]);
		assert_int_equal(probe.ready, !*cases[i][1]);
	}
}

static void http_outlasts_silence_babble_and_a_body_without_end(void **state UNUSED)
{
	AUTO_CLOSE int silent = -1, babbling = -1, endless = -1;
	static const char noise[4096];
	int held;

	aim("127.0.0.1", "127.0.0.1");
	held = hold(false);
	start_probe("http");
	silent = take_request(held);
	babbling = take_request(held);
	TURN_UNTIL(send(babbling, noise, sizeof(noise), MSG_DONTWAIT | MSG_NOSIGNAL) < 0);
	assert_string_equal(probe.why, "the answer is not HTTP");
	endless = take_request(held);
	assert_int_equal(file_write_all(endless, OK_RESPONSE, strlen(OK_RESPONSE)), 0);
	TURN_UNTIL(probe.ready);
}

static int let_go(void **state UNUSED)
{
	probe_cancel(&probe);
	return listeners_hold(NULL, false, &err);
}

#define TEST(name) cmocka_unit_test_teardown(name, let_go)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(only_the_probe_reaches_a_new_process_on_ipv4),
		TEST(only_the_probe_reaches_a_new_process_on_ipv6),
		TEST(a_client_with_the_probes_port_is_not_taken_for_it),
		TEST(the_old_process_is_needed_until_its_queue_is_empty),
		TEST(a_handshake_that_ends_after_the_switch_is_awaited),
		TEST(the_old_process_cannot_answer_for_one_that_shut_its_socket),
		TEST(a_socket_is_kept_with_its_queue_and_mended),
		TEST(a_port_in_use_is_named_even_if_its_holder_would_share),
		TEST(a_socket_is_passed_as_descriptor_3_and_blocks),
		TEST(tcp_to_a_held_socket_counts_once_it_is_accepted),
		TEST(tcp_to_the_processs_own_socket_is_tried_until_it_connects),
		TEST(http_is_judged_by_its_final_status_and_never_quoted),
		TEST(http_outlasts_silence_babble_and_a_body_without_end),
	};

	return loop_init(&err) < 0 ? 1 : cmocka_run_group_tests(tests, NULL, NULL);
}
