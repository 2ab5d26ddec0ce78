/* Takes on what the last notifier with this one's key has left undone. */
#include "mount/notify/notifier.h"

static struct notifier *const self = &notifier;

/* NEVER if there is no process, and 0 if /proc does not say. */
static msec_t process_started_at(void)
{
	struct err ignored;

	if (target_find(&self->target, &ignored) < 0 || !target_alive(&self->target))
		return NEVER;
	return procfs_started_at(&self->target.foreign);
}

void making_up_begin(void)
{
	const json_t *answers = dirwatch_answers(&self->dir), *manifest = self->acted->manifest;
	const char *block;
	json_t *changed_at;

	self->turn.wanted = streq(json_get_str(answers, "turn"), "granted");
	if (self->command->argv || self->command->keep_pid)
		return;
	json_object_foreach(json_object_get(answers, "behind"), block, changed_at)
		self->behind |=
			plan_make_up(self->known, manifest, block,
				     process_started_at() <= json_integer_value(changed_at) +
								     clock_namespace_offset());
	if (self->behind) {
		pinned_set(&self->told, NULL);
		pinned_set(&self->delivery.pinned, NULL);
	}
}
