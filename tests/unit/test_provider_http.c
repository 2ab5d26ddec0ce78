/* The HTTP client, against a server on a thread that gives one answer. */
#include "backend/base/file.h"
#include "backend/base/loop.h"
#include "backend/http/transfer.h"
#include "tests/unit/state_dir.h"

#include <pthread.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

static struct buf answer;
static int listener;
static pthread_t server;
static struct http_client *client;
static struct http_request request;
static struct {
	bool done, was_parsed;
	enum http_failure failure;
	size_t elements;
} seen;

static void *serve(void *unused UNUSED)
{
	AUTO_CLOSE int fd = accept(listener, NULL, NULL);
	char head[1024];

	if (read(fd, head, sizeof(head)) > 0)
		file_write_all(fd, answer.data, answer.len);
	return NULL;
}

static void on_done(struct http_request *sent UNUSED, const struct http_response *response)
{
	AUTO_JSON json_t *body = http_json(response);

	seen.done = true;
	seen.was_parsed = response->is_parsed;
	seen.failure = response->failure;
	seen.elements = json_array_size(body);
}

static void send_request(void)
{
	seen.done = false;
	client = http_client_new(&(struct http_tls){ 0 });
	request = (struct http_request){ "GET", "unix://socket", "/", .timeout_ms = MINUTE,
					 .done = on_done };
	http_send(client, &request);
}

/* Asks a server that answers with an array of this many zeroes. */
static void ask_for(size_t elements)
{
	struct sockaddr_un address = { AF_UNIX, "socket" };

	buf_printf(&answer, "HTTP/1.1 200 OK\r\nContent-Length: %zu\r\n\r\n", 2 * elements + 1);
	for (size_t i = 0; i < elements; i++)
		buf_add_str(&answer, i ? ",0" : "[0");
	buf_add_char(&answer, ']');
	unlink(address.sun_path);
	listener = socket(AF_UNIX, SOCK_STREAM, 0);
	assert_int_equal(bind(listener, (struct sockaddr *)&address, sizeof(address)), 0);
	assert_int_equal(listen(listener, 1), 0);
	assert_int_equal(pthread_create(&server, NULL, serve, NULL), 0);
	send_request();
}

static void end_server(void)
{
	pthread_join(server, NULL);
	fd_close(&listener);
	buf_free(&answer);
	http_client_free(client);
}

static void expect_answer(size_t elements, bool parsed_off_the_loop)
{
	ask_for(elements);
	while (!seen.done)
		loop_turn();
	end_server();
	assert_int_equal(seen.elements, elements);
	assert_int_equal(seen.was_parsed, parsed_off_the_loop);
}

static void only_a_large_answer_is_parsed_off_the_loop(void **state UNUSED)
{
	expect_answer(10, false);
	expect_answer(100000, true);
}

static void a_request_can_be_cancelled_while_its_answer_is_parsed(void **state UNUSED)
{
	ask_for(40000);
	while (!seen.done && !(request.transfer && request.transfer->parsing))
		loop_turn();
	http_cancel(&request);
	end_server();
	assert_false(seen.done);
	expect_answer(400000, true);
}

static void a_socket_that_is_not_there_is_no_connection(void **state UNUSED)
{
	send_request();
	while (!seen.done)
		loop_turn();
	http_client_free(client);
	assert_int_equal(seen.failure, HTTP_NO_CONNECTION);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_SCRATCH(only_a_large_answer_is_parsed_off_the_loop),
		IN_SCRATCH(a_request_can_be_cancelled_while_its_answer_is_parsed),
		IN_SCRATCH(a_socket_that_is_not_there_is_no_connection),
	};
	struct err err;

	return loop_init(&err) < 0 ? 1 : cmocka_run_group_tests(tests, NULL, NULL);
}
