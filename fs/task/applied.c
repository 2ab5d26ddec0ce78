/* Whether the task's changes have been acted on, and what the status says of that. */
#include "fs/task/internal.h"

/* A notifier that does not report. It lets go of a generation once it has acted on the next. */
struct follower {
	pid_t pid;
	uint64_t oldest_pin;
};

struct followers {
	struct follower all[LIMIT_NOTIFIERS];
	size_t count;
};

/* What keeps a task from being applied. `why` is NULL if nothing does. */
struct arrears {
	const char *block, *why;
};

static void find_followers(const struct task *task, struct followers *found)
{
	const struct generation *generation;

	found->count = 0;
	TAILQ_FOREACH(generation, &task->generations, link) {
		for (size_t i = 0; i < generation->pin_count; i++) {
			const struct pin *pin = &generation->pins[i];
			size_t at = 0;

			while (pin->follows && at < found->count && found->all[at].pid != pin->pid)
				at++;
			if (pin->follows && at == found->count && at < LIMIT_NOTIFIERS)
				found->all[found->count++] =
					(struct follower){ pin->pid, generation->number };
		}
	}
}

/* Returns how many notifiers answer for the block, and `*behind` of them have yet to act. */
static size_t count_actors(const struct task *task, const struct followers *followers,
			   const struct block *block, size_t *behind)
{
	const struct notifier *notifier;
	size_t count = 0;

	*behind = 0;
	TAILQ_FOREACH(notifier, &task->notifiers, link) {
		if (notifier->succeeded || !(notifier->flags & change_flag(block)))
			continue;
		count++;
		*behind += change_is_owed(notifier, block);
	}
	for (size_t i = 0; i < followers->count && change_flag(block); i++, count++)
		*behind += followers->all[i].oldest_pin < block->changed_in;
	return count;
}

static const char *failure_of(const struct task *task)
{
	const struct notifier *notifier;

	TAILQ_FOREACH(notifier, &task->notifiers, link)
		if (notifier->error && !notifier->succeeded)
			return notifier->error;
	return NULL;
}

/* A block that restarts may be meant for a process that reads it once, without any notifier. */
static unsigned needs_notifier(const struct block *block)
{
	return change_flag(block) & ~(unsigned)REPORT_RESTARTS;
}

static const char *block_arrears(const struct task *task, const struct followers *followers,
				 const struct block *block)
{
	size_t behind, actors = count_actors(task, followers, block, &behind);

	if (block->hold == HOLD_UNCHECKED)
		return "has changed, and no notifier validates it";
	if (block->hold == HOLD_BRIEFLY || (task->candidate.name && candidate_checks(block)))
		return "is being validated";
	if (behind)
		return "has changed, and a notifier has yet to act on it";
	if (!actors && block->unheeded && needs_notifier(block))
		return "has changed, and no notifier is there to act on it";
	return NULL;
}

static struct arrears arrears_of(const struct task *task, const struct followers *followers)
{
	const struct notifier *notifier;

	if (failure_of(task))
		return (struct arrears){ .why = failure_of(task) };
	EACH_BLOCK(task, block) {
		const char *why = block_arrears(task, followers, block);

		if (why)
			return (struct arrears){ block->spec->name, why };
	}
	TAILQ_FOREACH(notifier, &task->notifiers, link)
		if (notifier->line && (notifier->trying || !notifier->has_begun))
			return (struct arrears){ .why = "its process is not ready yet" };
	return (struct arrears){ 0 };
}

static struct change_view view_of(const struct task *task, const struct followers *followers,
				  struct arrears arrears)
{
	struct change_view view = { .failed = failure_of(task) };

	if (arrears.why)
		view.applied = APPLIED_NO;
	else if (followers->count || notifiers_are_present(task))
		view.applied = APPLIED_YES;
	EACH_BLOCK(task, block)
		view.rejected += block_is_rejected(block);
	return view;
}

struct change_view task_change(const struct task *task)
{
	struct followers followers;

	find_followers(task, &followers);
	return view_of(task, &followers, arrears_of(task, &followers));
}

void applied_review(struct task *task)
{
	struct followers followers;
	bool is_behind = false;

	find_followers(task, &followers);
	EACH_BLOCK(task, block) {
		size_t behind, actors = count_actors(task, &followers, block, &behind);

		is_behind |= behind > 0;
		task->unsaved |= block->unheeded && actors > behind;
		block->unheeded &= actors == behind;
	}
	task->was_behind |= is_behind;
	if (!task->was_behind || is_behind || failure_of(task))
		return;
	task->was_behind = false;
	if (followers.count || notifiers_are_present(task))
		change_emit(task, "applied", NULL, NULL);
}

static const char *turn_of(const struct task *task, const struct notifier *notifier)
{
	if (!(notifier->flags & REPORT_WANTS_TURN))
		return NULL;
	return task->turn.granted || notifier->overran || !task->spec->restart_group ? "granted"
										     : "waiting";
}

static json_t *notifier_status(const struct task *task, const struct notifier *notifier)
{
	const char *restart = task->restart_refusal ? "refused" : "asked";
	json_t *behind = json_object();

	EACH_BLOCK(task, block)
		if (change_is_owed(notifier, block))
			json_object_set_new_nocheck(behind, block->spec->name,
						    json_integer(block->changed_at -
								 clock_to_wall(0) -
								 clock_namespace_offset()));
	return json_pack("{s:i, s:o, s:o, s:b, s:I, s:I, s:o, s:I, s:s?, s:s?}", "id", notifier->id,
			 "key", json_text(notifier->key), "pid",
			 notifier->line ? json_integer(notifier->pid) : json_null(), "reports",
			 true, "acted", (json_int_t)notifier->acted, "told",
			 (json_int_t)notifier->told, "behind", behind, "judged",
			 (json_int_t)notifier->judged, "turn", turn_of(task, notifier), "restart",
			 notifier->restart ? restart : NULL);
}

static json_t *notifiers_status(const struct task *task, const struct followers *followers)
{
	const struct notifier *notifier;
	json_t *all = json_array();

	TAILQ_FOREACH(notifier, &task->notifiers, link)
		json_array_append_new(all, notifier_status(task, notifier));
	for (size_t i = 0; i < followers->count; i++)
		json_array_append_new(all, json_pack("{s:i, s:n, s:i, s:b}", "id", 0, "key", "pid",
						     followers->all[i].pid, "reports", false));
	return all;
}

static void add_note(json_t *notes, char *text)
{
	json_array_append_new(notes, json_text(text));
	free(text);
}

static void note_missing_notifiers(const struct task *task, bool has_follower, json_t *notes)
{
	bool validates = notifiers_are_present(task) && !task->candidate.unanswered;
	bool copies = notifiers_are_present(task) || has_follower;
	unsigned served = has_follower ? ~0U : 0;
	const struct notifier *notifier;

	TAILQ_FOREACH(notifier, &task->notifiers, link)
		served |= notifier->line ? notifier->flags : 0;
	EACH_BLOCK(task, block) {
		const struct block_spec *spec = block->spec;

		if (needs_notifier(block) & ~served)
			add_note(notes, xasprintf("%s has change_mode \"%s\", but no notifier is "
						  "there for it",
						  spec->name, change_mode_name(spec->change.mode)));
		if (spec->validate && !validates)
			add_note(notes,
				 xasprintf("%s has validate, but no notifier is there to run it",
					   spec->name));
		if (json_object_get(spec->places, "copy_to") && !copies) {
			add_note(notes,
				 xasprintf("%s is to be copied, but no notifier is there to do it",
					   spec->name));
			copies = true;
		}
		served |= change_flag(block);
		validates |= spec->validate != NULL;
	}
}

static json_t *notes_of(const struct task *task, const struct followers *followers)
{
	json_t *notes = json_array();

	note_missing_notifiers(task, followers->count, notes);
	if (followers->count)
		add_note(notes, xasprintf("notifier %d does not report, as it is an old one or not "
					  "the task's user: "
					  "it cannot validate, go back, wait for its group or tell "
					  "of a failure",
					  followers->all[0].pid));
	if (group_trouble(task))
		add_note(notes, xasprintf("restart_group: %s", group_trouble(task)));
	if (task->restart_refusal && task->spec->restart_by_nomad)
		add_note(notes,
			 xasprintf("restarted in place, not by Nomad: %s", task->restart_refusal));
	return notes;
}

static json_t *rejected_status(const struct task *task)
{
	json_t *all = json_array();

	EACH_BLOCK(task, block)
		if (block_is_rejected(block))
			json_array_append_new(all, json_pack("{s:o, s:o}", "block",
							     json_text(block->spec->name), "error",
							     json_text(block->rejection->error)));
	return all;
}

void applied_status(const struct task *task, json_t *status)
{
	struct followers followers;
	AUTO_FREE char *why = NULL;
	struct arrears arrears;
	struct change_view view;

	find_followers(task, &followers);
	arrears = arrears_of(task, &followers);
	view = view_of(task, &followers, arrears);
	why = arrears.block ? xasprintf("%s %s", arrears.block, arrears.why) : xstrdup(arrears.why);
	json_object_update_new(
		status,
		json_pack("{s:o, s:o, s:o, s:o, s:o, s:s?, s:o}", "applied",
			  view.applied ? json_boolean(view.applied == APPLIED_YES) : json_null(),
			  "unapplied", json_text(why), "rejected", rejected_status(task),
			  "action_error", json_text(failure_of(task)), "notes",
			  notes_of(task, &followers), "candidate", task->candidate.name,
			  "notifiers", notifiers_status(task, &followers)));
}
