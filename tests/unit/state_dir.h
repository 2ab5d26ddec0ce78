/* A scratch directory for the tests of what leasefs keeps on disk. */
#pragma once

#include "backend/store/store.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include <cmocka.h>

/* Each test runs in a new working directory, where the state directory does not exist yet. */
#define IN_SCRATCH(test) cmocka_unit_test_setup_teardown(test, scratch_enter, scratch_leave)
#define STATE_DIR "var/leasefs"

int scratch_enter(void **unused);
int scratch_leave(void **unused);

void write_file(const char *path, const char *text);
/* Changes one byte in place. A negative `offset` counts from the end. */
void patch_file(const char *path, long offset, char xor_with);
/* How many paths match the shell pattern. */
size_t count_files(const char *pattern);

/* Stores the one field "v". */
void put_value(const char *path, const char *value);
void lose_active_key(void);

void assert_contains(const char *text, const char *part);
