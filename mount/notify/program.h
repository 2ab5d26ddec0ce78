/* Becoming one of the task's programs: its user, variables and words, and where it is found. */
#pragma once

#include "mount/notify/notify.h"
#include "mount/notify/pinned.h"

/* Everything in it is borrowed. */
struct program {
	const struct notify_command *command; /* for the user, the directory and the environment */
	char *const *argv;
	const struct buf *variables; /* NUL-separated, over the command's environment; or NULL */
	bool is_helper;              /* any but the task's command */
	bool is_quiet;               /* its output is discarded */
	bool in_directory;           /* it starts in the command's `dir` */
	const char *file; /* one of the task's, which is run if it is executable; or NULL */
	pid_t notifier;
};

struct program program_command(const struct notify_command *command, const struct buf *variables);
/* It gets the variables of `pinned` only if it runs as the task's user. */
struct program program_helper(const struct notify_command *command, const char *const *argv,
			      const struct pinned *pinned);

/* Fails if execve() would refuse its words and its environment for their size. */
int program_check_size(const struct program *program, struct err *err);

/* Takes on its user, and gives up what capabilities it is not to have. Exits if it cannot. */
void program_drop_rights(const struct program *program);
/*
 * It is looked for on this process's PATH. Exits with 126 or 127 if it cannot be run. `keep` is a
 * descriptor that is to stay open until then, or -1.
 */
_Noreturn void program_execute(const struct program *program, int keep);
