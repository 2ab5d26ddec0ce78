/* The publisher of real files, on orders and directories that a sound worker does not leave. */
#include "backend/base/file.h"
#include "backend/base/path.h"
#include "fs/fuse/order.h"
#include "mount/publisher/mirror.h"
#include "tests/unit/state_dir.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

static void add(struct buf *out, const char *name, mode_t mode, const char *bytes, size_t size)
{
	struct mirror_entry entry = { mode, geteuid(), getegid(), (uint32_t)strlen(name) + 1,
				      size };

	buf_add(out, &entry, sizeof(entry));
	buf_add(out, name, entry.name_size);
	buf_add(out, bytes, size);
}

/* Applies a root that holds the directory `name`, with the file "f" in it, less `cut` bytes. */
static int apply(const char *name, size_t cut)
{
	AUTO_BUF struct buf files = { 0 }, directories = { 0 }, tree = { 0 };
	AUTO_CLOSE int root = -1;

	mkdir("root", 0700);
	root = open("root", O_RDONLY | O_DIRECTORY);
	add(&files, "f", S_IFREG | S_ISUID | 0400, "new", 3);
	add(&directories, name, S_IFDIR | 0777, files.data, files.len);
	add(&tree, "", S_IFDIR | 0700, directories.data, directories.len - cut);
	return mirror_apply(root, &tree);
}

static mode_t mode_of(const char *path)
{
	struct stat info;

	assert_int_equal(lstat(path, &info), 0);
	return info.st_mode;
}

static void it_mends_what_is_in_the_way_and_follows_no_link(void **unused UNUSED)
{
	assert_int_equal(mkdir("outside", 0700) | mkdir("root", 0700) | mkdir("root/old", 0700), 0);
	write_file("outside/kept", "");
	write_file("root/old/f", "");
	assert_int_equal(symlink("../outside", "root/d"), 0);
	assert_int_equal(apply("d", 0), 0);
	assert_int_equal(count_files("root/*"), 1);
	assert_int_equal(count_files("outside/*"), 1);
	assert_int_equal(mode_of("root/d"), S_IFDIR | 0755);
	assert_int_equal(mode_of("root/d/f"), S_IFREG | 0400);

	assert_int_equal(chmod("root/d/f", 0600), 0);
	write_file("root/d/f", "odd");
	assert_int_equal(apply("d", 0), 0);
	assert_true(path_holds(AT_FDCWD, "root/d/f", &(struct buf){ (char[]){ "new" }, 3, 0 }));
}

static void a_malformed_entry_makes_nothing(void **unused UNUSED)
{
	apply("..", 0);
	apply("../d", 0);
	for (size_t cut = 1; cut <= 2 * (sizeof(struct mirror_entry) + 2) + 3; cut++)
		apply("d", cut);
	assert_int_equal(count_files("*"), 1);
	assert_int_equal(count_files("root/*"), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_SCRATCH(it_mends_what_is_in_the_way_and_follows_no_link),
		IN_SCRATCH(a_malformed_entry_makes_nothing),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
