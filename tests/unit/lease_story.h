/*
 * For the engine's tests, which read as stories: the engine, the model server and the model records
 * on a clock that starts at 0. A call takes 10 ms, and a sync 5 ms.
 */
#pragma once

#include "tests/unit/model_records.h"
#include "tests/unit/model_server.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define STORY(function) cmocka_unit_test_setup_teardown(function, story_begin, story_end)

struct story {
	struct engine *engine;
	struct engine_host host;
	struct model_records store;
	struct source source; /* for owners opened from now on */
	msec_t refresh_interval_ms;
	unsigned changes, timers_fired;
	struct buf log;
};

extern struct story story;

int story_begin(void **state);
int story_end(void **state);

msec_t story_now(void);
/* Lets time pass until `time`. */
void story_at(msec_t time);
/* Lets time pass until `secret` has another lease, and returns when that was. */
msec_t story_await_new_lease(const struct secret *secret);
/* Lets time pass until the next call of `op` is sent, and returns when that was. */
msec_t story_await_call(enum call_op op);
/* A new engine on the same records. Open the owners, then call engine_resume(). */
void story_restart(bool cold);

void story_use_auth(const char *json, bool own_login);
struct owner_spec story_spec(const char *id);
struct owner *story_open(const char *id);
struct secret *story_read(struct owner *owner, const char *path);
struct secret *story_write(struct owner *owner, const char *path);
/* A reference and a hold on the current lease, until story_drop(). */
struct lease *story_hold(const struct secret *secret);
void story_drop(struct lease *lease);

/* What the model knows of the current lease, and the current value of a KV secret. */
struct model_grant *story_grant(const struct secret *secret);
const char *story_key(const struct secret *secret);
unsigned story_logged(const char *part);

#define expect_state(secret, wanted) assert_int_equal(secret_view(secret).state, wanted)
#define expect_error(secret, text) assert_string_equal(secret_view(secret).error, text)
