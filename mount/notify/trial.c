/* Whether a new process gets ready, and what the daemon makes of it if not. */
#include "backend/base/log.h"
#include "mount/notify/notifier.h"
#include "mount/notify/readiness.h"

/* The daemon may be gone. */
#define JUDGEMENT_MS (5 * SECOND)

static struct dirwatch *const dir = &notifier.dir;
static struct trial *const self = &notifier.trial;

void trial_end(bool with_turn)
{
	readiness_stop();
	pinned_set(&self->pinned, NULL);
	*self = (struct trial){ 0 };
	notifier.turn.wanted &= !with_turn;
}

void trial_begin(struct pinned *pinned, const struct child *child)
{
	trial_end(false);
	self->state = TRIAL_OPEN;
	self->since = timer_now();
	pinned_set(&self->pinned, pinned);
	readiness_start(pinned, child);
}

bool trial_has_ready(void)
{
	return self->pinned && json_object_get(self->pinned->manifest, "ready");
}

void trial_fail(enum failure_kind kind, int code)
{
	self->state = TRIAL_JUDGING;
	self->since = timer_now();
	self->failure = (struct report_failure){ .kind = kind, .code = code };
	if (kind == FAILURE_EXIT)
		readiness_stop();
}

bool trial_is_passed(void)
{
	char text[CLOCK_TEXT_SIZE];

	if (readiness_is_reached()) {
		if (self->state != TRIAL_OPEN)
			log_info("task %s is ready after all", dirwatch_name(dir));
		return true;
	}
	if (self->state == TRIAL_OPEN && trial_has_ready() && !notifier.ending &&
	    notifier_due(self->since + readiness_timeout())) {
		log_warn("task %s: its new process is not ready after %s: %s", dirwatch_name(dir),
			 clock_format_duration(readiness_timeout(), text), readiness_why());
		trial_fail(FAILURE_READY, FAILURE_TIMED_OUT);
	}
	return false;
}

bool trial_files_differ(bool for_restart)
{
	return plan_differs(self->pinned->manifest, dir->latest->manifest, for_restart);
}

/* Returns whether the latest are the same files, which the trial then goes by. */
static bool follow_same_files(void)
{
	if (trial_files_differ(false))
		return false;
	pinned_set(&self->pinned, dir->latest);
	return true;
}

void trial_follow_mount(void)
{
	if (self->pinned && self->pinned->fd < 0 && dir->latest->fd >= 0)
		follow_same_files();
}

static bool has_judgement(void)
{
	return dir->report.failure.kind == self->failure.kind &&
	       json_integer_value(notifier_answer("judged")) == self->pinned->generation &&
	       dir->latest->generation >= json_get_int(dir->status, "generation", 0);
}

bool trial_is_judged(void)
{
	/* The files may have changed and changed back, and only what is current is taken back. */
	if (self->failure.kind && dir->latest->generation > self->pinned->generation &&
	    follow_same_files())
		trial_fail(self->failure.kind, self->failure.code);
	if (self->state != TRIAL_JUDGING)
		return true;
	if (dir->id && !has_judgement() && !notifier_due(self->since + JUDGEMENT_MS))
		return false;
	self->state = TRIAL_FAILED;
	self->goes_back = trial_files_differ(false);
	return true;
}
