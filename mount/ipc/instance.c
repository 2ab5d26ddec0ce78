#include "mount/ipc/instance.h"

#include "backend/base/digest.h"
#include "backend/base/file.h"
#include "backend/base/path.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#define RUN_PREFIX "run-"
#define TEMPORARY_PLACES 3

char *instance_directory(const char *state_dir)
{
	return disk_join(state_dir, DISK_CONTROL);
}

static char *path_of(const char *state_dir, const char *name, const char *suffix)
{
	AUTO_FREE char *directory = instance_directory(state_dir);

	return xasprintf("%s/%s%s", directory, name, suffix);
}

char *instance_new_name(void)
{
	return xasprintf(RUN_PREFIX "%.16s", digest_random().hex);
}

/* An open-file lock, because it can be tested without being taken. */
int instance_lock(const char *state_dir, const char *name, struct err *err)
{
	AUTO_FREE char *directory = instance_directory(state_dir),
		       *path = path_of(state_dir, name, ".lock");
	struct flock lock = { .l_type = F_WRLCK };
	AUTO_CLOSE int fd = -1;

	if (disk_create_root(state_dir, err) < 0 || disk_make_dir(directory, err) < 0)
		return -1;
	fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
	if (fd < 0 || fcntl(fd, F_OFD_SETLK, &lock) < 0)
		return err_sys(err, "cannot lock %s", path);
	return fd_take(&fd);
}

bool instance_is_alive(const char *state_dir, const char *name)
{
	AUTO_FREE char *path = path_of(state_dir, name, ".lock");
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
	struct flock lock = { .l_type = F_RDLCK };

	/* In doubt it lives: the dead have their leases revoked. */
	if (fd < 0)
		return errno != ENOENT;
	return fcntl(fd, F_OFD_GETLK, &lock) < 0 || lock.l_type != F_UNLCK;
}

/* An address holds 108 bytes, so a longer path is reached through a descriptor of its directory. */
static int attach_socket(int socket, const char *state_dir, const char *name, bool to_listen)
{
	AUTO_FREE char *path = path_of(state_dir, name, ".sock"),
		       *parent = instance_directory(state_dir);
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	AUTO_CLOSE int directory = -1;

	if (strlen(path) < sizeof(address.sun_path))
		memcpy(address.sun_path, path, strlen(path));
	else if ((directory = open(parent, O_PATH | O_CLOEXEC)) >= 0)
		snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d/%s.sock",
			 directory, name);
	else
		return -1;
	if (!to_listen)
		return connect(socket, (struct sockaddr *)&address, sizeof(address));
	unlink(path);
	if (bind(socket, (struct sockaddr *)&address, sizeof(address)) < 0 || chmod(path, 0600) < 0)
		return -1;
	return listen(socket, SOMAXCONN);
}

int instance_listen(const char *state_dir, const char *name, struct err *err)
{
	AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

	if (fd < 0 || attach_socket(fd, state_dir, name, true) < 0)
		return err_sys(err, "cannot make the control socket in %s", state_dir);
	return fd_take(&fd);
}

int instance_connect(const char *state_dir, const char *name, struct err *err)
{
	AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

	if (disk_check_root(state_dir, err) < 0)
		return -1;
	/* The directory may have been exchanged since. */
	if (fd >= 0 && attach_socket(fd, state_dir, name, false) == 0)
		return path_check_peer(fd, err) < 0
			       ? err_wrap(err, "refusing the daemon of %s", state_dir)
			       : fd_take(&fd);
	if (errno == ENOENT || errno == ECONNREFUSED)
		return err_code(
			err, ENOENT,
			"no daemon is running for %s; start one with `leasefs mount`, or name "
			"another directory with --state-dir",
			state_dir);
	return err_sys(err, "cannot reach the daemon of %s", state_dir);
}

void instance_remove(const char *state_dir, const char *name)
{
	AUTO_FREE char *socket = path_of(state_dir, name, ".sock"),
		       *lock = path_of(state_dir, name, ".lock");

	unlink(socket);
	if (!streq(name, STATE_DAEMON))
		unlink(lock);
}

/* By their sockets, which are made only once the lock is held. */
int instance_list_runs(const char *state_dir, struct names *names, struct err *err)
{
	AUTO_FREE char *directory = instance_directory(state_dir);
	AUTO_NAMES struct names files = { 0 };

	if (disk_list(directory, &files, err) < 0)
		return -1;
	for (size_t i = 0; i < files.count; i++) {
		size_t len = strcspn(files.at[i], ".");

		if (str_after(files.at[i], RUN_PREFIX) && streq(files.at[i] + len, ".sock"))
			*PUSH(names->at, names->count) = xmemdup(files.at[i], len);
	}
	return 0;
}

/* Somewhere that the task's user can reach, whoever that is. NULL if that place is not set. */
static char *temporary_path(const char *name, size_t index)
{
	const char *places[TEMPORARY_PLACES] = { geteuid() == 0 ? "/run"
								: getenv("XDG_RUNTIME_DIR"),
						 "/tmp", getenv("TMPDIR") };

	return places[index] ? xasprintf("%s/leasefs.%s", places[index], name + strlen(RUN_PREFIX))
			     : NULL;
}

char *instance_make_mountpoint(const char *name, struct err *err)
{
	for (size_t i = 0; i < TEMPORARY_PLACES; i++) {
		AUTO_FREE char *path = temporary_path(name, i);

		if (path && mkdir(path, 0700) == 0)
			return xstrdup(path);
	}
	err_sys(err, "cannot make a directory in /tmp to mount on; name one with --at");
	return NULL;
}

static bool clear_mountpoint(const char *name, void (*unmount)(const char *path))
{
	for (size_t i = 0; i < TEMPORARY_PLACES; i++) {
		AUTO_FREE char *path = temporary_path(name, i);

		if (path && unmount)
			unmount(path);
		if (path && rmdir(path) < 0 && errno == EBUSY)
			return false;
	}
	return true;
}

void instance_clear_dead(const char *state_dir, void (*unmount)(const char *path))
{
	AUTO_NAMES struct names runs = { 0 };
	struct err ignored;

	instance_list_runs(state_dir, &runs, &ignored);
	for (size_t i = 0; i < runs.count; i++)
		if (!instance_is_alive(state_dir, runs.at[i]) &&
		    clear_mountpoint(runs.at[i], unmount))
			instance_remove(state_dir, runs.at[i]);
}
