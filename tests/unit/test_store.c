#include "tests/unit/state_dir.h"

#include "backend/base/limits.h"
#include "backend/store/maintenance.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

/* The code of the error, or 0 if the field "v" is `expected`. */
static int get_code(const char *key_file, const char *path, const char *expected)
{
	AUTO_KEYRING struct keyring *keyring = keyring_new(STATE_DIR, key_file);
	AUTO_ENTRY struct entry entry = { 0 };
	struct err err;

	if (store_get(keyring, path, &entry, &err) < 0)
		return err.code;
	assert_string_equal(json_string_value(json_object_get(entry.fields, "v")), expected);
	return 0;
}

static long size_of(const char *path)
{
	struct stat info;

	assert_int_equal(stat(path, &info), 0);
	return info.st_size;
}

static void no_changed_byte_of_an_entry_goes_unnoticed(void **unused UNUSED)
{
	put_value("a", "one");
	for (long at = 0; at < size_of(STATE_DIR "/store/a"); at++) {
		int code;

		patch_file(STATE_DIR "/store/a", at, 1);
		code = get_code(NULL, "a", "one");
		assert_true(code == EBADMSG || code == ENOKEY);
		patch_file(STATE_DIR "/store/a", at, 1);
	}
	assert_int_equal(get_code(NULL, "a", "one"), 0);
}

static void an_entry_does_not_open_under_another_path(void **unused UNUSED)
{
	put_value("a", "one");
	assert_int_equal(rename(STATE_DIR "/store/a", STATE_DIR "/store/b"), 0);
	assert_int_equal(get_code(NULL, "b", "one"), EBADMSG);
}

static void a_damaged_key_is_never_taken_for_a_wrong_key_file(void **unused UNUSED)
{
	const char *key = STATE_DIR "/keyring/active";

	put_value("a", "one");
	write_file("key", "made up, and long enough");
	for (int wrapped = 0; wrapped < 2; wrapped++) {
		assert_int_equal(get_code(wrapped ? "key" : NULL, "a", "one"), 0);
		for (long at = 0; at < size_of(key); at++) {
			int code;

			patch_file(key, at, 1);
			code = get_code(NULL, "a", "one");
			assert_true(code == 0 || code == ENOKEY);
			patch_file(key, at, 1);
		}
	}
}

static void paths_and_file_names_correspond_one_to_one(void **unused UNUSED)
{
	static const char *const good[] = {
		"a/b", "a+b", "a%2Bb", ".new-x", "é/ ü", "a/.b", "..."
	};
	static const char *const bad[] = { "", "..", "../a", "a/../b", "a\nb", "a\xff", "a//b" };
	AUTO_KEYRING struct keyring *keyring = keyring_new(STATE_DIR, NULL);
	AUTO_NAMES struct names paths = { 0 };
	struct err err;

	for (size_t i = 0; i < ARRAY_LEN(good); i++)
		put_value(good[i], good[i]);
	for (size_t i = 0; i < ARRAY_LEN(bad); i++)
		assert_int_equal(get_code(NULL, bad[i], ""), EINVAL);
	write_file(STATE_DIR "/store/stray%", "");
	assert_int_equal(store_list(keyring, &paths, &err), 0);
	assert_int_equal(paths.count, ARRAY_LEN(good));
	for (size_t i = 0; i < paths.count; i++)
		assert_int_equal(get_code(NULL, paths.at[i], paths.at[i]), 0);
}

static void a_path_and_an_entry_may_reach_their_limits_but_not_pass_them(void **unused UNUSED)
{
	AUTO_KEYRING struct keyring *keyring = keyring_new(STATE_DIR, NULL);
	AUTO_FREE char *text = memset(xcalloc(LIMIT_FILE_BYTES + 1, 1), 'x', LIMIT_FILE_BYTES);
	AUTO_ENTRY struct entry large = { .fields = json_pack("{s:s}", "v", text) }, old = { 0 };
	const char *longest = text + LIMIT_FILE_BYTES - 255;
	struct err err;

	put_value(longest, text + 1);
	assert_int_equal(get_code(NULL, longest - 1, ""), EINVAL);
	assert_int_equal(store_replace(keyring, longest, &large, &old, &err), -1);
	assert_contains(err.text, "limit of 8 MiB");
	assert_int_equal(get_code(NULL, longest, text + 1), 0);
}

static void a_newer_entry_format_is_refused_by_name(void **unused UNUSED)
{
	AUTO_BUF struct buf plain = { 0 };
	struct entry entry = { 0 };
	struct err err;

	buf_add_str(&plain, "{\"format\": 2, \"fields\": {}}");
	assert_int_equal(entry_decode(&plain, &entry, &err), -1);
	assert_int_equal(err.code, EPROTONOSUPPORT);
	assert_contains(err.text, "format 2");
}

static void a_lost_active_key_does_not_bring_a_retired_one_back(void **unused UNUSED)
{
	AUTO_KEYRING struct keyring *keyring = keyring_new(STATE_DIR, NULL);
	AUTO_JSON json_t *keys = NULL;
	char id[KEY_ID_LEN + 1];
	struct err err;
	size_t index;
	json_t *key;

	put_value("old", "one");
	assert_int_equal(maintenance_rotate(keyring, id, &err), 0);
	lose_active_key();
	put_value("new", "two");
	keys = maintenance_list(keyring, &err);
	assert_int_equal(json_array_size(keys), 2);
	json_array_foreach(keys, index, key)
		assert_int_equal(json_get_int(key, "entries", 0), 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_SCRATCH(no_changed_byte_of_an_entry_goes_unnoticed),
		IN_SCRATCH(an_entry_does_not_open_under_another_path),
		IN_SCRATCH(a_damaged_key_is_never_taken_for_a_wrong_key_file),
		IN_SCRATCH(paths_and_file_names_correspond_one_to_one),
		IN_SCRATCH(a_path_and_an_entry_may_reach_their_limits_but_not_pass_them),
		IN_SCRATCH(a_newer_entry_format_is_refused_by_name),
		IN_SCRATCH(a_lost_active_key_does_not_bring_a_retired_one_back),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
