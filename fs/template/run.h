/*
 * One rendering: its memory, its limits and its first error. Failure is sticky. From then on every
 * check here is false and every new value unknown, so callers only have to stop their loops.
 */
#pragma once

#include "backend/base/limits.h"
#include "fs/template/tree.h"

/* For all the values that one rendering makes. */
#define LIMIT_TEMPLATE_MEMORY (64 * MIB)

struct growing {
	char *data;
	size_t len, capacity;
};

/* Where in an env file's text an action printed something. */
struct span {
	uint32_t start, end;
	uint32_t action; /* its offset in the template */
	bool bare;
};

/* In the order of the text. */
struct spans {
	struct span *at;
	size_t count;
};

/* A file of writeToFile's, so far. */
struct written {
	struct buf bytes;
	bool is_written;
	uint32_t unplanned; /* where its last call is, if that had other owners or mode; else 0 */
};

struct run {
	const struct template *template;
	const struct template_input *input;
	struct template_output *output;
	struct err *err;
	uint32_t at;          /* the offset in the template that an error would point to */
	const char *function; /* the one being called, or NULL */
	bool failed;
	bool incomplete;
	/* A change to a map was passed over as unknown, so no container can be relied on. */
	bool maps_unknown;

	struct pool pool;
	size_t other_memory, memory_limit;
	struct growing growing;
	struct dict *dicts;

	size_t steps;
	size_t work; /* since the clock was last read */
	msec_t deadline;
	unsigned calls, depth;
	struct value *variables; /* of the template being executed */

	struct value scratch;
	struct value fetched; /* a map of the secrets already converted */
	struct spans hidden;  /* what is not public */
	struct spans foreign; /* what the author did not write */
	const char **unset; /* what is wrong with each variable that `value.unset` counts, from 1 */
	size_t unset_count;
	struct written *written; /* one for each of the template's `writes`, or NULL */

	/* Of template_plan_writes(), which knows no secret, and nothing of the host. */
	json_t *plan;     /* or NULL */
	bool explores;    /* it also runs each branch that a secret decides on */
	bool plan_failed; /* in writeToFile, or by the time limit */
};

/* Returns unknown. The arguments must not come from a value that is not public. */
struct value run_fail(struct run *run, const char *format, ...) PRINTF(2, 3);
/* Fails with what `absent` was sought as, and what there is instead. */
struct value run_fail_absent(struct run *run, const struct value *absent);
/* False, having failed, if `value` is absent and the template does not allow that. */
bool run_present(struct run *run, const struct value *value);
/* False, having failed, if `value` was made from a variable that should be set. */
bool run_is_set(struct run *run, const struct value *value);

/* After each statement. A plan goes on past an error, which may be in a branch that never runs. */
void run_forgive(struct run *run);

/* What its values take now. */
size_t run_memory(const struct run *run);

/* Each is false, having failed, past its limit. One statement, call or turn of a loop: */
bool run_step(struct run *run);
/* Time for about `bytes` bytes of copying: */
bool run_work(struct run *run, size_t bytes);
/* `bytes` more of memory: */
bool run_afford(struct run *run, size_t bytes);
/* A text of `len` bytes: */
bool run_fits(struct run *run, size_t len);
/* Visiting a value inside `depth` others, which may be a cycle: */
bool run_visit(struct run *run, unsigned depth);

void run_free(struct run *run);
