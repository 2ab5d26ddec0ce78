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
				    DISK_LOGINS,  DISK_CONTROL, DISK_FILES, DISK_LOG };

static void (*repair)(const char *part);

char *disk_join(const char *dir, const char *name)
{
	return xasprintf("%s/%s", dir, name);
}

void disk_set_repair(void (*ask)(const char *part))
{
	repair = ask;
}

static bool was_repaired(int cause, const char *part)
{
	if (cause != EACCES || !repair)
		return false;
	repair(part);
	return true;
}

/* What root writes for a running worker needs no repair. */
static void share_like(int fd, const struct stat *dir)
{
	if (fd >= 0 && geteuid() == 0 && dir->st_gid != 0 && dir->st_mode & S_IRGRP &&
	    fchown(fd, (uid_t)-1, dir->st_gid) == 0)
		fchmod(fd, 0600 | (dir->st_mode & (S_IRGRP | S_IWGRP)));
}

int disk_open(const char *path, int flags)
{
	int fd = open(path, flags | O_CLOEXEC, 0600);

	return fd < 0 && was_repaired(errno, "") ? open(path, flags | O_CLOEXEC, 0600) : fd;
}

/* Root must not be led elsewhere by a link that the worker has made. Sets errno. */
static int open_dir(const char *dir)
{
	const int flags = O_RDONLY | O_DIRECTORY | O_CLOEXEC;
	struct err ignored;

	for (bool again = false;; again = true) {
		AUTO_CLOSE int found = path_open(dir, O_PATH | O_DIRECTORY, 0, &ignored);
		int fd = found < 0 ? -1 : openat(found, ".", flags);

		if (fd >= 0 || again || !was_repaired(errno, ""))
			return fd;
	}
}

int disk_make_dir(const char *dir, struct err *err)
{
	int result = path_make_dirs(dir, 0700, err);

	return result < 0 && was_repaired(err->code, basename(dir)) ? path_make_dirs(dir, 0700, err)
								    : result;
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

bool disk_is_all_ours(const char *root)
{
	AUTO_NAMES struct names names = { 0 };
	struct err err;
	size_t known = 0;

	if (disk_list(root, &names, &err) < 0)
		return false;
	for (size_t i = 0; i < names.count; i++)
		for (size_t j = 0; j < ARRAY_LEN(ours); j++)
			known += streq(names.at[i], ours[j]);
	return known == names.count;
}

/* Root's may be open to the worker's group. One such as /tmp is not ours to close. */
static void make_private(const char *root)
{
	struct stat info;

	if (stat(root, &info) == 0 &&
	    info.st_mode & (info.st_uid == 0 && info.st_gid != 0 ? 027 : 077) &&
	    !(info.st_mode & S_ISVTX) && disk_is_all_ours(root))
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

static int sync_at(int dir, const char *path)
{
	AUTO_CLOSE int fd = openat(dir, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

	return fd < 0 ? -1 : fsync(fd);
}

int disk_sync(const char *path, struct err *err)
{
	return sync_at(AT_FDCWD, path) < 0 ? err_sys(err, "cannot sync %s", path) : 0;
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
	AUTO_CLOSE int fd = -1;
	struct stat info;

	if (stat(path, &info) == 0 &&
	    (!S_ISREG(info.st_mode) || info.st_size > (off_t)LARGEST_FILE))
		return err_code(err, EBADMSG, "damaged: not a file that leasefs writes");
	if ((fd = disk_open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY)) < 0)
		return err_sys(err, "cannot be read");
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

/* Takes `fd`, which is open on `dir` unless errno says why not. */
static int list(int fd, const char *dir, bool temporaries, struct names *names, struct err *err)
{
	DIR *stream = fd < 0 ? NULL : fdopendir(fd);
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
	return list(open_dir(dir), dir, false, names, err);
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
	AUTO_CLOSE int fd = open_dir(dir);
	struct err err;

	list(openat(fd, ".", O_RDONLY | O_CLOEXEC), dir, true, &names, &err);
	for (size_t i = 0; i < names.count; i++)
		unlinkat(fd, names.at[i], 0);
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
		AUTO_CLOSE int fd = -1;

		if (disk_make_dir(folder, err) < 0)
			return NULL;
		/* What can't be linked, a directory for one, is moved. */
		if ((fd = open_dir(folder)) < 0 ||
		    (linkat(AT_FDCWD, from, fd, name, 0) < 0 &&
		     (errno != EPERM || renameat(AT_FDCWD, from, fd, name) < 0))) {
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
	int fd; /* on `dir` */
	struct stat dir_info;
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
		unlinkat(batch->fd, batch->staged[index], 0);
}

static int stage(const struct batch *batch, const char *name, const struct buf *bytes,
		 bool start_writeback)
{
	AUTO_CLOSE int fd = -1;

	if (bytes->len > LARGEST_FILE) {
		errno = EFBIG;
		return -1;
	}
	fd = openat(batch->fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	share_like(fd, &batch->dir_info);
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
		batch->staged[i] = disk_temporary(".");
		batch->staged_count++;
		if (stage(batch, batch->staged[i], batch->changes[i].bytes, few) < 0)
			fail_change(batch, i);
	}
}

static void sync_staged(struct batch *batch)
{
	/* A failed syncfs() may be about somebody else's file, so then ask each of ours. */
	if (batch->staged_count > MOST_SEPARATE_SYNCS && syncfs(batch->fd) == 0)
		return;
	for (size_t i = 0; i < batch->count; i++)
		if (batch->staged[i] && !batch->changes[i].failed &&
		    sync_at(batch->fd, batch->staged[i]) < 0)
			fail_change(batch, i);
}

/* The cause is in errno. */
static void fail_all(struct batch *batch)
{
	int cause = errno;

	for (size_t i = 0; i < batch->count; i++) {
		errno = cause;
		batch->changes[i].failed = false;
		if (cause != ENOENT || batch->changes[i].bytes)
			fail_change(batch, i);
	}
}

static void publish(struct batch *batch)
{
	for (size_t i = 0; i < batch->count; i++) {
		const char *name = batch->changes[i].name;

		if (batch->changes[i].failed)
			continue;
		if (batch->staged[i] ? renameat(batch->fd, batch->staged[i], batch->fd, name) < 0
				     : unlinkat(batch->fd, name, 0) < 0 && errno != ENOENT)
			fail_change(batch, i);
	}
	if (fsync(batch->fd) < 0)
		fail_all(batch);
}

int disk_apply(const char *dir, struct disk_change *changes, size_t count, struct err *err)
{
	AUTO_NAMES struct names staged = { xcalloc(count, sizeof(char *)), count };
	AUTO_CLOSE int fd = open_dir(dir);
	struct batch batch = { .dir = dir,
			       .fd = fd,
			       .changes = changes,
			       .staged = staged.at,
			       .count = count,
			       .err = err };

	if (fd < 0 || fstat(fd, &batch.dir_info) < 0) {
		fail_all(&batch);
		return batch.result;
	}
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
