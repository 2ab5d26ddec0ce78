/* Apart from clock.c, whose calendar functions would bloat the static notifier. */
#include "backend/base/clock.h"
#include "backend/base/file.h"

#include <string.h>

static msec_t read_offset(void)
{
	AUTO_BUF struct buf text = { 0 };
	struct err err;
	msec_t seconds;
	char *at;

	if (file_read("/proc/self/timens_offsets", 4096, &text, &err) < 0)
		return 0;
	at = strstr(buf_str(&text), "boottime");
	if (!at)
		return 0;
	seconds = strtoll(at + strlen("boottime"), &at, 10);
	return seconds * SECOND + strtoll(at, NULL, 10) / 1000000;
}

msec_t clock_namespace_offset(void)
{
	static msec_t offset = NEVER;

	if (offset == NEVER)
		offset = read_offset();
	return offset;
}
