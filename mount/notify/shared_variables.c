#include "mount/notify/shared_variables.h"

#include "backend/base/file.h"
#include "backend/base/limits.h"
#include "backend/base/log.h"
#include "backend/base/path.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define NAME "leasefs-variables"
#define NAME_IN_PROC "/memfd:" NAME " (deleted)"
#define SEALS (F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE)
#define LONGEST (2 * LIMIT_SANDBOX_OUTPUT_BYTES)

static int shared = -1;

bool shared_variables_exist(void)
{
	return shared >= 0;
}

void shared_variables_put(const struct buf *variables, const char *dir)
{
	AUTO_FREE char *last = xasprintf("LEASEFS_DIR=%s", dir);
	AUTO_CLOSE int fd = memfd_create(NAME, MFD_CLOEXEC | MFD_ALLOW_SEALING);

	/* Its number stays, so that a reader always finds one. */
	if (fd < 0 || file_write_all(fd, variables->data, variables->len) < 0 ||
	    file_write_all(fd, last, strlen(last) + 1) < 0 || fcntl(fd, F_ADD_SEALS, SEALS) < 0 ||
	    (shared >= 0 && dup3(fd, shared, O_CLOEXEC) < 0))
		log_warn("cannot share the variables with leasefs-runtime: %s", strerror(errno));
	else if (shared < 0)
		shared = fd_take(&fd);
}

/* The process may be hostile, and only a memfd can have seals: so no file of the host is read. */
static bool read_sealed(int descriptors, const char *number, struct buf *variables)
{
	AUTO_CLOSE int named = openat(descriptors, number, O_PATH | O_CLOEXEC), fd = -1;
	AUTO_FREE char *again = xasprintf("/proc/self/fd/%d", named);
	struct statx info;
	struct err ignored;
	int seals;

	if (statx(named, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE, &info) < 0 ||
	    !S_ISREG(info.stx_mode) || !path_links_to(AT_FDCWD, again, NAME_IN_PROC))
		return false;
	fd = open(again, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	seals = fcntl(fd, F_GET_SEALS);
	buf_free(variables);
	return seals >= 0 && (seals & SEALS) == SEALS &&
	       file_read_fd(fd, NAME, LONGEST, variables, &ignored) == 0;
}

bool shared_variables_get(pid_t pid, struct buf *variables)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/fd", pid);
	DIR *dir = opendir(path);
	bool found = false;

	for (const struct dirent *entry; dir && !found && (entry = readdir(dir));)
		found = path_links_to(dirfd(dir), entry->d_name, NAME_IN_PROC) &&
			read_sealed(dirfd(dir), entry->d_name, variables);
	if (dir)
		closedir(dir);
	return found;
}
