/* Assertions on templates. */
#pragma once

#include "tests/unit/template_rig.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

/* After the headers that it needs. */
#include <cmocka.h>

struct row {
	const char *template, *expected;
};

void assert_renders(struct rig *rig, const char *template, const char *expected);
/* The error holds `part`. */
void assert_fails(struct rig *rig, const char *template, const char *part);

#define EACH_ROW(check, rig, ...)                                                                  \
	do {                                                                                       \
		const struct row rows[] = { __VA_ARGS__ };                                         \
		for (size_t each = 0; each < ARRAY_LEN(rows); each++)                              \
			check(rig, rows[each].template, rows[each].expected);                      \
	} while (0)
