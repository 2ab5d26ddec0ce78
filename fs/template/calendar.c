#include "fs/template/calendar.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#define FRACTION_DIGITS 9

/* The parts of Go's reference time as strftime() has them. A part comes before its own prefixes. */
static const struct {
	const char *reference, *conversion;
	bool whole_word; /* not when a lower-case letter follows */
} parts[] = {
	{ "January", "%B", false },      { "Jan", "%b", true },
	{ "Monday", "%A", false },       { "Mon", "%a", true },
	{ "MST", "UTC", false },         { "01", "%m", false },
	{ "02", "%d", false },           { "03", "%I", false },
	{ "04", "%M", false },           { "05", "%S", false },
	{ "06", "%y", false },           { "002", "%j", false },
	{ "15", "%H", false },           { "1", "%-m", false },
	{ "2006", "%Y", false },         { "2", "%-d", false },
	{ "_2006", "_%Y", false },       { "_2", "%e", false },
	{ "__2", "%_j", false },         { "3", "%-I", false },
	{ "4", "%-M", false },           { "5", "%-S", false },
	{ "PM", "%p", false },           { "pm", "%P", false },
	{ "-070000", "+000000", false }, { "-07:00:00", "+00:00:00", false },
	{ "-0700", "+0000", false },     { "-07:00", "+00:00", false },
	{ "-07", "+00", false },         { "Z070000", "Z", false },
	{ "Z07:00:00", "Z", false },     { "Z0700", "Z", false },
	{ "Z07:00", "Z", false },        { "Z07", "Z", false },
};

static unsigned char byte_at(struct str text, size_t at)
{
	return at < text.len ? (unsigned char)text.data[at] : 0;
}

/* These two return how much of the layout they used, which may be nothing. */
static size_t add_part(struct buf *out, const struct tm *tm, struct str layout)
{
	for (size_t i = 0; i < ARRAY_LEN(parts); i++) {
		struct str reference;

		if (parts[i].reference[0] != layout.data[0])
			continue;
		reference = str_of(parts[i].reference);
		if (!str_starts(layout, reference) ||
		    (parts[i].whole_word && islower(byte_at(layout, reference.len))))
			continue;
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wformat-nonliteral"
		buf_commit(out, strftime(buf_reserve(out, 32), 32, parts[i].conversion, tm));
#pragma GCC diagnostic pop
		return reference.len;
	}
	return 0;
}

/* ".000" has that many digits; ".999" drops final zeros, and the point if nothing is left. */
static size_t add_fraction(struct buf *out, unsigned nanoseconds, struct str layout)
{
	unsigned char digit = byte_at(layout, 1);
	size_t end = 1, count;
	char digits[16];

	if (!str_has_byte(".,", layout.data[0]) || (digit != '0' && digit != '9'))
		return 0;
	while (byte_at(layout, end) == digit)
		end++;
	if (isdigit(byte_at(layout, end)))
		return 0;
	snprintf(digits, sizeof(digits), "%09u", nanoseconds);
	count = end - 1 < FRACTION_DIGITS ? end - 1 : FRACTION_DIGITS;
	while (digit == '9' && count > 0 && digits[count - 1] == '0')
		count--;
	if (count > 0)
		buf_printf(out, "%c%.*s", layout.data[0], (int)count, digits);
	return end;
}

void calendar_format(struct buf *out, int64_t time_ns, struct str layout)
{
	int64_t fraction = time_ns % NS_PER_SECOND;
	time_t seconds = (time_t)(time_ns / NS_PER_SECOND - (fraction < 0));
	struct tm tm;

	if (fraction < 0)
		fraction += NS_PER_SECOND;
	gmtime_r(&seconds, &tm);
	while (layout.len) {
		size_t used = add_part(out, &tm, layout);

		if (!used)
			used = add_fraction(out, (unsigned)fraction, layout);
		if (!used)
			buf_add_char(out, layout.data[used++]);
		layout = str_from(layout, used);
	}
}

int64_t calendar_parse(const char *text)
{
	struct tm tm = { 0 }, zone = { 0 };
	const char *rest = text ? strptime(text, "%Y-%m-%dT%H:%M:%S", &tm) : NULL;
	int64_t fraction = 0, time_ns;

	if (!rest)
		return 0;
	rest += *rest == '.';
	for (int64_t unit = NS_PER_SECOND / 10; isdigit((unsigned char)*rest); unit /= 10)
		fraction += unit * (*rest++ - '0');
	if (!strptime(rest, "%z", &zone) ||
	    __builtin_mul_overflow(timegm(&tm) - zone.tm_gmtoff, NS_PER_SECOND, &time_ns) ||
	    __builtin_add_overflow(time_ns, fraction, &time_ns))
		return 0;
	return time_ns;
}
