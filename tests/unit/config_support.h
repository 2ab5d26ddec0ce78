/* For the tests of mount/config: each runs in a scratch directory, which is its working one. */
#pragma once

#include "fs/task/spec.h"
#include "mount/config/config.h"
#include "tests/unit/state_dir.h"

#define VARIABLES(...) ((char *const[]){ __VA_ARGS__, NULL })

/* Loads `text` as the file c.hcl. The first gives NULL for a bad one; the second fails the test. */
json_t *config_try(const char *text, char *const *environment, struct err *err);
json_t *config_from(const char *text, char *const *environment);
/* The spec of a task with this body, after a trip through its stored form. */
struct task_spec *spec_from(const char *body, char *const *environment);
struct task_spec *spec_after_storing(const json_t *task);

/* `expected` is compact JSON with sorted keys, with ' for " and $PWD for the scratch directory. */
void expect_json(const json_t *value, const char *expected);
