/* A program that the notifier runs beside the task's, and kills with its tree at a timeout. */
#pragma once

#include "mount/notify/child.h"

/* Zero-initialise it, and set `changed`. It can be started again once its child is not `alive`. */
struct helper {
	void (*changed)(void);
	struct child child;
	struct timer timer;
	bool timed_out;
};

/* One that cannot be started has failed by the time that this returns. */
void helper_start(struct helper *helper, enum guard_role role, const struct program *program,
		  msec_t timeout_ms);
/*
 * Starts `program` with the words and the timeout of `script`, which is a change_script or a
 * validate of `manifest`.
 */
void helper_start_script(struct helper *helper, enum guard_role role, struct program program,
			 const json_t *script, const json_t *manifest);
void helper_kill(struct helper *helper);

/* Of one that has ended: its exit code, or FAILURE_TIMED_OUT. */
int helper_code(const struct helper *helper);
/* That it failed, in words that can follow its name. They last until the next call. */
const char *helper_failure(const struct helper *helper);

/* `first`, unless it is NULL, and an array's strings, as an argv that borrows them. */
const char **helper_words(const char *first, const json_t *rest);
