#include "mount/keeper/inspect.h"

#include "backend/base/file.h"
#include "backend/base/process.h"
#include "backend/base/procfs.h"
#include "mount/keeper/requests.h"

#include <fcntl.h>

#define INSPECT_LIMIT_S 2

int inspect_open_dir(const struct sandbox_process *process, struct err *err)
{
	AUTO_FREE char *path = xasprintf("/proc/%d", process->pid);
	AUTO_CLOSE int dir = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (dir < 0)
		err_sys(err, "%s", path);
	return sandbox_process_check(process, err) < 0 ? -1 : fd_take(&dir);
}

bool inspect_is_host(uint64_t mount_namespace)
{
	static const char *const hosts[] = { "/proc/self/ns/mnt", "/proc/1/ns/mnt" };
	struct stat info;

	for (size_t i = 0; i < ARRAY_LEN(hosts); i++)
		if (stat(hosts[i], &info) == 0 && info.st_ino == mount_namespace)
			return true;
	return false;
}

int inspect_process(struct sandbox_process *process, struct stat *owner, struct err *err)
{
	AUTO_CLOSE int dir = inspect_open_dir(process, err);
	struct procfs_entry entry;
	struct stat mounts;

	if (dir < 0)
		return -1;
	if ((owner && fstat(dir, owner) < 0) || fstatat(dir, "ns/mnt", &mounts, 0) < 0 ||
	    !procfs_read(process->pid, &entry)) {
		err_sys(err, "cannot inspect process %d", process->pid);
		sandbox_process_check(process, err);
		return -1;
	}
	process->started = entry.started;
	process->mount_namespace = mounts.st_ino;
	process->on_host = inspect_is_host(mounts.st_ino);
	return sandbox_process_check(process, err);
}

/* One that cannot be opened is left out, and the worker takes it to map nothing. */
static void add_id_maps(const struct sandbox_process *process, struct request_in_hand *request)
{
	struct stat ours, theirs;
	struct err ignored;
	AUTO_CLOSE int dir = inspect_open_dir(process, &ignored);

	if (stat("/proc/self/ns/user", &ours) < 0 ||
	    (fstatat(dir, "ns/user", &theirs, 0) == 0 && theirs.st_ino == ours.st_ino))
		return;
	request->reply.process.has_own_ids = true;
	requests_reply_with(request, openat(dir, "uid_map", O_RDONLY | O_CLOEXEC));
	requests_reply_with(request, openat(dir, "gid_map", O_RDONLY | O_CLOEXEC));
}

/* A process can stall in exec(), and with it whoever reads its state. */
int inspect_caller(struct keeper *keeper UNUSED, struct request_in_hand *request, struct err *err)
{
	struct sandbox_process *process = &request->reply.process;
	int result;

	alarm(INSPECT_LIMIT_S);
	result = sandbox_process_pin(request->message.number, process, err);
	if (result == 0 && (result = inspect_process(process, NULL, err)) == 0)
		add_id_maps(process, request);
	fd_close(&process->pidfd);
	return result;
}

/* The thread waits in open(), so its process is not in exec(). */
int inspect_reader(struct keeper *keeper UNUSED, struct request_in_hand *request,
		   struct err *err UNUSED)
{
	request->reply.number = process_with_program(request->message.number, request->reply.text);
	return 0;
}
