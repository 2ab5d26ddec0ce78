/* Time. Deadlines are on the boot clock: a suspend counts, a step of the wall clock does not. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef int64_t msec_t;

#define SECOND ((msec_t)1000)
#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)
/* Later than any deadline, with room to add a duration to it. */
#define NEVER (INT64_MAX / 4)

#define CLOCK_TEXT_SIZE 48

msec_t clock_now(void);
/* Stands still while the host is suspended: for limits on how long a process may take. */
msec_t clock_awake(void);
/* The processor time that the calling thread has used. */
msec_t clock_thread_cpu(void);
/* Since 1970. For display and for deadlines that must outlast a reboot. */
msec_t clock_wall(void);
/* A boot-clock time as a wall-clock time, steady from call to call. Loop thread. */
msec_t clock_to_wall(msec_t at);
/* How far a time namespace puts clock_now() ahead of the host's boot clock. Loop thread. */
msec_t clock_namespace_offset(void);
/* Names this boot, and so the clock that clock_now() reads. Loop thread. */
const char *clock_boot_id(void);

/* These return `text`. "2026-01-02T03:04:05Z", the same with milliseconds, and "1h 5m". */
const char *clock_format_wall(msec_t wall, char text[CLOCK_TEXT_SIZE]);
const char *clock_format_wall_ms(msec_t wall, char text[CLOCK_TEXT_SIZE]);
const char *clock_format_duration(msec_t duration, char text[CLOCK_TEXT_SIZE]);

/* Go's durations ("1h30m", "0.5s", "250ms"), "d" for days, or bare seconds. False if malformed. */
bool clock_parse_duration(const char *text, msec_t *duration);

static inline msec_t msec_min(msec_t a, msec_t b)
{
	return a < b ? a : b;
}

static inline msec_t msec_max(msec_t a, msec_t b)
{
	return a > b ? a : b;
}
