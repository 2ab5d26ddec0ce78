/* Follows a task: publishes its generations, and keeps status.json current. */
#include "backend/base/limits.h"
#include "fs/fuse/internal.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#define RETRY_DELAY 50
/* A publication that fails for this long is reported, and holds up no later one. */
#define RETRY_PATIENCE SECOND
#define SLOW_RETRY_DELAY (2 * SECOND)
#define STALL_LIMIT (10 * SECOND)
/* Deadlines can move without the task being woken. */
#define STATUS_CACHE_TIME 250

static void on_batch_done(struct publish_batch *batch);

static void on_stall(struct timer *timer)
{
	task_set_publish_error(container_of(timer, struct taskdir, stall)->task,
			       "cannot publish its files: the renames do not finish");
}

static void publish(struct taskdir *dir)
{
	timer_cancel(&dir->retry);
	dir->batch = (struct publish_batch){ .done = on_batch_done };
	dir->publishing = task_access_revision(dir->task);
	layout_skeleton(dir);
	owners_narrow(dir);
	if (dir->root && !dir->batch.failed)
		layout_generation(dir);
	publish_mirror(&dir->batch);
	if (dir->batch.pending)
		timer_set_by(&dir->stall, timer_now() + STALL_LIMIT, on_stall);
	else
		on_batch_done(&dir->batch);
}

static void on_retry(struct timer *timer)
{
	publish(container_of(timer, struct taskdir, retry));
}

static void on_slow_retry(struct timer *timer)
{
	task_republish(container_of(timer, struct taskdir, retry)->task);
}

static void note_refusal(const struct taskdir *dir)
{
	const struct node *culprit = tree_node(dir->batch.culprit);
	AUTO_FREE char *refusal = NULL;

	if (dir->batch.error)
		refusal = xasprintf("cannot publish %s: %s",
				    culprit ? culprit->record->name : "its files",
				    strerror(dir->batch.error));
	task_set_publish_error(dir->task, refusal);
}

static void on_batch_done(struct publish_batch *batch)
{
	struct taskdir *dir = container_of(batch, struct taskdir, batch);
	bool refused = batch->error;

	if (refused && !dir->failing_since)
		dir->failing_since = timer_now();
	if (!dir->root ||
	    (batch->failed && (!refused || timer_now() < dir->failing_since + RETRY_PATIENCE))) {
		timer_set(&dir->retry, timer_now() + RETRY_DELAY, on_retry);
		return;
	}
	timer_cancel(&dir->stall);
	note_refusal(dir);
	if (refused)
		timer_set(&dir->retry, timer_now() + SLOW_RETRY_DELAY, on_slow_retry);
	else
		dir->failing_since = 0;
	owners_revoke_older(dir);
	/* Under a newer spec the files are not in place, and another publication follows. */
	if (dir->publishing == task_access_revision(dir->task))
		layout_finish(dir);
	task_published(dir->task);
	waiting_review(dir);
}

static void on_publish(struct task_observer *observer)
{
	publish(container_of(observer, struct taskdir, observer));
}

static void on_retire(struct task_observer *observer, uint64_t generation)
{
	struct node *meta =
		taskdir_meta_directory(container_of(observer, struct taskdir, observer));
	AUTO_FREE char *name = xasprintf(GENERATION_PREFIX "%" PRIu64, generation);
	struct node *directory = meta ? tree_child(meta, name) : NULL;

	if (directory)
		publish_remove(directory, NULL);
	publish_mirror(NULL);
}

static void announce(struct taskdir *dir);

static void on_announced(struct publish_batch *batch)
{
	struct taskdir *dir = container_of(batch, struct taskdir, status_batch);

	dir->has_announced = !batch->failed;
	announce(dir);
}

/* A lookup finds the status current anyway. The rename is to wake those who watch. */
static void announce(struct taskdir *dir)
{
	struct announcement now = { task_state(dir->task), task_ready(dir->task),
				    task_withheld(dir->task), task_answers(dir->task) };
	struct node *meta = taskdir_meta_directory(dir);

	if (!meta || !(meta->record->flags & NODE_SEEN)) {
		dir->has_announced = false;
		return;
	}
	if (dir->status_batch.pending ||
	    (dir->has_announced && now.state == dir->announced.state &&
	     now.ready == dir->announced.ready && now.withheld == dir->announced.withheld &&
	     now.answers == dir->announced.answers))
		return;
	dir->announced = now;
	dir->status_batch = (struct publish_batch){ .done = on_announced };
	publish_link(layout_stage_status(dir, true), &dir->status_batch);
}

static void on_changed(struct task_observer *observer)
{
	struct taskdir *dir = container_of(observer, struct taskdir, observer);

	dir->fresh_status = 0;
	permit_review(dir);
	owners_narrow(dir);
	layout_candidate(dir);
	task_set_shown_weight(dir->task, dir->root ? dir->root->weight : 0);
	announce(dir);
	publish_mirror(NULL);
	waiting_review(dir);
}

void taskdir_note_waiting(struct taskdir *dir)
{
	if (!task_ready(dir->task))
		task_want(dir->task, NULL, timer_now() + 2 * SECOND);
}

void taskdir_before_lookup(struct node *parent, const char *name)
{
	struct taskdir *dir = streq(name, STATUS_FILE) ? tree_owner(parent) : NULL;
	const struct node *linked = tree_child(parent, name);
	struct node *staged;

	if (!dir || parent != taskdir_meta_directory(dir))
		return;
	if (linked && linked->record->id == dir->fresh_status &&
	    timer_now() < dir->fresh_status_at + STATUS_CACHE_TIME)
		return;
	/* Each one that a sandbox keeps open counts towards its budget. */
	if (linked && task_spec(dir->task)->sandboxed &&
	    dir->root->weight > 2 * LIMIT_SANDBOX_HELD_BYTES)
		return;
	staged = layout_stage_status(dir, false);
	if (staged)
		tree_link(staged);
	dir->fresh_status = tree_child(parent, name)->record->id;
	dir->fresh_status_at = timer_now();
}

void taskdir_load_tree(uid_t owner, gid_t group, bool keep_permits)
{
	tree_load(&(struct node_attributes){ .mode = S_IFDIR | 0755, .uid = owner, .gid = group });
	permits_load(keep_permits);
}

void taskdir_load_rest(void)
{
	tree_load_rest(session_yield);
	session_retry_postponed();
}

static void adopt_generations(struct taskdir *dir)
{
	struct node *meta = taskdir_meta_directory(dir), *child;

	if (meta)
		TAILQ_FOREACH(child, &meta->listing, link)
			if (child->record->generation)
				task_adopt_generation(dir->task, child->record->generation);
}

static bool is_open(uint64_t line)
{
	return tree_handle(line);
}

struct taskdir *taskdir_open(const struct taskdir_setup *setup)
{
	struct taskdir *dir = NEW(struct taskdir);

	dir->observer = (struct task_observer){ on_publish, on_retire, on_changed };
	dir->name = xstrdup(setup->task.spec->name);
	dir->place = setup->place;
	dir->batch.done = on_batch_done;
	dir->task = task_open(setup->host, setup->id, &setup->task, setup->stored, &dir->observer);
	layout_skeleton(dir);
	publish_disown(&dir->batch);
	permit_claim(dir);
	adopt_generations(dir);
	task_check_lines(dir->task, is_open);
	return dir;
}

static void remove_files(const struct node *directory)
{
	for (struct node *child = TAILQ_FIRST(&directory->listing), *next; child; child = next) {
		next = TAILQ_NEXT(child, link);
		if (child->record->flags & NODE_PLACEHOLDER)
			tree_detach(child);
		else if (S_ISDIR(child->record->mode) &&
			 !streq(child->record->name, META_DIRECTORY))
			remove_files(child);
		else
			publish_remove(child, NULL);
	}
}

/* A bind of a removed directory is dead for good, so one that may be bound is emptied and parked.
 */
static void remove_directory(struct node *directory)
{
	directory->owner = NULL;
	directory->record->flags |= NODE_NO_GRACE;
	if (directory->record->flags & NODE_SEEN && directory->record->parent == TREE_ROOT) {
		directory->record->flags |= NODE_PARKS;
		remove_files(directory);
	}
	publish_remove(directory, NULL);
}

static void remove_unowned(const struct node *parent)
{
	struct node *child = parent && !parent->owner ? TAILQ_FIRST(&parent->listing) : NULL;

	for (struct node *next; child; child = next) {
		next = TAILQ_NEXT(child, link);
		if (!child->owner && child != layout_parent(TASKDIR_IN_SANDBOXES))
			remove_directory(child);
	}
}

void taskdir_resume(void)
{
	permits_drop_unclaimed();
	pins_restore();
	remove_unowned(layout_parent(TASKDIR_IN_ROOT));
	remove_unowned(layout_parent(TASKDIR_IN_SANDBOXES));
}

void taskdir_close(struct taskdir *dir)
{
	taskdir_withdraw_permit(dir);
	/* One last event, so that a notifier looks and finds the task gone. */
	if (taskdir_meta_directory(dir) && dir->place != TASKDIR_IS_ROOT)
		publish_link(layout_stage_status(dir, true), NULL);
	task_close(dir->task);
	dir->task = NULL;
	waiting_review(dir);
	timer_cancel(&dir->retry);
	timer_cancel(&dir->stall);
	publish_disown(&dir->batch);
	publish_disown(&dir->status_batch);
	if (dir->root && dir->place == TASKDIR_IS_ROOT)
		dir->root->owner = NULL;
	else if (dir->root)
		remove_directory(dir->root);
	free(dir->name);
	free(dir);
}

struct task *taskdir_task(const struct taskdir *dir)
{
	return dir->task;
}

bool taskdir_exists(enum taskdir_place place, const char *name)
{
	const struct node *parent = layout_parent(place);

	return parent && tree_child(parent, name);
}
