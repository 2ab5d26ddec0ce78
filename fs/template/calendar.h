/* Times as nanoseconds since 1970, written in UTC with Go's layouts. Any thread. */
#pragma once

#include "fs/template/str.h"

#define LAYOUT_RFC3339 "2006-01-02T15:04:05Z07:00"
#define LAYOUT_RFC3339_NANO "2006-01-02T15:04:05.999999999Z07:00"
#define LAYOUT_STRING "2006-01-02 15:04:05.999999999 -0700 MST"
#define NS_PER_MS 1000000
#define NS_PER_SECOND 1000000000

void calendar_format(struct buf *out, int64_t time_ns, struct str layout);
/* RFC 3339. Anything else, and NULL, gives 0. */
int64_t calendar_parse(const char *text);
