#include "tests/unit/state_dir.h"

#include "backend/base/file.h"
#include "backend/base/limits.h"
#include "mount/report/audit.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

/* Fails unless every line is whole JSON. */
static json_t *read_log(const char *path)
{
	AUTO_BUF struct buf text = { 0 };
	json_t *lines = json_array();
	struct err err;

	audit_flush();
	assert_int_equal(file_read(path, MIB, &text, &err), 0);
	for (const char *at = buf_str(&text), *end; *at; at = end + 1) {
		assert_non_null(end = strchr(at, '\n'));
		assert_int_equal(
			json_array_append_new(lines, json_loadb(at, (size_t)(end - at), 0, NULL)),
			0);
	}
	return lines;
}

static void open_file(const char *file)
{
	audit_open("web", file, 7, 1000, gettid(), 0);
}

static void *open_from_thread(void *unused UNUSED)
{
	audit_open("web", "db/password", 7, 1000, gettid(), ENOKEY);
	open_file("db/password");
	return NULL;
}

static void an_open_names_the_process_and_not_its_thread(void **unused UNUSED)
{
	AUTO_FREE char *self = realpath("/proc/self/exe", NULL);
	AUTO_JSON json_t *lines = NULL;
	pthread_t thread;
	json_t *line;
	size_t index;

	audit_configure("opens");
	pthread_create(&thread, NULL, open_from_thread, NULL);
	pthread_join(thread, NULL);
	open_file("db/password");
	lines = read_log("opens");
	assert_int_equal(json_array_size(lines), 3);
	json_array_foreach(lines, index, line) {
		assert_int_equal(json_get_int(line, "pid", 0), getpid());
		assert_int_equal(json_get_int(line, "uid", 0), 1000);
		assert_int_equal(json_get_int(line, "generation", 0), 7);
		assert_string_equal(json_get_str(line, "executable"), self);
		assert_string_equal(json_get_str(line, "result"), index ? "ok" : "ENOKEY");
	}
}

static void a_name_cannot_forge_a_line(void **unused UNUSED)
{
	AUTO_JSON json_t *lines = NULL;

	audit_configure("names");
	open_file("a\"}\n{\"uid\":0\x1b\xff");
	lines = read_log("names");
	assert_int_equal(json_array_size(lines), 1);
	assert_string_equal(json_get_str(json_array_get(lines, 0), "file"),
			    "a\"}\n{\"uid\":0\x1b\xef\xbf\xbd");
}

static void a_reopen_parts_the_lines_exactly(void **unused UNUSED)
{
	AUTO_JSON json_t *old = NULL, *new = NULL;

	audit_configure("log");
	audit_flush();
	assert_int_equal(rename("log", "log.1"), 0);
	open_file("before");
	audit_reopen();
	audit_lease(&(struct engine_event){ .what = "renew", .outcome = OUTCOME_GONE });
	old = read_log("log.1");
	new = read_log("log");
	assert_int_equal(json_array_size(old), 1);
	assert_int_equal(json_array_size(new), 1);
	assert_string_equal(json_get_str(json_array_get(new, 0), "result"), "gone");
}

static void a_file_that_cannot_grow_keeps_whole_lines_and_admits_the_gap(void **unused UNUSED)
{
	uint64_t before = audit_dropped(), dropped;
	struct rlimit unlimited, small;
	AUTO_JSON json_t *lines = NULL;

	getrlimit(RLIMIT_FSIZE, &unlimited);
	small = (struct rlimit){ 1000, unlimited.rlim_max };
	audit_configure("small");
	setrlimit(RLIMIT_FSIZE, &small);
	for (int i = 0; i < 20; i++)
		open_file("x");
	audit_flush();
	setrlimit(RLIMIT_FSIZE, &unlimited);
	dropped = audit_dropped() - before;
	assert_in_range(dropped, 1, 19);
	open_file("x");
	lines = read_log("small");
	assert_int_equal(json_array_size(lines), 20 - dropped + 2);
	assert_int_equal(json_get_int(json_array_get(lines, 20 - dropped + 1), "lines", 0),
			 dropped);
}

static void a_hung_file_blocks_no_open(void **unused UNUSED)
{
	uint64_t before = audit_dropped();
	AUTO_CLOSE int never_read = -1;

	assert_int_equal(mkfifo("pipe", 0600), 0);
	never_read = open("pipe", O_RDONLY | O_NONBLOCK);
	audit_configure("pipe");
	for (int i = 0; i < 100000; i++)
		open_file("x");
	assert_true(audit_dropped() > before);
	audit_flush();
	fd_close(&never_read);
	audit_configure(NULL);
	audit_flush();
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_SCRATCH(an_open_names_the_process_and_not_its_thread),
		IN_SCRATCH(a_name_cannot_forge_a_line),
		IN_SCRATCH(a_reopen_parts_the_lines_exactly),
		IN_SCRATCH(a_file_that_cannot_grow_keeps_whole_lines_and_admits_the_gap),
		IN_SCRATCH(a_hung_file_blocks_no_open),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
