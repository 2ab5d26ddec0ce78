#include "backend/base/path.h"

#include "backend/base/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/vfs.h>
#include <unistd.h>

#define MOST_LINKS 40
#define MOST_TRIES 8
#define NO_ONE ((uid_t)0)
#define ANYBODY ((uid_t)-1)

/* A name on the way that a stranger could have chosen. Reaching what is theirs settles it. */
struct doubt {
	uid_t user;
	gid_t group;   /* one that they are taken to be in, or 0 */
	bool harmless; /* so far it leads only where they could go themselves */
	const char *kind;
	char name[NAME_MAX + 1];
};

struct walk {
	int flags;
	mode_t dir_mode; /* unless 0, missing directories are made, and the last with this mode */
	int links;
	struct doubt *doubts;
	size_t doubt_count;

	/* Where it stands: on `name` in `dir`, which is open as `here` unless it is missing. */
	int dir, here;
	char name[NAME_MAX + 1];
	struct stat dir_info, info;
	bool in_proc; /* `name` is a link that only the kernel can follow */
};

static int (*delegate)(const char *path, int flags, struct err *err);

static void walk_free(struct walk *walk)
{
	fd_close(&walk->dir);
	fd_close(&walk->here);
	free(walk->doubts);
}

bool path_is_stranger(uid_t uid)
{
	struct stat proc;

	return uid != 0 && uid != geteuid() && (stat("/proc", &proc) < 0 || uid != proc.st_uid);
}

int path_check_peer(int socket, struct err *err)
{
	struct ucred peer;
	socklen_t len = sizeof(peer);

	if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &len) < 0)
		return err_sys(err, "cannot tell who serves it");
	if (path_is_stranger(peer.uid))
		return err_code(err, EPERM, "uid %u serves it, who is neither root nor this user",
				peer.uid);
	return 0;
}

/* A user who lets their group write in their directory answers for that group. */
static bool is_shared(const struct stat *dir)
{
	return dir->st_mode & S_IWOTH ||
	       (dir->st_mode & S_IWGRP && dir->st_uid == 0 && dir->st_gid != 0);
}

/* The stranger who can rename whatever is in `dir`. */
static uid_t renamer(const struct stat *dir)
{
	if (is_shared(dir) && !(dir->st_mode & S_ISVTX))
		return ANYBODY;
	return path_is_stranger(dir->st_uid) ? dir->st_uid : NO_ONE;
}

/* The stranger who can add a name to it. */
static uid_t writer(const struct stat *dir)
{
	return is_shared(dir) ? ANYBODY : renamer(dir);
}

static bool only_reads(const struct walk *walk)
{
	return !(walk->flags & (O_ACCMODE | O_CREAT | O_PATH | O_DIRECTORY));
}

static struct doubt doubt_here(const struct walk *walk, uid_t user, bool harmless, const char *kind)
{
	struct doubt doubt = { user, walk->dir_info.st_gid, harmless, kind, "" };

	memcpy(doubt.name, walk->name, sizeof(doubt.name));
	return doubt;
}

static void add_doubt(struct walk *walk, struct doubt doubt)
{
	if (doubt.user != NO_ONE)
		*PUSH(walk->doubts, walk->doubt_count) = doubt;
}

static int refuse(const struct doubt *doubt, struct err *err)
{
	return err_code(err, EPERM,
			"%s is a %s that another user controls, and it leads to what is not theirs",
			doubt->name, doubt->kind);
}

static void weigh_doubts(struct walk *walk)
{
	const struct stat *info = &walk->info;
	bool is_dir = S_ISDIR(info->st_mode);

	for (size_t i = 0; i < walk->doubt_count; i++) {
		struct doubt *doubt = &walk->doubts[i];
		mode_t access = info->st_mode;

		if (doubt->group && doubt->group == info->st_gid)
			access |= access >> 3;
		if (info->st_uid == doubt->user ||
		    (doubt->harmless && is_dir && renamer(info) == ANYBODY))
			doubt->user = NO_ONE;
		else if (!(access & (is_dir ? S_IXOTH : S_IROTH)))
			doubt->harmless = false;
	}
}

static int check_doubts(const struct walk *walk, struct err *err)
{
	for (size_t i = 0; i < walk->doubt_count; i++)
		if (walk->doubts[i].user != NO_ONE && !walk->doubts[i].harmless)
			return refuse(&walk->doubts[i], err);
	return 0;
}

static int fail(struct err *err)
{
	char cause[128];

	return err_code(err, errno, "%s", strerror_r(errno, cause, sizeof(cause)));
}

/* The umask is every thread's, so it is undone afterwards. One that is not empty is not ours. */
static int make_dir(int dir, const char *name, mode_t mode)
{
	AUTO_CLOSE int fd = -1;
	struct dirent64 entries[3];
	struct stat info;

	if (mkdirat(dir, name, mode) < 0)
		return errno == EEXIST ? 0 : -1;
	fd = file_open_dir(dir, name);
	if (fstat(fd, &info) == 0 && (info.st_mode & mode) != mode && info.st_uid == geteuid() &&
	    getdents64(fd, entries, sizeof(entries)) <= 2 * entries[0].d_reclen)
		return fchmod(fd, mode | (info.st_mode & S_ISGID));
	return 0;
}

static int look(struct walk *walk, int flags)
{
	fd_close(&walk->here);
	/* Only O_DIRECTORY sets off an automount. */
	walk->here = openat(walk->dir, walk->name, O_PATH | O_CLOEXEC | O_DIRECTORY | flags);
	if (walk->here < 0 && errno == ENOTDIR)
		walk->here = openat(walk->dir, walk->name, O_PATH | O_CLOEXEC | flags);
	return walk->here < 0 ? -1 : fstat(walk->here, &walk->info);
}

static int walk_along(struct walk *walk, const char *path, bool ends, const struct doubt *within,
		      struct err *err);

static int follow(struct walk *walk, bool ends, const struct doubt *within, struct err *err)
{
	bool made = path_is_stranger(walk->info.st_uid);
	uid_t mover = walk->info.st_nlink > 1 ? writer(&walk->dir_info) : renamer(&walk->dir_info);
	struct doubt doubt = doubt_here(walk, made ? walk->info.st_uid : mover,
					!made && only_reads(walk), "link");
	char target[PATH_MAX] = "";
	struct statfs fs;

	if (++walk->links > MOST_LINKS || (ends && walk->flags & O_NOFOLLOW)) {
		errno = ELOOP;
		return fail(err);
	}
	/* Whoever can rename another's link chooses as much as its maker did. */
	if (made && mover != ANYBODY && mover != doubt.user)
		add_doubt(walk, doubt_here(walk, mover, false, "link"));
	if (doubt.harmless)
		add_doubt(walk, doubt);
	if (fstatfs(walk->here, &fs) == 0 && fs.f_type == PROC_SUPER_MAGIC) {
		walk->in_proc = true;
		if (look(walk, 0) < 0)
			return fail(err);
	} else {
		if (readlinkat(walk->here, "", target, sizeof(target) - 1) < 0)
			return fail(err);
		fd_close(&walk->here);
		walk->here = fd_take(&walk->dir);
		walk->info = walk->dir_info;
		if (walk_along(walk, target, ends, doubt.user != NO_ONE ? &doubt : within, err) < 0)
			return -1;
	}
	/* Only now, or passing through a directory of theirs would settle it. */
	if (!doubt.harmless)
		add_doubt(walk, doubt);
	return 0;
}

/* `ends`: nothing comes after it. `within`: the doubtful link whose target this is part of. */
static int step(struct walk *walk, bool ends, const struct doubt *within, struct err *err)
{
	const char *name = walk->name;

	if (look(walk, O_NOFOLLOW) < 0) {
		if (errno != ENOENT || !(walk->dir_mode || (ends && walk->flags & O_CREAT)))
			return fail(err);
		if (within)
			return refuse(within, err);
		if (check_doubts(walk, err) < 0)
			return -1;
		if (!walk->dir_mode)
			return 0;
		if (make_dir(walk->dir, name, ends ? walk->dir_mode : 0755) < 0 ||
		    look(walk, O_NOFOLLOW) < 0)
			return fail(err);
	}
	if (S_ISLNK(walk->info.st_mode)) {
		if (follow(walk, ends, within, err) < 0)
			return -1;
	} else if (S_ISDIR(walk->info.st_mode) && only_reads(walk) && *name != '/' &&
		   !streq(name, ".") && !streq(name, "..")) {
		add_doubt(walk, doubt_here(walk, renamer(&walk->dir_info), true, "directory"));
	}
	weigh_doubts(walk);
	return 0;
}

static int walk_along(struct walk *walk, const char *path, bool ends, const struct doubt *within,
		      struct err *err)
{
	while (*path) {
		size_t len = *path == '/' ? 1 : strcspn(path, "/");

		if (len > NAME_MAX) {
			errno = ENAMETOOLONG;
			return fail(err);
		}
		*(char *)mempcpy(walk->name, path, len) = '\0';
		fd_close(&walk->dir);
		walk->dir = fd_take(&walk->here);
		walk->dir_info = walk->info;
		walk->in_proc = false;
		path += len + strspn(path + len, "/");
		if (step(walk, ends && !*path, within, err) < 0)
			return -1;
		if (walk->here >= 0 && !S_ISDIR(walk->info.st_mode) &&
		    (*path || path[-1] == '/' || walk->flags & O_DIRECTORY))
			return err_code(err, ENOTDIR, "%s is not a directory", walk->name);
	}
	return 0;
}

static int walk_to(struct walk *walk, const char *path, struct err *err)
{
	walk->dir = walk->here = AT_FDCWD;
	walk->name[0] = '.';
	errno = ENOENT;
	if (!*path || (*path != '/' && look(walk, 0) < 0))
		return fail(err);
	return walk_along(walk, path, true, NULL, err) < 0 ? -1 : check_doubts(walk, err);
}

static int check_file(const struct walk *walk, struct err *err)
{
	const struct stat *info = &walk->info, *dir = &walk->dir_info;
	struct doubt linked = doubt_here(walk, writer(dir), false, "hard link");

	if (S_ISDIR(info->st_mode) || walk->in_proc)
		return 0;
	if (info->st_nlink > 1 && linked.user != NO_ONE && linked.user != info->st_uid)
		return refuse(&linked, err);
	if (!path_is_stranger(info->st_uid))
		return 0;
	if (S_ISFIFO(info->st_mode) && !(walk->flags & (O_NONBLOCK | O_PATH)))
		return err_code(err, EPERM, "%s is another user's FIFO, which may never answer",
				walk->name);
	if (walk->flags & O_CREAT && dir->st_mode & S_ISVTX && is_shared(dir) &&
	    info->st_uid != dir->st_uid)
		return err_code(err, EPERM, "%s is another user's file in a shared directory",
				walk->name);
	return 0;
}

/* Fails with code ESTALE if the name has come to mean another file since the walk. */
static int open_found(struct walk *walk, mode_t mode, struct err *err)
{
	int flags = walk->flags | O_CLOEXEC | O_NOCTTY;
	AUTO_CLOSE int fd = -1;
	struct stat opened;

	if (walk->here >= 0 && check_file(walk, err) < 0)
		return -1;
	if (walk->here >= 0 && flags & O_PATH)
		return fd_take(&walk->here);
	if (walk->in_proc || (writer(&walk->dir_info) == NO_ONE && !walk->doubt_count)) {
		fd = openat(walk->dir, walk->name, flags, mode);
		return fd < 0 ? fail(err) : fd_take(&fd);
	}
	/* A FIFO that has just taken the file's place must not hold us. */
	if (walk->here < 0 || !S_ISFIFO(walk->info.st_mode))
		flags |= O_NONBLOCK;
	fd = openat(walk->dir, walk->name, flags | O_NOFOLLOW | (walk->here < 0 ? O_EXCL : 0),
		    mode);
	if (fd < 0 && (errno != EEXIST || walk->flags & O_EXCL))
		return fail(err);
	if (fd >= 0 && (fstat(fd, &opened) < 0 || fcntl(fd, F_SETFL, walk->flags) < 0))
		return fail(err);
	if (fd < 0 || (walk->here >= 0 &&
		       (opened.st_dev != walk->info.st_dev || opened.st_ino != walk->info.st_ino ||
			opened.st_nlink != walk->info.st_nlink)))
		return err_code(err, ESTALE, "it keeps being replaced");
	return fd_take(&fd);
}

int path_open(const char *path, int flags, mode_t mode, struct err *err)
{
	if (delegate && !(flags & O_PATH))
		return delegate(path, flags, err);
	for (int tries = 1;; tries++) {
		CLEANUP(walk_free) struct walk walk = { .flags = flags };
		int fd = walk_to(&walk, path, err) < 0 ? -1 : open_found(&walk, mode, err);

		if (fd >= 0)
			return fd;
		if (err->code != ESTALE || tries == MOST_TRIES) {
			errno = err->code;
			return err_wrap(err, "%s", path);
		}
	}
}

int path_read(const char *path, size_t limit, struct buf *out, struct err *err)
{
	AUTO_CLOSE int fd = path_open(path, O_RDONLY, 0, err);

	return fd < 0 ? -1 : file_read_fd(fd, path, limit, out, err);
}

static int open_dirs(const char *path, mode_t mode, struct err *err)
{
	CLEANUP(walk_free) struct walk walk = { .flags = O_DIRECTORY, .dir_mode = mode };

	return walk_to(&walk, path, err) < 0 ? -1 : fd_take(&walk.here);
}

int path_make_dirs(const char *path, mode_t mode, struct err *err)
{
	AUTO_CLOSE int dir = open_dirs(path, mode, err);

	return dir < 0 ? err_wrap(err, "cannot create %s", path) : 0;
}

int path_open_parent(const char *path, const char **name, struct err *err)
{
	AUTO_FREE char *parent = NULL;

	if (*path != '/')
		return err_set(err, "the path is not absolute");
	*name = strrchr(path, '/') + 1;
	parent = xmemdup(path, (size_t)(*name - path));
	return open_dirs(parent, 0755, err);
}

int path_connect(const char *path, struct err *err)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	AUTO_CLOSE int fd = -1;

	if (delegate)
		return delegate(path, PATH_CONNECT, err);
	errno = ENAMETOOLONG;
	if (snprintf(address.sun_path, sizeof(address.sun_path), "%s", path) >=
		    (int)sizeof(address.sun_path) ||
	    (fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)) < 0 ||
	    connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
		return err_sys(err, "%s", path);
	return fd_take(&fd);
}

void path_delegate(int (*open_elsewhere)(const char *path, int flags, struct err *err))
{
	delegate = open_elsewhere;
}
