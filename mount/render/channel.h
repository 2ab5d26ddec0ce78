/*
 * The stream between the worker and one renderer: numbers, and bytes after their length. The reader
 * names a limit for each. Failure is sticky, and from then on a get gives the least that it may, so
 * a caller checks `failed` once, before it uses what it got. One thread at a time.
 *
 *   renderer                             worker
 *   READY format, or REFUSED text
 *                                        PARSE fields, uid map, gid map
 *   SPEC json, or REFUSED text, or
 *   NEEDS count, (is credential, name)...
 *                                        TASK provider, count, (name, is set, value)...
 *                                        TEMPLATE block, origin, wall time, time limit
 *   QUERY provider, kind, path, count, (name, value)...
 *                                        answer, value
 *   OUTPUT result, timed out, used time, used withdrawn, unwritten (only for a file of
 *          writeToFile's), text, variables, error or names left out
 *
 * USED milliseconds, KiB comes before each last answer. ENDED status is the server's, once the
 * renderer has died.
 */
#pragma once

#include "backend/base/clock.h"
#include "backend/base/json.h"

#include <stdatomic.h>

/* During an upgrade, the last release's worker may be given this release's server. */
#define RENDER_FORMAT 1
/* How often a wait looks at `cancelled`. */
#define CANCEL_CHECK_MS 50

enum render_message {
	RENDER_READY = 1,
	RENDER_REFUSED,
	RENDER_ENDED,
	RENDER_USED,
	RENDER_PARSE,
	RENDER_SPEC,
	RENDER_NEEDS,
	RENDER_TASK,
	RENDER_TEMPLATE,
	RENDER_QUERY,
	RENDER_OUTPUT,
};

struct channel {
	int fd; /* if -1, `out` keeps what is put and `in` is all that there is to get */
	/* These two need a descriptor that does not block. */
	msec_t deadline;              /* by clock_awake(), or 0 */
	const atomic_bool *cancelled; /* or NULL */
	struct buf in, out;
	size_t taken; /* of `in` */
	bool failed;
	struct err err; /* ETIME past the deadline, ECANCELED, or else ECHILD */
};

/* These are sent by the next get, or by channel_flush(). */
void channel_put(struct channel *channel, int64_t number);
void channel_put_bytes(struct channel *channel, const void *data, size_t len);
void channel_put_text(struct channel *channel, const char *text);
void channel_put_json(struct channel *channel, const json_t *json);
void channel_flush(struct channel *channel);

int64_t channel_get(struct channel *channel, int64_t least, int64_t most);
/* Appends to `out`. */
void channel_get_bytes(struct channel *channel, size_t most, struct buf *out);
/* Bytes without a NUL. The caller frees them. */
char *channel_get_text(struct channel *channel, size_t most);
/* NULL on failure. `may_parse` is NULL, or has the text first. */
json_t *channel_get_json(struct channel *channel, size_t most,
			 bool (*may_parse)(const struct buf *text));

/* Fails because of what was got, unless `is_valid`. Returns whether it has not failed. */
bool channel_expect(struct channel *channel, bool is_valid);
void channel_fail(struct channel *channel, int code, const char *format, ...) PRINTF(3, 4);
/* Also closes the descriptor. */
void channel_free(struct channel *channel);
