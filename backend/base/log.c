#include "backend/base/log.h"

#include "backend/base/clock.h"
#include "backend/base/log_output.h"
#include "backend/base/text.h"

#include <errno.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *const level_names[] = { "error", "warn", "info", "debug" };

static const char *program = "leasefs";

static void format_text(struct buf *line, enum log_level level, const char *message)
{
	buf_printf(line, "%s: %s", program, level == LOG_LEVEL_WARN ? "warning: " : "");
	text_add_printable(line, message);
	buf_add_char(line, '\n');
}

static void format_timed(struct buf *line, enum log_level level, const char *message)
{
	char time[CLOCK_TEXT_SIZE];

	buf_printf(line, "%s ", clock_format_wall_ms(clock_wall(), time));
	format_text(line, level, message);
}

static void format_json(struct buf *line, enum log_level level, const char *message)
{
	char time[CLOCK_TEXT_SIZE];

	buf_printf(line, "{\"time\":\"%s\",\"level\":\"%s\",\"message\":",
		   clock_format_wall_ms(clock_wall(), time), level_names[level]);
	text_add_json_string(line, message, strlen(message));
	buf_add_str(line, "}\n");
}

/* A pointer, so that the static notifier links none of libc's calendar, a seventh of its size. */
static void (*_Atomic format_line)(struct buf *, enum log_level, const char *) = format_text;
static _Atomic enum log_level threshold = LOG_LEVEL_INFO;
static bool timed;
static void (*line_sink)(const char *line, size_t len);

void log_set_program(const char *name)
{
	program = name;
}

void log_configure(enum log_level level, enum log_format format)
{
	threshold = level;
	format_line = format == LOG_FORMAT_JSON ? format_json : timed ? format_timed : format_text;
}

/* The variable is inherited by processes whose standard error is something else. */
void log_want_time(void)
{
	struct stat info = { 0 };
	char stream[48];

	fstat(STDERR_FILENO, &info);
	snprintf(stream, sizeof(stream), "%ju:%ju", (uintmax_t)info.st_dev, (uintmax_t)info.st_ino);
	timed = !streq(getenv("JOURNAL_STREAM"), stream);
}

void log_set_sink(void (*sink)(const char *line, size_t len))
{
	line_sink = sink;
}

void log_at(enum log_level level, const char *format, ...)
{
	AUTO_BUF struct buf line = { 0 };
	int saved_errno = errno;
	char message[2048];
	va_list args;

	if (level > threshold)
		return;
	va_start(args, format);
	vsnprintf(message, sizeof(message), format, args);
	va_end(args);
	format_line(&line, level, message);
	if (line_sink)
		line_sink(line.data, line.len);
	else
		log_output(line.data, line.len, level == LOG_LEVEL_ERROR);
	errno = saved_errno;
}

static void report_loss(size_t lines)
{
	log_error("the log was too slow, and lost %zu lines", lines);
}

void log_set_pace(enum log_pace pace)
{
	log_output_set_pace(pace, report_loss);
}

bool log_output_was_written(void)
{
	if (fflush(stdout) == 0 && !ferror(stdout))
		return true;
	log_error("cannot write the output: %s", strerror(errno));
	return false;
}
