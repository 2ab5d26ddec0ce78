/* By when a change must have been acted on: the end of the leases that it replaces. */
#include "mount/notify/notifier.h"

#define DEFAULT_KILL_TIMEOUT_MS (5 * SECOND)

static struct notifier *const self = &notifier;

static json_t *lease_ids(void)
{
	json_t *ids = json_object(), *secret;
	size_t index;

	json_array_foreach(json_object_get(self->dir.status, "secrets"), index, secret)
		json_object_set_nocheck(ids, json_get_str(secret, "lease_id"), json_true());
	return ids;
}

/* The status can be ahead of the files. */
void deadline_note_leases(void)
{
	if (json_get_int(self->dir.status, "generation", 0) != self->dir.latest->generation)
		return;
	json_decref(self->leases);
	self->leases = lease_ids();
}

bool deadline_lease_was_replaced(void)
{
	AUTO_JSON json_t *present = lease_ids();
	const char *id;
	json_t *unused;

	json_object_foreach(self->leases, id, unused)
		if (!json_object_get(present, id))
			return true;
	return false;
}

/* The generation whose files the process has, but for those that it has as variables. */
static const struct pinned *files_in_use(bool restart)
{
	const char *path;
	json_t *file;

	json_object_foreach(self->restart.causes, path, file)
		if (restart && !json_get_bool(file, "env"))
			return self->acted;
	return self->told ? self->told : self->acted;
}

/* An end that the newest generation shares is that of a lease which no action would replace. */
static msec_t replaced_lease_end(bool restart)
{
	const struct pinned *latest = self->dir.latest, *used = files_in_use(restart);
	msec_t end = used->ends != latest->ends ? used->ends : NEVER;

	if (restart && self->environment->environment_ends != latest->environment_ends)
		end = msec_min(end, self->environment->environment_ends);
	/* A generation's end is its first, so that a lease which has expired hides the others'. */
	if (latest->ends <= timer_now() && deadline_lease_was_replaced())
		end = msec_min(end, latest->ends);
	return end;
}

void deadline_update(struct pending *pending)
{
	struct plan_times *times = &pending->times;

	times->kill_timeout_ms =
		notifier_setting("kill_timeout_ms", DEFAULT_KILL_TIMEOUT_MS, NEVER / 2);
	times->lease_end = self->ending ? NEVER : replaced_lease_end(pending == &self->restart);
	if (!pending->notice_ms && times->lease_end < NEVER)
		pending->notice_ms = times->lease_end - timer_now();
	/* The end can move either way meanwhile. */
	if (self->acted->ends < NEVER || self->environment->environment_ends < NEVER)
		dirwatch_look_by(&self->dir, timer_now() + SHORTEST_LOOK_MS);
}

bool deadline_forces_restart(msec_t extra_ms)
{
	const struct plan_times *times = &self->restart.times;

	deadline_update(&self->restart);
	return notifier_due(plan_go_by(times->lease_end, self->restart.notice_ms,
				       times->kill_timeout_ms + extra_ms));
}
