/*
 * An error travels up, gains context and is printed once, at the top. It never holds a secret.
 * A function that takes a `struct err *` fills it in when it returns -1 or NULL.
 */
#pragma once

#include "backend/base/mem.h"

struct err {
	int code; /* an errno for callers that tell causes apart, or 0 */
	char text[1020];
};

/* All return -1, so that `return err_set(...)` fails the caller. */
int err_set(struct err *err, const char *format, ...) PRINTF(2, 3);
int err_code(struct err *err, int code, const char *format, ...) PRINTF(3, 4);
/* Appends ": " and what errno says, and keeps errno as the code. */
int err_sys(struct err *err, const char *format, ...) PRINTF(2, 3);
/* Puts context and ": " in front. */
int err_wrap(struct err *err, const char *format, ...) PRINTF(2, 3);
