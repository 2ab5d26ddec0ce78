#include "backend/base/err.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* Formats apart from `err`, so that its old text may be an argument. */
PRINTF(4, 0)
static void fill(struct err *err, int code, const char *cause, const char *format, va_list args)
{
	struct err made = { .code = code };
	size_t len;

	vsnprintf(made.text, sizeof(made.text), format, args);
	len = strlen(made.text);
	if (cause && snprintf(made.text + len, sizeof(made.text) - len, ": %s", cause) < 0)
		made.text[len] = '\0';
	*err = made;
}

int err_set(struct err *err, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	fill(err, 0, NULL, format, args);
	va_end(args);
	return -1;
}

int err_code(struct err *err, int code, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	fill(err, code, NULL, format, args);
	va_end(args);
	return -1;
}

int err_sys(struct err *err, const char *format, ...)
{
	int code = errno;
	char cause[128];
	va_list args;

	va_start(args, format);
	fill(err, code, strerror_r(code, cause, sizeof(cause)), format, args);
	va_end(args);
	if (code == EFBIG || code == EMFILE)
		err_code(err, code, "%s (see ulimit -%c)", err->text, code == EFBIG ? 'f' : 'n');
	errno = code;
	return -1;
}

int err_wrap(struct err *err, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	fill(err, err->code, err->text, format, args);
	va_end(args);
	return -1;
}
