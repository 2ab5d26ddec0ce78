#include "tests/unit/state_dir.h"

#include "backend/store/maintenance.h"
#include "backend/store/state.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define DAEMON_DIR STATE_DIR "/state/daemon"
#define FORMAT_OFFSET 15

#define AUTO_STATE CLEANUP(close_state)

static void close_state(struct state **state)
{
	state_close(*state);
}

static struct state *open_state(const char *instance, const char *key_file)
{
	struct err err;

	return state_open(STATE_DIR, key_file, instance, &err);
}

/* A NULL `text` removes the record. */
static int write_record(struct state *state, const char *name, const char *text)
{
	struct state_change change = { .name = (char *)name, .remove = !text };
	struct err err;
	int result;

	buf_add_str(&change.data, text ? text : "");
	result = state_write(state, &change, 1, &err);
	buf_free(&change.data);
	return change.failed == (result < 0) ? result : -2;
}

static void plant(const char *instance, const char *name, const char *text)
{
	AUTO_STATE struct state *state = open_state(instance, NULL);

	assert_int_equal(write_record(state, name, text), 0);
}

static void collect(void *context, const char *name, const struct buf *data)
{
	buf_printf(context, "%s=%s ", name, buf_str(data));
}

static void assert_loads(const char *instance, const char *expected)
{
	AUTO_STATE struct state *state = open_state(instance, NULL);
	AUTO_BUF struct buf found = { 0 };
	struct err err;

	assert_int_equal(state_load(state, collect, &found, &err), 0);
	assert_string_equal(buf_str(&found), expected);
}

static int load_code(const char *key_file)
{
	AUTO_STATE struct state *state = open_state(STATE_DAEMON, key_file);
	AUTO_BUF struct buf found = { 0 };
	struct err err;

	if (state_load(state, collect, &found, &err) == 0)
		return 0;
	assert_int_equal(found.len, 0);
	return err.code;
}

static void nothing_is_created_until_something_is_written(void **unused UNUSED)
{
	assert_loads(STATE_DAEMON, "");
	plant(STATE_DAEMON, "a", NULL);
	assert_int_equal(count_files("*"), 0);
}

static void a_large_batch_is_applied_in_order(void **unused UNUSED)
{
	AUTO_STATE struct state *state = open_state(STATE_DAEMON, NULL);
	struct state_change changes[1000] = { 0 };
	struct err err;

	for (size_t i = 0; i < ARRAY_LEN(changes); i++) {
		changes[i].name = xasprintf("r%zu", i % 500);
		changes[i].remove = i >= 502;
		buf_printf(&changes[i].data, "%zu", i);
	}
	assert_int_equal(state_write(state, changes, ARRAY_LEN(changes), &err), 0);
	for (size_t i = 0; i < ARRAY_LEN(changes); i++) {
		assert_false(changes[i].failed);
		free(changes[i].name);
		buf_free(&changes[i].data);
	}
	assert_loads(STATE_DAEMON, "r0=500 r1=501 ");
}

static void one_failed_change_spares_the_rest(void **unused UNUSED)
{
	AUTO_STATE struct state *state = open_state(STATE_DAEMON, NULL);
	struct state_change changes[] = { { .name = "../a" }, { .name = "b" }, { .name = "c" } };
	struct err err;

	plant(STATE_DAEMON, "z", "");
	assert_int_equal(mkdir(DAEMON_DIR "/b", 0700), 0);
	assert_int_equal(state_write(state, changes, ARRAY_LEN(changes), &err), -1);
	assert_true(changes[0].failed && changes[1].failed && !changes[2].failed);
	assert_int_equal(count_files(DAEMON_DIR "/.new-*"), 0);
	assert_loads(STATE_DAEMON, "c= z= ");
}

static void unreadable_records_are_set_aside_and_the_rest_load(void **unused UNUSED)
{
	plant(STATE_DAEMON, "lost", "1");
	lose_active_key();
	plant(STATE_DAEMON, "damaged", "2");
	plant(STATE_DAEMON, "whole", "3");
	patch_file(DAEMON_DIR "/damaged", -1, 1);
	write_file(DAEMON_DIR "/empty", "");
	assert_loads(STATE_DAEMON, "whole=3 ");
	assert_int_equal(count_files(STATE_DIR "/aside/*/*"), 3);
	assert_int_equal(count_files(DAEMON_DIR "/*"), 1);
}

static void a_record_that_cannot_be_set_aside_is_not_overwritten(void **unused UNUSED)
{
	AUTO_STATE struct state *state = open_state(STATE_DAEMON, NULL);
	struct err err;

	plant(STATE_DAEMON, "a", "1");
	patch_file(DAEMON_DIR "/a", -1, 1);
	write_file(STATE_DIR "/aside", "in the way");
	assert_int_equal(state_load(state, collect, NULL, &err), 0);
	assert_int_equal(write_record(state, "a", "2"), -1);
	assert_int_equal(unlink(STATE_DIR "/aside"), 0);
	assert_int_equal(write_record(state, "a", "2"), 0);
	assert_int_equal(count_files(STATE_DIR "/aside/*/a"), 1);
}

static void a_newer_format_or_a_wrong_key_file_sets_nothing_aside(void **unused UNUSED)
{
	write_file("right", "made up, and long enough");
	write_file("wrong", "made up, and not the same");
	assert_int_equal(load_code("right"), 0);
	plant(STATE_DAEMON, "b", "1");
	write_file(DAEMON_DIR "/a", "damaged");
	assert_int_equal(load_code("wrong"), EKEYREJECTED);
	assert_int_equal(load_code("absent"), EKEYREJECTED);
	patch_file(DAEMON_DIR "/b", FORMAT_OFFSET, '1' ^ '2');
	assert_int_equal(load_code("right"), EPROTONOSUPPORT);
	assert_int_equal(count_files(DAEMON_DIR "/*"), 2);
}

static bool is_alive(void *context UNUSED, const char *instance)
{
	return streq(instance, "alive");
}

static void only_the_records_of_dead_runs_are_adopted(void **unused UNUSED)
{
	AUTO_STATE struct state *state = open_state("heir", NULL);
	AUTO_BUF struct buf found = { 0 };
	struct err err;

	plant(STATE_DAEMON, "a", "1");
	plant("alive", "b", "2");
	plant("dead", "c", "3");
	plant("twin", "c", "4");
	assert_int_equal(state_adopt(state, is_alive, collect, &found, &err), 0);
	assert_string_equal(buf_str(&found), "c=3 ");
	assert_loads("heir", "c=3 ");
	assert_loads("twin", "c=4 ");
	assert_int_equal(count_files(STATE_DIR "/state/dead"), 0);
	plant("heir", "c", NULL);
	assert_int_equal(count_files(STATE_DIR "/state/heir"), 0);
}

static void churn_keys_until_stopped(void)
{
	struct keyring *keyring = keyring_new(STATE_DIR, NULL);
	pid_t parent = getppid();
	struct err err;

	while (getppid() == parent && access("stop", F_OK) < 0) {
		struct maintenance_report report = { 0 };
		AUTO_NAMES struct names pruned = { 0 };
		char id[KEY_ID_LEN + 1];

		if (maintenance_rotate(keyring, id, &err) < 0 ||
		    maintenance_prune(keyring, &pruned, &err) < 0 ||
		    maintenance_rekey(keyring, &report, &err) < 0 || report.faults.count)
			_exit(1);
		usleep(1000);
	}
	_exit(0);
}

static void rekey_and_prune_never_undo_a_write_or_a_removal(void **unused UNUSED)
{
	AUTO_STATE struct state *state = open_state("run", NULL);
	pid_t churner = fork();
	int status;

	if (churner == 0)
		churn_keys_until_stopped();
	for (int i = 0; i < 150; i++) {
		AUTO_FREE char *text = xasprintf("%d", i), *expected = xasprintf("a=%d ", i);

		assert_int_equal(write_record(state, "a", i % 3 ? text : NULL), 0);
		assert_loads("run", i % 3 ? expected : "");
	}
	write_file("stop", "");
	assert_int_equal(waitpid(churner, &status, 0), churner);
	assert_int_equal(status, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_SCRATCH(nothing_is_created_until_something_is_written),
		IN_SCRATCH(a_large_batch_is_applied_in_order),
		IN_SCRATCH(one_failed_change_spares_the_rest),
		IN_SCRATCH(unreadable_records_are_set_aside_and_the_rest_load),
		IN_SCRATCH(a_record_that_cannot_be_set_aside_is_not_overwritten),
		IN_SCRATCH(a_newer_format_or_a_wrong_key_file_sets_nothing_aside),
		IN_SCRATCH(only_the_records_of_dead_runs_are_adopted),
		IN_SCRATCH(rekey_and_prune_never_undo_a_write_or_a_removal),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
