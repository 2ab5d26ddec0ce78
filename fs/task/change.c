/* What counts as a change, who owes an action on it, and how a failed one is told of. */
#include "fs/task/internal.h"

void change_note(struct task *task, struct block *block, bool had_output)
{
	if (!had_output && !block->lost && (block->spec->lazy || !task->was_whole))
		return;
	block->changed_in = task_generation(task) + 1;
	block->changed_at = clock_to_wall(timer_now());
	block->unheeded = true;
}

unsigned change_flag(const struct block *block)
{
	static const unsigned flags[] = { [CHANGE_RESTART] = REPORT_RESTARTS,
					  [CHANGE_SIGNAL] = REPORT_SIGNALS,
					  [CHANGE_SCRIPT] = REPORT_RUNS_SCRIPTS,
					  [CHANGE_NOOP] = 0 };

	return flags[block->spec->change.mode];
}

uint64_t change_mark(const struct notifier *notifier, const struct block *block)
{
	return block->spec->change.mode == CHANGE_RESTART ? notifier->acted : notifier->told;
}

bool change_is_owed(const struct notifier *notifier, const struct block *block)
{
	return notifier->flags & change_flag(block) &&
	       block->changed_in > change_mark(notifier, block);
}

char *change_describe_failure(enum failure_kind kind, int code, const char *block)
{
	static const char *const texts[FAILURE_KINDS][2] = {
		[FAILURE_EXIT] = { "the new process", "ended before it was ready" },
		[FAILURE_READY] = { "the new process", "was not ready in time" },
		[FAILURE_SCRIPT] = { "change_script", "failed" },
		[FAILURE_SIGNAL] = { "change_signal", "could not be sent" },
		[FAILURE_RESTART] = { "the restart", "failed" },
		[FAILURE_VALIDATE] = { "validate", "failed" },
	};
	AUTO_FREE char *how = code > 0 ? xasprintf(", with exit code %d", code) : xstrdup("");
	bool timed_out = code == FAILURE_TIMED_OUT && kind != FAILURE_READY;

	return xasprintf("%s%s%s %s%s", texts[kind][0], block ? " of " : "", block ? block : "",
			 timed_out ? "ran past its timeout" : texts[kind][1], how);
}

void change_emit(const struct task *task, const char *what, const char *block, const char *error)
{
	if (task->host->event)
		task->host->event(&(struct task_event){ what, task->spec->name,
							task_generation(task), block, error });
}
