#include "backend/store/lock.h"

#include "backend/base/clock.h"
#include "backend/base/file.h"
#include "backend/store/disk.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#define PATIENCE (20 * SECOND)

/* Polls, because flock() has no timeout and a stopped holder must not hang a daemon's thread. */
static int take(const char *dir, int operation, msec_t since, struct err *err)
{
	AUTO_CLOSE int fd = disk_open(dir, O_RDONLY | O_DIRECTORY);

	if (fd < 0)
		return err_sys(err, "cannot open %s", dir);
	while (flock(fd, operation | LOCK_NB) < 0) {
		msec_t waited;

		if (errno != EWOULDBLOCK)
			return err_sys(err, "cannot lock %s", dir);
		waited = clock_now() - since;
		if (waited > PATIENCE)
			return err_code(err, ETIMEDOUT,
					"%s has been locked by another process for %d s; "
					"`lslocks` names it",
					dir, (int)(PATIENCE / SECOND));
		usleep(waited < 2 * SECOND ? 500 : 20000);
	}
	return fd_take(&fd);
}

int lock_take(const char *root, bool exclusive, struct err *err)
{
	AUTO_FREE char *dir = disk_join(root, DISK_KEYRING);
	msec_t since = clock_now();
	/* Everybody queues at this gate, so a stream of sharers can't keep an exclusive lock out.
	 */
	int gate = take(root, LOCK_EX, since, err), lock;

	if (gate < 0)
		return -1;
	lock = take(dir, exclusive ? LOCK_EX : LOCK_SH, since, err);
	/* With no keyring yet there is no other holder, and the gate keeps it so. */
	if (lock < 0 && err->code == ENOENT)
		return gate;
	lock_release(&gate);
	return lock;
}

int lock_take_dir(const char *dir, struct err *err)
{
	return take(dir, LOCK_EX, clock_now(), err);
}

void lock_release(int *lock)
{
	/* Closing is not enough if another thread has forked meanwhile. */
	if (*lock >= 0)
		flock(*lock, LOCK_UN);
	fd_close(lock);
}
