#include "backend/base/address.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

static void malformed_addresses_are_refused(void **state UNUSED)
{
	static const char *const bad[] = {
		"",
		":",
		"80",
		"127.0.0.1",
		"127.0.0.1:",
		"127.0.0.1:0",
		"127.0.0.1:65536",
		"127.0.0.1:+80",
		"127.0.0.1: 80",
		"127.0.0.1:80 ",
		"127.0.0.1:http",
		"127.1:80",
		"::1:80",
		"[::1]",
		"[::1:80",
		"[:80",
		"[]:80",
		"[127.0.0.1]:80",
		"[localhost]:80",
		"[::ffff:127.0.0.1]:80",
		"name.invalid:80",
		":18446744073709551696",
	};
	struct address address;
	struct err err;

	for (size_t i = 0; i < ARRAY_LEN(bad); i++)
		if (address_parse_listen(&address, bad[i], &err) == 0)
			fail_msg("took %s", bad[i]);
	assert_int_equal(address_parse_listen(&address, ":65535", &err), 0);
	assert_int_equal(address_port(&address), 65535);
	assert_int_equal(address_parse(&address, ":80", &err), -1);
}

static void no_byte_of_a_url_leaves_its_line(void **state UNUSED)
{
	static const char *const bad[] = {
		"https://127.0.0.1/",
		"127.0.0.1:80",
		"http://",
		"http:///x",
		"http://:80/",
		"http://127.0.0.1:/",
		"http://me:hunter2@127.0.0.1/",
		"http://127.0.0.1/a b",
		"http://127.0.0.1/\r\nHost: hunter2",
		"http://127.0.0.1\n/",
		"http://127.0.0.1/\t",
		"http://127.0.0.1/\x7f",
		"http://127.0.0.1/\xc2\x85",
	};
	AUTO_BUF struct buf request = { 0 };
	struct address address;
	struct err err;

	for (size_t i = 0; i < ARRAY_LEN(bad); i++) {
		if (address_parse_url(&address, bad[i], &request, &err) == 0)
			fail_msg("took %s", bad[i]);
		assert_null(strstr(err.text, "hunter2"));
	}
	assert_int_equal(request.len, 0);
}

static void a_url_gives_an_address_and_a_request(void **state UNUSED)
{
	static const struct {
		const char *url, *start;
		int port;
	} cases[] = {
		{ "http://localhost", "GET / HTTP/1.1\r\nHost: localhost\r\n", 80 },
		{ "http://[::1]/a:b", "GET /a:b HTTP/1.1\r\nHost: [::1]\r\n", 80 },
		{ "http://[::1]:81?a=%0d#b", "GET /?a=%0d HTTP/1.1\r\nHost: [::1]:81\r\n", 81 },
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		AUTO_BUF struct buf request = { 0 };
		struct address address;
		struct err err;

		assert_int_equal(address_parse_url(&address, cases[i].url, &request, &err), 0);
		assert_non_null(str_after(buf_str(&request), cases[i].start));
		assert_int_equal(address_port(&address), cases[i].port);
	}
}

static bool covers(const char *listen, const char *target)
{
	struct address ours, theirs;
	struct err err;

	assert_int_equal(address_parse_listen(&ours, listen, &err), 0);
	assert_int_equal(address_parse(&theirs, target, &err), 0);
	return address_covers(&ours, &theirs);
}

static void an_address_covers_itself_and_a_wildcard_its_family(void **state UNUSED)
{
	assert_true(covers("localhost:80", "127.0.0.1:80"));
	assert_true(covers("127.0.0.1:80", "0.0.0.0:80"));
	assert_true(covers("[0::1]:80", "[::1]:80"));
	assert_true(covers("0.0.0.0:80", "127.0.0.2:80"));
	assert_true(covers("[::]:80", "[::1]:80"));
	assert_true(covers(":80", "127.0.0.1:80") && covers(":80", "[::1]:80"));
	assert_false(covers(":80", "127.0.0.1:81"));
	assert_false(covers("127.0.0.1:80", "127.0.0.2:80"));
	assert_false(covers("0.0.0.0:80", "[::1]:80"));
	assert_false(covers("[::]:80", "127.0.0.1:80"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(malformed_addresses_are_refused),
		cmocka_unit_test(no_byte_of_a_url_leaves_its_line),
		cmocka_unit_test(a_url_gives_an_address_and_a_request),
		cmocka_unit_test(an_address_covers_itself_and_a_wildcard_its_family),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
