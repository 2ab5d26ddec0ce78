#include "tests/unit/state_dir.h"

#include "backend/base/file.h"
#include "mount/ipc/file_list.h"
#include "mount/keeper/requests.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

static struct keeper keeper_with(const char *list, size_t len)
{
	struct keeper keeper = keeper_new(NULL, NULL);
	struct err err;

	keeper.launch.state_dir = STATE_DIR;
	keeper.fds[KEPT_FILES] = file_in_memory(list, len, &err);
	return keeper;
}

/* 0, or the error's code. */
static int ask(struct keeper *keeper, request_handler *handle, int number, const char *text)
{
	struct request_in_hand request = { .message.number = number };
	struct err err = { .code = -1 };
	int result;

	snprintf(request.message.text, sizeof(request.message.text), "%s", text);
	result = handle(keeper, &request, &err);
	wire_close_fds(&request.reply_fds);
	return result < 0 ? err.code : 0;
}

static void a_malformed_metrics_address_is_refused(void **unused UNUSED)
{
	static const char *const bad[] = {
		"",   "9463",         "127.0.0.1",   "127.0.0.1:0",
		"[:", "127.0.0.1:9x", "[::1]:70000", "name.invalid:9463"
	};

	for (size_t i = 0; i < ARRAY_LEN(bad); i++) {
		AUTO_FREE char *list = xasprintf("%c%s", USE_METRICS, bad[i]);
		struct keeper keeper = keeper_with(list, strlen(list) + 1);

		assert_int_equal(ask(&keeper, listen_listed, USE_METRICS, bad[i]), EINVAL);
	}
}

static void a_reload_leaves_only_the_list_that_is_in_force(void **unused UNUSED)
{
	static const char list[] = "rfrom-records\0gone\0rold\0gtwo\0rnew\0";
	struct keeper keeper = keeper_with(list, sizeof(list) - 1);

	write_file("from-records", "");
	write_file("old", "");
	write_file("new", "");
	assert_int_not_equal(ask(&keeper, settle_lists, 0, "three"), 0);
	assert_int_equal(ask(&keeper, open_listed, 0, "old"), 0);
	assert_int_equal(ask(&keeper, settle_lists, 0, "two"), 0);
	assert_int_not_equal(ask(&keeper, settle_lists, 0, "one"), 0);
	assert_int_equal(ask(&keeper, open_listed, 0, "old"), EACCES);
	assert_int_equal(ask(&keeper, open_listed, 0, "new"), 0);
	assert_int_equal(ask(&keeper, open_listed, 0, "from-records"), 0);
}

static void a_stored_list_counts_only_where_nobody_else_can_write(void **unused UNUSED)
{
	struct keeper keeper = keeper_with("", 0);
	AUTO_BUF struct buf entries = { 0 };
	struct err err;

	write_file("file", "");
	file_list_add(&entries, USE_READ, "file");
	assert_int_equal(file_list_extend(STATE_DIR, FILE_LIST_TASK "a", &entries, &err), 0);
	assert_int_equal(ask(&keeper, open_listed, 0, "file"), 0);
	keeper.launch.is_run = true;
	assert_int_equal(ask(&keeper, open_listed, 0, "file"), EACCES);
	keeper.launch.is_run = false;
	chmod(STATE_DIR "/files", 0770);
	assert_int_equal(ask(&keeper, open_listed, 0, "file"), EACCES);
}

static void a_list_of_another_format_is_neither_read_nor_replaced(void **unused UNUSED)
{
	AUTO_BUF struct buf list = { 0 };
	struct err err;

	assert_int_equal(file_list_extend(STATE_DIR, FILE_LIST_LASTING, &list, &err), 0);
	patch_file(STATE_DIR "/files/" FILE_LIST_LASTING, -2, '1' ^ '2');
	assert_int_equal(file_list_read(STATE_DIR, FILE_LIST_LASTING, &list, &err), -1);
	assert_int_equal(file_list_extend(STATE_DIR, FILE_LIST_LASTING, &list, &err), -1);
	assert_contains(err.text, "newer than this leasefs");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_malformed_metrics_address_is_refused),
		IN_SCRATCH(a_reload_leaves_only_the_list_that_is_in_force),
		IN_SCRATCH(a_stored_list_counts_only_where_nobody_else_can_write),
		IN_SCRATCH(a_list_of_another_format_is_neither_read_nor_replaced),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
