/* The life of generations: pins, the leases that they hold, and their end. */
#include "backend/base/limits.h"
#include "fs/task/internal.h"

#include <errno.h>

#define LINGER (5 * SECOND)
/* Lets a task finish acting on its signal before `rotate` revokes what it was using. */
#define HOLD_GRACE SECOND
/* Past the limit: how many generations one follower may pin, and how many all of them add. */
#define FOLLOWER_PINS 8
#define RESERVED_PINS 64

struct generation *generation_find(const struct task *task, uint64_t number)
{
	struct generation *generation;

	TAILQ_FOREACH_REVERSE(generation, &task->generations, generation_list, link)
		if (generation->number <= number)
			return generation->number == number ? generation : NULL;
	return NULL;
}

uint64_t task_generation(const struct task *task)
{
	return task->current ? task->current->number : 0;
}

struct generation *generation_add(struct task *task, uint64_t number)
{
	struct generation *added = NEW(struct generation), *before;

	*added = (struct generation){ .task = task, .number = number, .holding = true };
	TAILQ_FOREACH_REVERSE(before, &task->generations, generation_list, link)
		if (before->number < number)
			break;
	if (before)
		TAILQ_INSERT_AFTER(&task->generations, before, added, link);
	else
		TAILQ_INSERT_HEAD(&task->generations, added, link);
	return added;
}

void generation_add_lease(struct generation *generation, struct lease *lease, bool in_environment)
{
	*PUSH(generation->leases, generation->lease_count) =
		(struct generation_lease){ lease_ref(lease), in_environment };
	lease_hold(lease);
}

static void release_leases(struct generation_lease *leases, size_t count, bool held)
{
	for (size_t i = 0; i < count; i++) {
		if (held)
			lease_unhold(leases[i].lease);
		lease_unref(leases[i].lease);
	}
	free(leases);
}

void generation_take_leases(struct task *task)
{
	struct generation *current = task->current;
	struct generation_lease *old = current->leases;
	size_t old_count = current->lease_count;

	current->leases = NULL;
	current->lease_count = 0;
	for (size_t i = 0; i < task->spec->block_count; i++) {
		const struct block *block = &task->blocks[i];

		for (size_t j = 0; j < block->use_count; j++)
			if (block->uses[j].shown && lease_view(block->uses[j].shown).minted)
				generation_add_lease(current, block->uses[j].shown,
						     block->spec->sets_env);
	}
	release_leases(old, old_count, true);
}

static void set_holding(struct generation *generation, bool holding)
{
	if (generation->holding == holding)
		return;
	generation->holding = holding;
	for (size_t i = 0; i < generation->lease_count; i++)
		(holding ? lease_hold : lease_unhold)(generation->leases[i].lease);
}

void generation_free(struct generation *generation)
{
	timer_cancel(&generation->timer);
	TAILQ_REMOVE(&generation->task->generations, generation, link);
	release_leases(generation->leases, generation->lease_count, generation->holding);
	free(generation->pins);
	free(generation);
}

static void on_unneeded(struct timer *timer)
{
	struct generation *generation = container_of(timer, struct generation, timer);
	struct task *task = generation->task;
	uint64_t number = generation->number;

	set_holding(generation, false);
	if (timer_now() < generation->superseded_at + LINGER) {
		timer_set(timer, generation->superseded_at + LINGER, on_unneeded);
		return;
	}
	generation_free(generation);
	task->observer->retire(task->observer, number);
	if (task->spec->ready_timeout_ms)
		task_wake(task);
}

static void review(struct generation *generation)
{
	if (generation->pin_count || generation->kept || !generation->superseded_at) {
		timer_cancel(&generation->timer);
		set_holding(generation, true);
	} else {
		timer_set(&generation->timer, timer_now() + HOLD_GRACE, on_unneeded);
	}
}

void generation_keep(struct generation *generation, bool kept)
{
	if (generation->kept == kept)
		return;
	generation->kept = kept;
	review(generation);
}

void generation_supersede_older(struct task *task)
{
	struct generation *generation;

	TAILQ_FOREACH(generation, &task->generations, link) {
		if (generation == task->current || generation->superseded_at)
			continue;
		generation->superseded_at = timer_now();
		review(generation);
	}
}

void task_adopt_generation(struct task *task, uint64_t generation)
{
	if (generation < task_generation(task) && !generation_find(task, generation))
		generation_add(task, generation);
}

static bool is_pinned_by(const struct generation *generation, pid_t pid)
{
	for (size_t i = 0; i < generation->pin_count; i++)
		if (generation->pins[i].pid == pid)
			return true;
	return false;
}

bool task_may_pin(struct task *task, uint64_t number, pid_t pid, bool follower)
{
	struct generation *wanted = generation_find(task, number), *other;
	size_t pinned = 0, own = 0;

	TAILQ_FOREACH(other, &task->generations, link)
		pinned += other != wanted && other->pin_count;
	if (!wanted || pinned < LIMIT_PINNED_GENERATIONS)
		return true;
	TAILQ_FOREACH(other, &task->generations, link)
		own += follower && is_pinned_by(other, pid);
	if (follower && own < FOLLOWER_PINS && pinned < LIMIT_PINNED_GENERATIONS + RESERVED_PINS)
		return true;
	if (!wanted->refused_pin)
		log_warn("task %s: more pinned generations than the limit of %d", task->spec->name,
			 LIMIT_PINNED_GENERATIONS);
	wanted->refused_pin = true;
	return false;
}

int task_pin(struct task *task, uint64_t number, pid_t pid)
{
	struct generation *generation = generation_find(task, number);

	if (!generation)
		return ESTALE;
	*PUSH(generation->pins, generation->pin_count) = (struct pin){ .pid = pid };
	review(generation);
	return 0;
}

void task_unpin(struct task *task, uint64_t number, pid_t pid)
{
	struct generation *generation = generation_find(task, number);

	for (size_t i = generation ? generation->pin_count : 0; i-- > 0;) {
		if (generation->pins[i].pid == pid) {
			if (generation->pins[i].follows)
				task_wake(task);
			generation->pins[i] = generation->pins[--generation->pin_count];
			review(generation);
			return;
		}
	}
}

static bool reports(const struct task *task, pid_t pid)
{
	const struct notifier *notifier;

	TAILQ_FOREACH(notifier, &task->notifiers, link)
		if (notifier->line && notifier->pid == pid)
			return true;
	return false;
}

void generation_set_follower(struct task *task, pid_t pid, bool follows)
{
	struct generation *generation;

	TAILQ_FOREACH(generation, &task->generations, link)
		for (size_t i = 0; i < generation->pin_count; i++)
			if (generation->pins[i].pid == pid)
				generation->pins[i].follows = follows;
}

void task_note_follower(struct task *task, pid_t pid)
{
	generation_set_follower(task, pid, !reports(task, pid));
}

bool task_has_unknown_pins(const struct task *task)
{
	const struct generation *current = task->current;

	for (size_t i = 0; current && i < current->pin_count; i++)
		if (!current->pins[i].follows && !reports(task, current->pins[i].pid))
			return true;
	return false;
}
