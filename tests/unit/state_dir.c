#include "tests/unit/state_dir.h"

#include "backend/base/file.h"

#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static char *scratch, *origin;

int scratch_enter(void **unused UNUSED)
{
	const char *parent = getenv("TMPDIR");

	origin = getcwd(NULL, 0);
	scratch = xasprintf("%s/leasefs-test.XXXXXX", parent ? parent : "/tmp");
	return sodium_init() >= 0 && mkdtemp(scratch) ? chdir(scratch) : -1;
}

static int remove_one(const char *path, const struct stat *info UNUSED, int type UNUSED,
		      struct FTW *walk UNUSED)
{
	return remove(path);
}

int scratch_leave(void **unused UNUSED)
{
	int result = chdir(origin) < 0 ? -1 : nftw(scratch, remove_one, 8, FTW_DEPTH | FTW_PHYS);

	free(scratch);
	free(origin);
	return result;
}

void write_file(const char *path, const char *text)
{
	AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600);

	assert_int_equal(file_write_all(fd, text, strlen(text)), 0);
}

void patch_file(const char *path, long offset, char xor_with)
{
	AUTO_CLOSE int fd = open(path, O_RDWR);
	off_t at = lseek(fd, offset, offset < 0 ? SEEK_END : SEEK_SET);
	char byte;

	assert_int_equal(pread(fd, &byte, 1, at), 1);
	byte = (char)(byte ^ xor_with);
	assert_int_equal(pwrite(fd, &byte, 1, at), 1);
}

size_t count_files(const char *pattern)
{
	glob_t found;
	size_t count = glob(pattern, 0, NULL, &found) == 0 ? found.gl_pathc : 0;

	globfree(&found);
	return count;
}

void put_value(const char *path, const char *value)
{
	AUTO_KEYRING struct keyring *keyring = keyring_new(STATE_DIR, NULL);
	AUTO_ENTRY struct entry entry = { .fields = json_object() }, old = { 0 };
	struct err err;

	json_object_set_new(entry.fields, "v", json_string_nocheck(value));
	if (store_replace(keyring, path, &entry, &old, &err) < 0)
		fail_msg("%s", err.text);
}

void lose_active_key(void)
{
	AUTO_FREE char *path = realpath(STATE_DIR "/keyring/active", NULL);

	assert_non_null(path);
	assert_int_equal(unlink(path), 0);
}

void assert_contains(const char *text, const char *part)
{
	if (!text || !strstr(text, part))
		fail_msg("\"%s\" is not in \"%s\"", part, text ? text : "(null)");
}
