/* A task may have thousands of blocks in trouble, and the log is everybody's. */
#include "fs/task/internal.h"

#include <stdarg.h>
#include <stdio.h>

#define WINDOW (10 * SECOND)
#define LINES_PER_WINDOW 20

void task_log(struct task *task, const struct block *block, enum log_level level,
	      const char *format, ...)
{
	char message[1200];
	va_list args;

	if (timer_now() >= task->log_window_ends) {
		task->log_window_ends = timer_now() + WINDOW;
		task->lines_logged = 0;
	}
	if (task->lines_logged++ == LINES_PER_WINDOW)
		log_warn(
			"task %s: more has changed than the log takes; `leasefs status` has it all",
			task->spec->name);
	if (task->lines_logged > LINES_PER_WINDOW)
		return;
	va_start(args, format);
	vsnprintf(message, sizeof(message), format, args);
	va_end(args);
	log_at(level, "task %s: %s%s%s", task->spec->name, block ? block->spec->name : "",
	       block ? ": " : "", message);
}
