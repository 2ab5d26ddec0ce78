#include "backend/base/clock.h"

#include "backend/base/file.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#define LONGEST_DURATION (36500 * DAY)

static msec_t read_clock(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (msec_t)now.tv_sec * SECOND + now.tv_nsec / 1000000;
}

msec_t clock_now(void)
{
	return read_clock(CLOCK_BOOTTIME);
}

msec_t clock_awake(void)
{
	return read_clock(CLOCK_MONOTONIC);
}

msec_t clock_thread_cpu(void)
{
	return read_clock(CLOCK_THREAD_CPUTIME_ID);
}

msec_t clock_wall(void)
{
	return read_clock(CLOCK_REALTIME);
}

msec_t clock_to_wall(msec_t at)
{
	static msec_t offset;
	msec_t measured = clock_wall() - clock_now();

	if (imaxabs(measured - offset) > SECOND / 4)
		offset = measured;
	return at + offset;
}

const char *clock_boot_id(void)
{
	static char id[40];
	AUTO_BUF struct buf text = { 0 };
	struct err err;

	if (!id[0] && file_read("/proc/sys/kernel/random/boot_id", sizeof(id), &text, &err) == 0)
		snprintf(id, sizeof(id), "%.36s", buf_str(&text));
	return id;
}

const char *clock_format_wall(msec_t wall, char text[CLOCK_TEXT_SIZE])
{
	time_t seconds = (time_t)(wall / SECOND);
	struct tm parts = { 0 };

	gmtime_r(&seconds, &parts);
	strftime(text, CLOCK_TEXT_SIZE, "%Y-%m-%dT%H:%M:%SZ", &parts);
	return text;
}

const char *clock_format_wall_ms(msec_t wall, char text[CLOCK_TEXT_SIZE])
{
	size_t zone = strlen(clock_format_wall(wall, text)) - 1;

	snprintf(text + zone, CLOCK_TEXT_SIZE - zone, ".%03dZ", (int)(wall % SECOND));
	return text;
}

static const struct unit {
	const char *name;
	double ms;
} units[] = {
	{ "ms", 1 },     { "d", DAY },   { "h", HOUR },  { "m", MINUTE },
	{ "s", SECOND }, { "us", 1e-3 }, { "µs", 1e-3 }, { "ns", 1e-6 },
};

const char *clock_format_duration(msec_t duration, char text[CLOCK_TEXT_SIZE])
{
	static const msec_t sizes[] = { DAY, HOUR, MINUTE, SECOND };
	static const char names[] = "dhms";

	for (size_t i = 0; i < ARRAY_LEN(sizes); i++) {
		msec_t whole = duration / sizes[i];
		msec_t rest = i + 1 < ARRAY_LEN(sizes) ? duration % sizes[i] / sizes[i + 1] : 0;

		if (whole <= 0)
			continue;
		if (rest)
			snprintf(text, CLOCK_TEXT_SIZE, "%" PRId64 "%c %" PRId64 "%c", whole,
				 names[i], rest, names[i + 1]);
		else
			snprintf(text, CLOCK_TEXT_SIZE, "%" PRId64 "%c", whole, names[i]);
		return text;
	}
	snprintf(text, CLOCK_TEXT_SIZE, "%" PRId64 "%s", msec_max(duration, 0),
		 duration > 0 ? "ms" : "s");
	return text;
}

/* Digits with an optional fraction: strtod() would also take signs, exponents and "inf". */
static const char *parse_decimal(const char *text, double *number)
{
	double scale = 1;
	bool any = false;

	for (*number = 0; isdigit((unsigned char)*text); text++, any = true)
		*number = *number * 10 + (*text - '0');
	if (*text == '.')
		for (text++; isdigit((unsigned char)*text); text++, any = true)
			*number += (*text - '0') * (scale /= 10);
	return any ? text : NULL;
}

static const char *parse_unit(const char *text, double *ms)
{
	for (size_t i = 0; i < ARRAY_LEN(units); i++) {
		const char *rest = str_after(text, units[i].name);

		*ms = units[i].ms;
		if (rest)
			return rest;
	}
	return NULL;
}

bool clock_parse_duration(const char *text, msec_t *duration)
{
	const char *at = text;
	double total = 0;

	do {
		double number, unit = SECOND;
		const char *end = parse_decimal(at, &number);

		if (end && (*end || at != text))
			end = parse_unit(end, &unit);
		if (!end)
			return false;
		total += number * unit;
		at = end;
	} while (*at);
	if (total > (double)LONGEST_DURATION)
		return false;
	*duration = (msec_t)(total + 0.5);
	return true;
}
