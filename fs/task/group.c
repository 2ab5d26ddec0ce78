/* restart_group: this host's tasks queue, and the first of them takes the cluster's lock. */
#include "fs/task/internal.h"

#include <string.h>

#define LONGEST_PLAIN_NAME 64
/* From one process's end to the next one's start. */
#define CHANGEOVER (2 * SECOND)
/* A turn may take the new value, the old, and each once more. */
#define STARTS_PER_TURN 4

struct group {
	char *name;
	const struct task_cluster *cluster; /* or NULL */
	bool wants_lock;
	bool has_lock; /* the cluster has, whoever holds it */
	char *trouble;
	size_t size;
	LIST_HEAD(, task) members;
	TAILQ_HEAD(, task) queue;
	struct timer grown;
};

static struct map groups;

static struct digest scope_of(const struct task_spec *spec)
{
	AUTO_JSON json_t *scope = json_pack("[O, O]", json_object_get(spec->labels, "namespace"),
					    json_object_get(spec->labels, "job"));

	return digest_json(NULL, scope);
}

/* A sandbox can name only the groups of its own job, or if it is not proven, of its own uid. */
static char *name_of(const struct task_spec *spec)
{
	const char *given = spec->restart_group;
	size_t len = strlen(given);
	bool is_plain =
		len <= LONGEST_PLAIN_NAME &&
		len == strspn(given,
			      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_");
	AUTO_FREE char *name =
		is_plain ? xstrdup(given) : xasprintf("~%s", digest_bytes(NULL, given, len).hex);

	if (!spec->sandboxed)
		return xstrdup(name);
	if (spec->labels)
		return xasprintf("%s/%s", scope_of(spec).hex, name);
	return xasprintf("uid %u/%s", spec->uid, name);
}

static void set_trouble(struct group *group, const char *trouble)
{
	free(group->trouble);
	group->trouble = xstrdup(trouble);
}

static void advance(struct group *group)
{
	struct task *first = TAILQ_FIRST(&group->queue);
	struct lock_view lock = { LOCK_NONE, NULL };

	if (group->cluster && first) {
		lock = group->cluster->lock(group->name);
		group->has_lock = lock.state != LOCK_NONE;
		set_trouble(group, lock.why);
	} else if (group->cluster && group->wants_lock) {
		group->cluster->unlock(group->name);
		/* Why there is no lock at all still holds after the wait. */
		if (group->has_lock)
			set_trouble(group, NULL);
	}
	group->wants_lock = first != NULL;
	if (!first || first->turn.granted || lock.state == LOCK_WAITING)
		return;
	first->turn.granted = first->unsaved = true;
	first->turn.granted_at = timer_now();
	first->answers++;
	task_wake(first);
}

void task_lock_changed(const char *name)
{
	struct group *group = map_get_str(&groups, name);

	if (group)
		advance(group);
}

/* The others' leases have to be replaced earlier now. */
static void on_grown(struct timer *timer)
{
	struct task *task;

	LIST_FOREACH(task, &container_of(timer, struct group, grown)->members, turn.in_group)
		task_wake(task);
}

static void join(struct task *task, const char *name)
{
	struct group *group = map_get_str(&groups, name);

	if (!group) {
		group = NEW(struct group);
		group->name = xstrdup(name);
		if (!task->spec->sandboxed || task->spec->labels)
			group->cluster = task->host->cluster;
		else
			set_trouble(group, "the task is not proven, so its group is its user's "
					   "tasks on this host");
		TAILQ_INIT(&group->queue);
		map_put_str(&groups, name, group);
	}
	task->turn.group = group;
	LIST_INSERT_HEAD(&group->members, task, turn.in_group);
	group->size++;
	timer_set_by(&group->grown, timer_now() + SECOND, on_grown);
}

static void dequeue(struct task *task)
{
	if (task->turn.queued)
		TAILQ_REMOVE(&task->turn.group->queue, task, turn.in_queue);
	task->turn.queued = task->turn.granted = false;
}

void group_abandon(struct task *task)
{
	struct group *group = task->turn.group;

	if (!group)
		return;
	dequeue(task);
	LIST_REMOVE(task, turn.in_group);
	task->turn.group = NULL;
	if (--group->size)
		return;
	timer_cancel(&group->grown);
	map_remove_str(&groups, group->name);
	free(group->trouble);
	free(group->name);
	free(group);
}

void group_leave(struct task *task)
{
	if (!task->turn.group)
		return;
	dequeue(task);
	advance(task->turn.group);
	group_abandon(task);
}

static msec_t restart_time(const struct task_spec *spec)
{
	return msec_min(spec->kill_timeout_ms, NEVER / 4) + msec_min(spec->shutdown_delay_ms, DAY) +
	       msec_min(spec->ready_timeout_ms, DAY);
}

static void leave_room(struct task *task)
{
	size_t here = task->turn.group ? task->turn.group->size : 1;
	size_t size = task->spec->restart_group_size > here ? task->spec->restart_group_size : here;
	msec_t own = restart_time(task->spec),
	       others = (msec_t)(size < LIMIT_TASKS ? size : LIMIT_TASKS) - 1;

	owner_set_restart_time(task->owner, own + others * (msec_min(own, DAY) + CHANGEOVER));
}

static bool wants_turn(struct task *task, bool overruns)
{
	struct notifier *notifier;
	bool wants = false;

	TAILQ_FOREACH(notifier, &task->notifiers, link) {
		notifier->overran |= overruns && notifier->flags & REPORT_WANTS_TURN;
		wants |= notifier->flags & REPORT_WANTS_TURN && !notifier->overran;
	}
	return wants;
}

static msec_t turn_ends(const struct task *task)
{
	if (!task->turn.granted)
		return NEVER;
	return task->turn.granted_at + msec_min(task->spec->startup_timeout_ms, DAY) +
	       STARTS_PER_TURN * (msec_min(restart_time(task->spec), DAY) + CHANGEOVER);
}

void group_join(struct task *task)
{
	AUTO_FREE char *name = task->spec->restart_group ? name_of(task->spec) : NULL;
	struct turn *turn = &task->turn;

	if (turn->group && !streq(turn->group->name, name)) {
		group_leave(task);
		task->answers++;
	}
	if (!turn->group && name)
		join(task, name);
	/* The last worker had granted it. */
	turn->granted &= turn->group != NULL;
	if (turn->granted && !turn->queued) {
		TAILQ_INSERT_HEAD(&turn->group->queue, task, turn.in_queue);
		turn->queued = true;
	}
}

msec_t group_review(struct task *task)
{
	struct turn *turn = &task->turn;

	leave_room(task);
	if (!turn->group)
		return NEVER;
	if (turn_ends(task) <= timer_now())
		task_log(task, NULL, LOG_LEVEL_WARN,
			 "its turn to restart has lasted too long, and its group goes on");
	if (!wants_turn(task, turn_ends(task) <= timer_now())) {
		task->unsaved |= turn->granted;
		dequeue(task);
	} else if (!turn->queued) {
		TAILQ_INSERT_TAIL(&turn->group->queue, task, turn.in_queue);
		turn->queued = true;
	}
	advance(turn->group);
	return turn_ends(task);
}

const char *group_trouble(const struct task *task)
{
	return task->turn.group ? task->turn.group->trouble : NULL;
}
