#include "mount/publisher/mirror.h"

#include "backend/base/file.h"
#include "backend/base/map.h"
#include "backend/base/path.h"
#include "fs/fuse/order.h"
#include "mount/ipc/wire.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* Its `name` and `bytes` lie in the order. */
struct entry {
	struct stat like;
	const char *name;
	struct buf bytes;
};

struct work {
	const char *order;
	int staging;
	ino_t staging_inode;
};

/* Takes the first entry off `rest`. One that is malformed ends its directory. */
static bool take_entry(struct buf *rest, struct entry *entry)
{
	struct mirror_entry head;
	size_t left = rest->len - sizeof(head);
	char *name;

	if (rest->len < sizeof(head))
		return false;
	memcpy(&head, rest->data, sizeof(head));
	name = rest->data + sizeof(head);
	if (head.name_size > left || head.size > left - head.name_size ||
	    strnlen(name, head.name_size) + 1 != head.name_size || strchr(name, '/') ||
	    streq(name, ".."))
		return false;
	*entry = (struct entry){
		.like = { .st_mode = head.mode, .st_uid = head.uid, .st_gid = head.gid },
		.name = name,
		.bytes = { name + head.name_size, (size_t)head.size, 0 },
	};
	*rest = (struct buf){ entry->bytes.data + head.size,
			      left - head.name_size - (size_t)head.size, 0 };
	return true;
}

static int make_directory(int parent, const char *name)
{
	return mkdirat(parent, name, 0700) < 0 && errno != EEXIST ? -1
								  : file_open_dir(parent, name);
}

/* Removes from the directory `name` all that is not among `entries`, or not of that type. */
static void prune(const struct work *work, int parent, const char *name, struct buf entries)
{
	int fd = file_open_dir(parent, name);
	DIR *listing = fd < 0 ? NULL : fdopendir(fd);
	struct map wanted = { 0 };

	if (!listing) {
		fd_close(&fd);
		return;
	}
	for (struct entry entry; take_entry(&entries, &entry);)
		free(map_put_str(&wanted, entry.name, xmemdup(&entry, sizeof(entry))));
	for (const struct dirent *found; (found = readdir(listing));) {
		const struct entry *entry = map_get_str(&wanted, found->d_name);
		struct stat info;

		if (streq(found->d_name, ".") || streq(found->d_name, "..") ||
		    fstatat(fd, found->d_name, &info, AT_SYMLINK_NOFOLLOW) < 0)
			continue;
		if (entry && S_ISDIR(entry->like.st_mode) != S_ISDIR(info.st_mode))
			entry = NULL;
		if (S_ISDIR(info.st_mode))
			prune(work, fd, found->d_name, entry ? entry->bytes : (struct buf){ 0 });
		if (!entry && info.st_ino != work->staging_inode)
			unlinkat(fd, found->d_name, S_ISDIR(info.st_mode) ? AT_REMOVEDIR : 0);
	}
	map_clear(&wanted, free);
	closedir(listing);
}

static char *staged_name(const struct work *work, const struct entry *entry)
{
	return xasprintf("%td", entry->name - work->order);
}

static int stage_file(const struct work *work, int dir, const struct entry *entry)
{
	AUTO_FREE char *staged = staged_name(work, entry), *target = NULL;
	struct err err;

	if (S_ISLNK(entry->like.st_mode)) {
		target = xmemdup(entry->bytes.data, entry->bytes.len);
		if (path_links_to(dir, entry->name, target))
			return 0;
		return symlinkat(target, work->staging, staged) < 0 ? errno : 0;
	}
	if (path_holds(dir, entry->name, &entry->bytes) ||
	    path_replace_file(work->staging, staged, &entry->bytes, &entry->like, &err) == 0)
		return 0;
	return err.code;
}

/* Writes aside each file that differs. `dir` is -1 for a directory that is not there yet. */
static int stage(const struct work *work, int dir, struct buf entries)
{
	int error = 0;

	for (struct entry entry; !error && take_entry(&entries, &entry);) {
		bool is_directory = S_ISDIR(entry.like.st_mode);
		AUTO_CLOSE int below = is_directory ? file_open_dir(dir, entry.name) : -1;

		error = is_directory ? stage(work, below, entry.bytes)
				     : stage_file(work, dir, &entry);
	}
	return error;
}

/* Only what differs, since each change wakes those who watch. */
static int give_directory(int dir, const struct stat *like)
{
	mode_t mode = 0700 | (like->st_mode & 0055);
	struct stat info;

	if (dir < 0 || fstat(dir, &info) < 0)
		return errno;
	if (info.st_gid != like->st_gid && fchown(dir, (uid_t)-1, like->st_gid) < 0)
		mode = 0700 | (mode & 0005) * 0011;
	return (info.st_mode & 07777) != mode && fchmod(dir, mode) < 0 ? errno : 0;
}

/* Renames what was staged into `dir`, which is to be like `directory`. */
static int place(const struct work *work, int dir, const struct entry *directory)
{
	int error = give_directory(dir, &directory->like);
	struct buf entries = directory->bytes;

	for (struct entry entry; !error && take_entry(&entries, &entry);) {
		AUTO_FREE char *staged = staged_name(work, &entry);
		AUTO_CLOSE int below = -1;

		if (S_ISDIR(entry.like.st_mode)) {
			below = make_directory(dir, entry.name);
			error = place(work, below, &entry);
		} else if (renameat(work->staging, staged, dir, entry.name) < 0 &&
			   errno != ENOENT) {
			error = errno;
		}
	}
	return error;
}

/* Nothing is renamed until all is written, so a full filesystem leaves the old files together. */
int mirror_apply(int root, const struct buf *tree)
{
	AUTO_CLOSE int meta = make_directory(root, META_DIRECTORY);
	AUTO_CLOSE int staging = meta < 0 ? -1 : make_directory(meta, PUBLISH_STAGING);
	struct work work = { .order = tree->data, .staging = staging };
	struct buf rest = *tree;
	struct entry top;
	struct stat info;
	int error;

	if (staging < 0 || fstat(staging, &info) < 0)
		return errno;
	if (!take_entry(&rest, &top))
		return EBADMSG;
	work.staging_inode = info.st_ino;
	prune(&work, root, ".", top.bytes);
	error = stage(&work, root, top.bytes);
	if (!error)
		error = place(&work, root, &top);
	prune(&work, staging, ".", (struct buf){ 0 });
	return error;
}

void mirror_serve(int socket, int root)
{
	for (;;) {
		AUTO_BUF struct buf tree = { 0 };
		struct wire_fds fds = { 0 };
		struct err err;
		int error;

		if (wire_receive(socket, &(char){ 0 }, 1, &fds) <= 0)
			return;
		error = fds.count && file_read_whole(fds.at[0], &tree, &err) == 0
				? mirror_apply(root, &tree)
				: ENOMEM;
		wire_close_fds(&fds);
		if (wire_send(socket, &error, sizeof(error), NULL) < 0)
			return;
	}
}
