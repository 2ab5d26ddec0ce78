#include "mount/notify/nomad_log.h"

#include "backend/base/clock.h"
#include "backend/base/file.h"

#include <dirent.h>
#include <poll.h>
#include <sys/stat.h>

#define LONGEST_WAIT_MS (2 * SECOND)
#define PAUSE_MS 10

int64_t nomad_log_size(void)
{
	const char *shared = getenv("NOMAD_ALLOC_DIR"), *task = getenv("NOMAD_TASK_NAME");
	AUTO_FREE char *path = shared && task ? xasprintf("%s/logs", shared) : NULL;
	AUTO_FREE char *prefix = path ? xasprintf("%s.stderr.", task) : NULL;
	DIR *dir = path ? opendir(path) : NULL;
	int64_t size = -1;
	struct stat info;

	if (!dir)
		return -1;
	for (const struct dirent *entry; (entry = readdir(dir));)
		if (str_after(entry->d_name, prefix) &&
		    fstatat(dirfd(dir), entry->d_name, &info, 0) == 0)
			size = (size < 0 ? 0 : size) + info.st_size;
	closedir(dir);
	return size;
}

void nomad_log_await(int64_t size)
{
	msec_t deadline = clock_awake() + LONGEST_WAIT_MS;

	while (nomad_log_size() == size && clock_awake() < deadline)
		poll(NULL, 0, PAUSE_MS);
}
