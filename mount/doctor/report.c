#include "mount/doctor/report.h"

#include "backend/base/text.h"

#include <stdarg.h>

static void print_line(struct report *report, const char *start, const char *format,
		       va_list arguments) PRINTF(3, 0);

static void print_line(struct report *report, const char *start, const char *format,
		       va_list arguments)
{
	AUTO_BUF struct buf line = { 0 };
	AUTO_FREE char *text = NULL;

	if (vasprintf(&text, format, arguments) < 0)
		abort();
	text_add_printable(&line, text);
	fprintf(report->out, "%s%s\n", start, buf_str(&line));
	fflush(report->out);
}

void report_heading(struct report *report, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	print_line(report, "", format, arguments);
	va_end(arguments);
}

void report_finding(struct report *report, enum severity severity, const char *format, ...)
{
	static const char *const plain[] = { "  ok    ", "  warn  ", "  FAIL  " };
	static const char *const coloured[] = { "  \033[32mok\033[0m    ",
						"  \033[33mwarn\033[0m  ",
						"  \033[1;31mFAIL\033[0m  " };
	va_list arguments;

	report->counts[severity]++;
	va_start(arguments, format);
	print_line(report, (report->colour ? coloured : plain)[severity], format, arguments);
	va_end(arguments);
}

void report_remedy(struct report *report, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	print_line(report, "        fix: ", format, arguments);
	va_end(arguments);
}

void report_summary(struct report *report)
{
	unsigned problems = report->counts[SEVERITY_PROBLEM];
	unsigned warnings = report->counts[SEVERITY_WARNING];

	fprintf(report->out, "\n%u problem%s, %u warning%s\n", problems, text_plural(problems),
		warnings, text_plural(warnings));
}
