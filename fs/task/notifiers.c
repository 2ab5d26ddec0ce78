/* The task's notifiers, as their reports (report.h) tell of them. */
#include "fs/task/internal.h"

#include <errno.h>
#include <string.h>

/* The least that a change waits for a notifier which Nomad is restarting. */
#define RESTART_TIME (30 * SECOND)

static void remove_notifier(struct task *task, struct notifier *notifier)
{
	TAILQ_REMOVE(&task->notifiers, notifier, link);
	free(notifier->key);
	free(notifier->error);
	free(notifier);
	task->unsaved = true;
}

void notifiers_free(struct task *task)
{
	for (struct notifier *notifier = TAILQ_FIRST(&task->notifiers), *next; notifier;
	     notifier = next) {
		next = TAILQ_NEXT(notifier, link);
		remove_notifier(task, notifier);
	}
}

struct notifier *notifier_add(struct task *task, int id, const char *key)
{
	struct notifier *notifier = NEW(struct notifier);

	*notifier = (struct notifier){ .id = id, .key = xstrdup(key) };
	TAILQ_INSERT_TAIL(&task->notifiers, notifier, link);
	return notifier;
}

static struct notifier *on_line(const struct task *task, uint64_t line)
{
	struct notifier *notifier;

	TAILQ_FOREACH(notifier, &task->notifiers, link)
		if (notifier->line == line)
			return notifier;
	return NULL;
}

bool notifiers_are_present(const struct task *task)
{
	const struct notifier *notifier;

	TAILQ_FOREACH(notifier, &task->notifiers, link)
		if (notifier->line)
			return true;
	return false;
}

/* The last generation before a change that it could act on, and that nobody has. */
static uint64_t first_mark(const struct task *task, unsigned flags)
{
	uint64_t mark = task_generation(task);

	EACH_BLOCK(task, block)
		if (block->unheeded && flags & change_flag(block) && block->changed_in <= mark)
			mark = block->changed_in - 1;
	return mark;
}

static struct notifier *add_for(struct task *task, const struct report *report)
{
	struct notifier *notifier, *absent = on_line(task, 0);
	uint64_t ids = 1;
	int count = 0;

	TAILQ_FOREACH(notifier, &task->notifiers, link) {
		ids |= UINT64_C(1) << notifier->id;
		count++;
		notifier->succeeded |= !notifier->line;
	}
	if (count >= LIMIT_NOTIFIERS && !absent)
		return NULL;
	if (count >= LIMIT_NOTIFIERS)
		remove_notifier(task, absent);
	notifier = notifier_add(task, __builtin_ctzll(~ids), report->key);
	if (!streq(report->key, REPORT_KEY_COMMAND))
		notifier->acted = notifier->told = first_mark(task, report->flags);
	return notifier;
}

static struct notifier *join(struct task *task, uint64_t line, pid_t pid,
			     const struct report *report)
{
	struct notifier *notifier;

	TAILQ_FOREACH(notifier, &task->notifiers, link)
		if (!notifier->line && streq(notifier->key, report->key))
			break;
	if (!notifier && !(notifier = add_for(task, report)))
		return NULL;
	notifier->line = line;
	notifier->pid = pid;
	notifier->has_begun = notifier->succeeded = false;
	notifier->away_until = 0;
	generation_set_follower(task, pid, false);
	/* With no value to fall back on, a new start is worth a new try. */
	EACH_BLOCK(task, block)
		if (!block->output)
			rejection_lift(task, block);
	return notifier;
}

static void set_failure(struct task *task, struct notifier *notifier, uint64_t generation,
			const struct report_failure *failure)
{
	const char *block =
		map_get_str(&task->blocks_by_name, failure->block) ? failure->block : NULL;
	char *error =
		failure->kind ? change_describe_failure(failure->kind, failure->code, block) : NULL;

	if (error && (!streq(error, notifier->error) || generation != notifier->failed)) {
		task_log(task, NULL, LOG_LEVEL_WARN, "%s", error);
		change_emit(task, "action-failed", block, error);
	}
	task->unsaved |= !streq(error, notifier->error);
	free(notifier->error);
	notifier->error = error;
	notifier->failure = failure->kind;
	notifier->failed = generation;
}

static void ask_for_restart(struct task *task)
{
	free(task->restart_refusal);
	task->restart_refusal = NULL;
	task->answers++;
	if (task->spec->restart_by_nomad && task->host->cluster)
		task->host->cluster->restart(task);
	else
		task_restart_refused(task, "there is no Nomad to ask");
}

void task_restart_refused(struct task *task, const char *why)
{
	free(task->restart_refusal);
	task->restart_refusal = xstrdup(why);
	task->answers++;
	task->unsaved = true;
	task_wake(task);
}

/* A number from another life of the task is no news. */
static uint64_t known(const struct task *task, uint64_t generation, uint64_t otherwise)
{
	return generation && generation <= task_generation(task) ? generation : otherwise;
}

static void take_report(struct task *task, struct notifier *notifier, const struct report *report)
{
	const struct notifier was = *notifier;

	notifier->has_begun |= report->acted || report->failure.kind;
	/* A turn passes to the notifier that Nomad starts next. */
	notifier->flags = report->flags | (notifier->has_begun ? 0 : was.flags & REPORT_WANTS_TURN);
	notifier->overran &= (notifier->flags & REPORT_WANTS_TURN) != 0;
	notifier->acted = known(task, report->acted, was.acted);
	notifier->told = known(task, report->told, was.told);
	notifier->trying = known(task, report->trying, 0);
	notifier->restart = report->restart;
	set_failure(task, notifier, known(task, report->failed, 0), &report->failure);
	if (notifier->restart && notifier->restart != was.restart)
		ask_for_restart(task);
	task->unsaved |= notifier->flags != was.flags || notifier->acted != was.acted ||
			 notifier->told != was.told || notifier->trying != was.trying ||
			 notifier->restart != was.restart || notifier->failed != was.failed ||
			 notifier->has_begun != was.has_begun;
}

#define IS_TEXT(array) (memchr((array), 0, sizeof(array)) != NULL)

int task_report(struct task *task, uint64_t line, pid_t pid, const struct report *report)
{
	struct notifier *notifier = on_line(task, line);

	if (!IS_TEXT(report->key) || !IS_TEXT(report->candidate) ||
	    !IS_TEXT(report->failure.block) || !IS_TEXT(report->verdict.block) ||
	    report->failure.kind >= FAILURE_KINDS)
		return -EINVAL;
	task->unsaved |= !notifier;
	if (!notifier && !(notifier = join(task, line, pid, report)))
		return -EUSERS;
	take_report(task, notifier, report);
	candidate_take_report(task, report);
	if (task->unsaved)
		task_wake(task);
	return notifier->id;
}

/* The next notifier may finish its change, or start on a bad one and need its last good values. */
static bool is_awaited(const struct task *task, const struct notifier *notifier)
{
	return notifier->flags & REPORT_WANTS_TURN || notifier->restart || notifier->trying ||
	       (task->spec->ready_timeout_ms && notifier->acted);
}

/* The next one with its key may have come before it has gone. Returns whether one has. */
static bool hand_over(const struct notifier *notifier)
{
	struct notifier *successor = TAILQ_NEXT(notifier, link);

	while (successor && !(successor->line && streq(successor->key, notifier->key)))
		successor = TAILQ_NEXT(successor, link);
	if (successor && !successor->has_begun) {
		successor->acted = notifier->acted;
		successor->told = notifier->told;
		successor->abandoned = notifier->trying;
		successor->flags |= notifier->flags & REPORT_WANTS_TURN;
	}
	return successor;
}

static void hang_up(struct task *task, struct notifier *notifier)
{
	msec_t patience =
		msec_max(task->spec->startup_timeout_ms, notifier->restart ? RESTART_TIME : 0);

	if (!task->turn.granted)
		notifier->flags &= ~(unsigned)REPORT_WANTS_TURN;
	/* Under --keep-pid a process that exits takes its notifier along. Once may be chance. */
	if (notifier->trying && notifier->trying == notifier->abandoned)
		set_failure(task, notifier, notifier->trying,
			    &(struct report_failure){ .kind = FAILURE_EXIT });
	notifier->succeeded = hand_over(notifier);
	notifier->away_until =
		!notifier->succeeded && is_awaited(task, notifier) ? timer_now() + patience : 0;
	notifier->abandoned = notifier->trying;
	notifier->line = notifier->trying = notifier->restart = 0;
	task->unsaved = true;
	task_wake(task);
}

void task_hang_up(struct task *task, uint64_t line)
{
	struct notifier *notifier = on_line(task, line);

	if (notifier)
		hang_up(task, notifier);
}

void task_check_lines(struct task *task, bool (*is_open)(uint64_t line))
{
	struct notifier *notifier;

	TAILQ_FOREACH(notifier, &task->notifiers, link)
		if (notifier->line && !is_open(notifier->line))
			hang_up(task, notifier);
}

/* Only these have something to make up when they return. */
static bool is_lasting(const struct notifier *notifier)
{
	return str_after(notifier->key, REPORT_KEY_PIDFILE) ||
	       streq(notifier->key, REPORT_KEY_DIRECTORY);
}

msec_t notifiers_review(struct task *task)
{
	msec_t at = NEVER;

	for (struct notifier *notifier = TAILQ_FIRST(&task->notifiers), *next; notifier;
	     notifier = next) {
		next = TAILQ_NEXT(notifier, link);
		if (notifier->line)
			continue;
		if (notifier->away_until > timer_now()) {
			at = msec_min(at, notifier->away_until);
			continue;
		}
		notifier->away_until = 0;
		notifier->flags &= ~(unsigned)REPORT_WANTS_TURN;
		if (!is_lasting(notifier))
			remove_notifier(task, notifier);
	}
	return at;
}

uint64_t task_answers(const struct task *task)
{
	return task->answers;
}
