#include "backend/base/file.h"

#include "backend/base/limits.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

void fd_close(int *fd)
{
	int saved_errno = errno;

	if (*fd >= 0)
		close(*fd);
	*fd = -1;
	errno = saved_errno;
}

int fd_take(int *fd)
{
	int taken = *fd;

	*fd = -1;
	return taken;
}

int file_read_fd(int fd, const char *name, size_t limit, struct buf *out, struct err *err)
{
	for (size_t total = 0; total <= limit;) {
		size_t chunk = total < 4096 ? 4096 : total < MIB ? total : MIB;
		ssize_t got = read(fd, buf_reserve(out, chunk), chunk);

		if (got == 0)
			return 0;
		if (got < 0 && errno == EINTR)
			continue;
		if (got < 0)
			return err_sys(err, "%s", name);
		buf_commit(out, (size_t)got);
		total += (size_t)got;
	}
	if (limit % MIB == 0)
		return err_code(err, EFBIG, "%s: larger than the limit of %zu MiB", name,
				(size_t)(limit / MIB));
	return err_code(err, EFBIG, "%s: larger than the limit of %zu bytes", name, limit);
}

int file_read_at(int dir, const char *path, size_t limit, struct buf *out, struct err *err)
{
	AUTO_CLOSE int fd = openat(dir, path, O_RDONLY | O_CLOEXEC | O_NOCTTY);

	if (fd < 0)
		return err_sys(err, "%s", path);
	return file_read_fd(fd, path, limit, out, err);
}

int file_read(const char *path, size_t limit, struct buf *out, struct err *err)
{
	return file_read_at(AT_FDCWD, path, limit, out, err);
}

bool file_holds(int fd, const struct buf *data)
{
	AUTO_BUF struct buf found = { 0 };
	struct err ignored;

	return file_read_fd(fd, "", data->len, &found, &ignored) == 0 && buf_equal(&found, data);
}

int file_write_all(int fd, const void *data, size_t len)
{
	for (size_t done = 0; done < len;) {
		ssize_t wrote = write(fd, (const char *)data + done, len - done);

		if (wrote < 0 && errno != EINTR)
			return -1;
		if (wrote > 0)
			done += (size_t)wrote;
	}
	return 0;
}

char *file_absolute(const char *path)
{
	AUTO_FREE char *here = path[0] == '/' ? NULL : getcwd(NULL, 0);

	return here ? xasprintf("%s/%s", streq(here, "/") ? "" : here, path) : xstrdup(path);
}

char *file_beside_program(const char *program, const char *name)
{
	AUTO_FREE char *real = realpath(program, NULL);
	const char *path = real ? real : program;

	return xasprintf("%.*s%s", (int)(basename(path) - path), path, name);
}

void close_all_but(const int *keep, size_t count)
{
	for (unsigned from = STDERR_FILENO + 1;;) {
		unsigned next = ~0U;

		for (size_t i = 0; i < count; i++)
			if (keep[i] >= (int)from && (unsigned)keep[i] < next)
				next = (unsigned)keep[i];
		if (next > from)
			close_range(from, next - 1, 0);
		if (next == ~0U)
			return;
		from = next + 1;
	}
}

int file_in_memory(const void *data, size_t len, struct err *err)
{
	AUTO_CLOSE int fd = memfd_create("leasefs-file", MFD_CLOEXEC);

	if (fd < 0 || file_write_all(fd, data, len) < 0)
		return err_sys(err, "cannot write to shared memory");
	return fd_take(&fd);
}

int file_read_whole(int fd, struct buf *out, struct err *err)
{
	const size_t chunk = 16 * 1024UL;
	ssize_t got;

	for (off_t at = 0; (got = pread(fd, buf_reserve(out, chunk), chunk, at)) > 0; at += got)
		buf_commit(out, (size_t)got);
	return got < 0 ? err_sys(err, "cannot read shared memory") : 0;
}

int file_resolve_dir(int dir, const char *path, unsigned resolve)
{
	struct open_how how = { .flags = O_PATH | O_DIRECTORY | O_CLOEXEC, .resolve = resolve };

	return (int)syscall(SYS_openat2, dir, path, &how, sizeof(how));
}

int file_open_dir(int parent, const char *name)
{
	return openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}
