#include "mount/notify/placing.h"

#include "backend/base/file.h"
#include "backend/base/log.h"
#include "mount/notify/job_thread.h"
#include "mount/notify/notifier.h"
#include "mount/notify/places.h"

#include <fcntl.h>
#include <unistd.h>

#define RETRY_MS SECOND

static struct {
	struct places places;
	struct pinned *placing; /* while that job runs */
	char *dir;
	struct timer patience;
	struct pinned *placed;
	bool all_covered;
	msec_t retry_at; /* after a failure; or 0 */
} self;

/* Before the start, a failure is the end. */
static void take_failure(const struct err *err)
{
	if (notifier.phase == PHASE_WAITING) {
		log_error("task %s: %s", dirwatch_name(&notifier.dir), err->text);
		notifier_finish(NOTIFY_EXIT_FAILURE);
	} else if (!self.retry_at) {
		log_warn("task %s: %s; trying again", dirwatch_name(&notifier.dir), err->text);
	}
	self.retry_at = timer_now() + RETRY_MS;
}

static void on_placed(struct job *job UNUSED)
{
	struct places *places = &self.places;

	timer_cancel(&self.patience);
	fd_close(&places->generation);
	for (size_t i = 0; i < places->cover_count; i++)
		notifier.command->cover(places->covers[i].name, places->covers[i].file);
	if (places->failed) {
		take_failure(&places->err);
	} else if (!places->cover_count) {
		pinned_set(&self.placed, self.placing);
		self.all_covered = true;
		self.retry_at = 0;
	}
	pinned_set(&self.placing, NULL);
	notifier.step();
}

static void on_patience(struct timer *timer UNUSED)
{
	notifier.step();
}

static void start_job(struct pinned *pinned)
{
	const struct notify_command *command = notifier.command;

	/* The job may outlast the command, and the pin. */
	if (!self.dir)
		self.dir = xstrdup(command->dir);
	pinned_set(&self.placing, pinned);
	self.places = (struct places){
		.job = { .run = places_update, .done = on_placed },
		.dir = self.dir,
		.manifest = pinned->manifest,
		.generation = fcntl(pinned->fd, F_DUPFD_CLOEXEC, 0),
		.can_cover = command->cover,
		.search = command->cover && !self.all_covered,
	};
	timer_set(&self.patience, timer_now() + PATIENCE_MS, on_patience);
	job_thread_start(&self.places.job);
}

bool placing_is_done(void)
{
	struct pinned *latest = notifier.dir.latest;

	if (!json_object_get(latest->manifest, "places") || notifier.command->exec)
		pinned_set(&self.placed, latest);
	if (self.placed == latest)
		return true;
	if (!self.placing && !notifier_why_unregistered() && notifier_due(self.retry_at))
		start_job(latest);
	return false;
}

bool placing_is_under_way(void)
{
	return timer_pending(&self.patience);
}

void placing_close(void)
{
	pinned_set(&self.placed, NULL);
}
