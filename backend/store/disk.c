#include "backend/store/disk.h"

#include "backend/base/clock.h"
#include "backend/base/file.h"
#include "backend/base/limits.h"
#include "backend/base/path.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define TEMPORARY ".new-"
#define LARGEST_FILE (1024 * MIB)
/* Beyond this, one syncfs() is cheaper than an fsync() each, though it flushes others' data too. */
#define MOST_SEPARATE_SYNCS 64

static const char *const ours[] = { DISK_KEYRING, DISK_STORE,   DISK_STATE, DISK_ASIDE,
				    DISK_LOGINS,  DISK_CONTROL, DISK_LOG };

char *disk_join(const char *dir, const char *name)
{
	return xasprintf("%s/%s", dir, name);
}

int disk_make_dir(const char *dir, struct err *err)
{
	return path_make_dirs(dir, 0700, err);
}

static int check_owner(const char *path, struct err *err)
{
	AUTO_CLOSE int fd = path_open(path, O_PATH, 0, err);
	struct stat info;

	/* Whatever else is wrong with it shows when it is used. */
	if (fd < 0)
		return err->code == EPERM ? -1 : 0;
	if (fstat(fd, &info) == 0 && path_is_stranger(info.st_uid))
		return err_code(err, EPERM,
				"%s belongs to uid %u; run leasefs as that user, or name "
				"another directory with --state-dir",
				path, info.st_uid);
	return 0;
}

int disk_check_root(const char *root, struct err *err)
{
	int result = check_owner(root, err);

	for (size_t i = 0; i < ARRAY_LEN(ours) && result == 0; i++) {
		AUTO_FREE char *part = disk_join(root, ours[i]);

		result = check_owner(part, err);
	}
	return result < 0 ? err_wrap(err, "refusing the state directory") : 0;
}

/* A directory that holds other things too, such as /tmp, is not ours to close. */
static void make_private(const char *root)
{
	AUTO_NAMES struct names names = { 0 };
	struct stat info;
	struct err err;
	size_t known = 0;

	if (stat(root, &info) < 0 || !(info.st_mode & 077) || (info.st_mode & S_ISVTX) ||
	    disk_list(root, &names, &err) < 0)
		return;
	for (size_t i = 0; i < names.count; i++)
		for (size_t j = 0; j < ARRAY_LEN(ours); j++)
			known += streq(names.at[i], ours[j]);
	if (known == names.count)
		chmod(root, 0700);
}

int disk_create_root(const char *root, struct err *err)
{
	static const char *const parts[] = { DISK_KEYRING, DISK_STORE, DISK_STATE };

	if (disk_check_root(root, err) < 0 || disk_make_dir(root, err) < 0)
		return -1;
	make_private(root);
	for (size_t i = 0; i < ARRAY_LEN(parts); i++) {
		AUTO_FREE char *dir = disk_join(root, parts[i]);

		if (disk_make_dir(dir, err) < 0)
			return -1;
	}
	return 0;
}

static int sync_with(int (*sync_fd)(int), const char *path, struct err *err)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);

	return fd < 0 || sync_fd(fd) < 0 ? err_sys(err, "cannot sync %s", path) : 0;
}

int disk_sync(const char *path, struct err *err)
{
	return sync_with(fsync, path, err);
}

int disk_sync_root(const char *root, struct err *err)
{
	AUTO_FREE char *parent = disk_join(root, "..");

	if (disk_sync(root, err) < 0)
		return -1;
	/* A parent that we can't read, or can't sync, is not one that we have just written to. */
	if (disk_sync(parent, err) < 0 && err->code != EACCES && err->code != EINVAL &&
	    err->code != EROFS)
		return -1;
	return 0;
}

int disk_read(const char *dir, const char *name, struct buf *out, struct err *err)
{
	AUTO_FREE char *path = disk_join(dir, name);
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	struct stat info;

	if (fd < 0 || fstat(fd, &info) < 0)
		return err_sys(err, "cannot be read");
	if (!S_ISREG(info.st_mode) || info.st_size > (off_t)LARGEST_FILE)
		return err_code(err, EBADMSG, "damaged: not a file that leasefs writes");
	return file_read_fd(fd, "cannot be read", LARGEST_FILE, out, err);
}

static int compare_names(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

void names_sort(struct names *names)
{
	size_t kept = 0;

	if (names->count)
		qsort(names->at, names->count, sizeof(*names->at), compare_names);
	for (size_t i = 0; i < names->count; i++) {
		if (kept && streq(names->at[i], names->at[kept - 1]))
			free(names->at[i]);
		else
			names->at[kept++] = names->at[i];
	}
	names->count = kept;
}

void names_free(struct names *names)
{
	for (size_t i = 0; i < names->count; i++)
		free(names->at[i]);
	free(names->at);
	*names = (struct names){ 0 };
}

static int list(const char *dir, bool temporaries, struct names *names, struct err *err)
{
	DIR *stream = opendir(dir);
	const struct dirent *entry;
	int result;

	if (!stream)
		return errno == ENOENT ? 0 : err_sys(err, "cannot list %s", dir);
	while (errno = 0, (entry = readdir(stream)))
		if (temporaries ? !!str_after(entry->d_name, TEMPORARY) : entry->d_name[0] != '.')
			*PUSH(names->at, names->count) = xstrdup(entry->d_name);
	result = errno ? err_sys(err, "cannot list %s", dir) : 0;
	closedir(stream);
	names_sort(names);
	return result;
}

int disk_list(const char *dir, struct names *names, struct err *err)
{
	return list(dir, false, names, err);
}

char *disk_temporary(const char *dir)
{
	uint32_t random[2];

	randombytes_buf(random, sizeof(random));
	return xasprintf("%s/" TEMPORARY "%08x%08x", dir, random[0], random[1]);
}

void disk_sweep(const char *dir)
{
	AUTO_NAMES struct names names = { 0 };
	struct err err;

	list(dir, true, &names, &err);
	for (size_t i = 0; i < names.count; i++) {
		AUTO_FREE char *path = disk_join(dir, names.at[i]);

		unlink(path);
	}
}

char *disk_set_aside(const char *root, const char *dir, const char *name, struct err *err)
{
	AUTO_FREE char *from = disk_join(dir, name), *aside = disk_join(root, DISK_ASIDE);
	char now[CLOCK_TEXT_SIZE];

	if (disk_make_dir(aside, err) < 0)
		return NULL;
	clock_format_wall(clock_wall(), now);
	for (unsigned attempt = 1;; attempt++) {
		AUTO_FREE char *folder = xasprintf("%s/%s.%u", aside, now, attempt);
		AUTO_FREE char *to = disk_join(folder, name);

		if (disk_make_dir(folder, err) < 0)
			return NULL;
		/* What can't be linked, a directory for one, is moved. */
		if (link(from, to) < 0 && (errno != EPERM || rename(from, to) < 0)) {
			if (errno == EEXIST)
				continue;
			err_sys(err, "cannot set %s aside", from);
			return NULL;
		}
		if (disk_sync(folder, err) < 0 || disk_sync(aside, err) < 0 ||
		    disk_sync(root, err) < 0)
			return NULL;
		return xstrdup(to);
	}
}

/* One call of disk_apply(). */
struct batch {
	const char *dir;
	struct disk_change *changes;
	char **staged; /* each change's temporary file, or NULL */
	size_t count, staged_count;
	struct err *err;
	int result;
};

/* The cause is in errno. */
static void fail_change(struct batch *batch, size_t index)
{
	struct disk_change *change = &batch->changes[index];

	if (batch->result == 0)
		batch->result =
			err_sys(batch->err, "cannot %s %s/%s", change->bytes ? "write" : "remove",
				batch->dir, change->name);
	change->failed = true;
	if (batch->staged[index])
		unlink(batch->staged[index]);
}

static int stage(const char *path, const struct buf *bytes, bool start_writeback)
{
	AUTO_CLOSE int fd = -1;

	if (bytes->len > LARGEST_FILE) {
		errno = EFBIG;
		return -1;
	}
	fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (fd < 0 || file_write_all(fd, bytes->data, bytes->len) < 0)
		return -1;
	/* With every file under way, the first fsync()'s journal commit serves them all. */
	if (start_writeback)
		sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE);
	return close(fd_take(&fd));
}

static void stage_all(struct batch *batch)
{
	bool few = batch->count > 1 && batch->count <= MOST_SEPARATE_SYNCS;

	for (size_t i = 0; i < batch->count; i++) {
		batch->changes[i].failed = false;
		if (!batch->changes[i].bytes)
			continue;
		batch->staged[i] = disk_temporary(batch->dir);
		batch->staged_count++;
		if (stage(batch->staged[i], batch->changes[i].bytes, few) < 0)
			fail_change(batch, i);
	}
}

static void sync_staged(struct batch *batch)
{
	struct err err;

	/* A failed syncfs() may be about somebody else's file, so then ask each of ours. */
	if (batch->staged_count > MOST_SEPARATE_SYNCS && sync_with(syncfs, batch->dir, &err) == 0)
		return;
	for (size_t i = 0; i < batch->count; i++)
		if (batch->staged[i] && !batch->changes[i].failed &&
		    disk_sync(batch->staged[i], &err) < 0)
			fail_change(batch, i);
}

static void publish(struct batch *batch)
{
	struct err err;

	for (size_t i = 0; i < batch->count; i++) {
		AUTO_FREE char *path = disk_join(batch->dir, batch->changes[i].name);

		if (batch->changes[i].failed)
			continue;
		if (batch->staged[i] ? rename(batch->staged[i], path) < 0
				     : unlink(path) < 0 && errno != ENOENT)
			fail_change(batch, i);
	}
	if (disk_sync(batch->dir, &err) == 0 || err.code == ENOENT)
		return;
	for (size_t i = 0; i < batch->count; i++) {
		errno = err.code;
		fail_change(batch, i);
	}
}

int disk_apply(const char *dir, struct disk_change *changes, size_t count, struct err *err)
{
	AUTO_NAMES struct names staged = { xcalloc(count, sizeof(char *)), count };
	struct batch batch = {
		.dir = dir, .changes = changes, .staged = staged.at, .count = count, .err = err
	};

	stage_all(&batch);
	sync_staged(&batch);
	publish(&batch);
	return batch.result;
}

int disk_put(const char *dir, const char *name, const struct buf *bytes, struct err *err)
{
	struct disk_change change = { .name = name, .bytes = bytes };

	return disk_apply(dir, &change, 1, err);
}
