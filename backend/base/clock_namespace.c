/* Apart from clock.c, whose calendar functions would bloat the static notifier. */
#include "backend/base/clock.h"
#include "backend/base/file.h"

#include <string.h>

static msec_t read_offset(void)
{
	AUTO_BUF struct buf text = { 0 };
	struct err err;
	msec_t seconds;
	const char *line;
	char *rest;

	if (file_read("/proc/self/timens_offsets", 4096, &text, &err) < 0)
		return 0;
	line = strstr(buf_str(&text), "boottime");
	if (!line)
		return 0;
	seconds = strtoll(line + strlen("boottime"), &rest, 10);
	return seconds * SECOND + strtoll(rest, NULL, 10) / 1000000;
}

msec_t clock_namespace_offset(void)
{
	static msec_t offset = NEVER;

	if (offset == NEVER)
		offset = read_offset();
	return offset;
}
