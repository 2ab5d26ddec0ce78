#include "backend/base/sysctl.h"

#include "backend/base/file.h"

/* The kernel rounds a shorter one up. */
#define LEAST_FUSE_TIMEOUT_MS (15 * SECOND)
/* For a worker that is replaced meanwhile. */
#define FUSE_MARGIN_MS (5 * SECOND)

long sysctl_read(const char *path)
{
	AUTO_BUF struct buf text = { 0 };
	struct err err;

	if (file_read(path, 32, &text, &err) < 0)
		return 0;
	return *buf_str(&text) == 'Y' ? 1 : strtol(buf_str(&text), NULL, 10);
}

msec_t sysctl_longest_fuse_wait(const char **setting)
{
	msec_t usual = sysctl_read("/proc/sys/fs/fuse/default_request_timeout") * SECOND;
	msec_t most = sysctl_read("/proc/sys/fs/fuse/max_request_timeout") * SECOND;
	bool capped = most && (!usual || most <= usual);

	*setting = capped ? "max_request_timeout" : "default_request_timeout";
	if (!usual && !most)
		return NEVER;
	return msec_max(capped ? most : usual, LEAST_FUSE_TIMEOUT_MS) - FUSE_MARGIN_MS;
}
