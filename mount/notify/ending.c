/* Whether the task has ended, or must be ended. */
#include "backend/base/log.h"
#include "mount/notify/lacking.h"
#include "mount/notify/notifier.h"

/* How long a task may be absent from its mount, as between two reloads. */
#define AWAY_MS (5 * SECOND)

static struct notifier *const self = &notifier;

bool ending_pid_has_ended(void)
{
	return self->command->pid && !self->replaced && !target_alive(&self->target);
}

/* A daemon that is down leaves the leases to run out. One that drops the task revokes them. */
static bool environment_is_dead(void)
{
	msec_t end = self->environment->environment_ends;

	if (self->dir.away_since != NEVER)
		return end < NEVER && notifier_due(self->dir.away_since + AWAY_MS);
	return notifier_due(end);
}

bool ending_is_due(void)
{
	const char *name = dirwatch_name(&self->dir);
	const json_t *withheld = lacking_file(self->dir.status, "withheld");
	const char *error = json_get_str(withheld, "error");
	bool lost =
		self->dir.lost_since != NEVER && notifier_due(self->dir.lost_since + PATIENCE_MS);

	if (withheld) {
		log_error("task %s: stopping, because %s is withheld past max_stale%s%s", name,
			  json_get_str(withheld, "path"), error ? ": " : "", error ? error : "");
		return true;
	}
	if (lost && environment_is_dead()) {
		log_error("task %s: stopping, because a lease in its environment has ended and %s: "
			  "%s",
			  name,
			  self->dir.away_since != NEVER
				  ? "the task was removed, or given to another user"
				  : "its directory is lost",
			  self->dir.trouble.text);
		return true;
	}
	if (lost && !self->told_lost)
		log_warn("task %s runs on without its directory: %s", name, self->dir.trouble.text);
	else if (!lost && self->told_lost)
		log_info("task %s has its directory again", name);
	self->told_lost = lost;
	return false;
}
