#include "mount/notify/plan.h"

/* What the old lease should have left when its process is gone. */
#define SPARE_MS (2 * SECOND)
/* No task is given less time than this to stop, unless its kill_timeout says so. */
#define LEAST_GRACE_MS 250
#define LACKING_MS (2 * SECOND)
#define LAST_RETRY_MS (30 * SECOND)
#define LONGEST_MS (36500 * DAY)

static bool has_mode(const json_t *file, const char *mode)
{
	return streq(json_get_str(file, "change_mode"), mode);
}

/* A mode from a later version gets the one action that is always enough. */
static bool restarts(const json_t *file)
{
	return !has_mode(file, "signal") && !has_mode(file, "script") && !has_mode(file, "noop");
}

static json_t *index_by(const json_t *files, const char *key)
{
	json_t *index = json_object(), *file;
	const char *path;
	size_t at;

	json_array_foreach(files, at, file)
		json_object_set_nocheck(index, json_get_str(file, key), file);
	json_object_foreach((json_t *)files, path, file)
		json_object_set_nocheck(index, json_get_str(file, key), file);
	return index;
}

static bool is_lazy_outside(const json_t *file, const json_t *blocks)
{
	return json_get_bool(file, "lazy") && !json_object_get(blocks, json_get_str(file, "block"));
}

/* Each path that was added, changed or removed, with its entry. */
static json_t *differences(json_t *known, const json_t *manifest)
{
	const json_t *files = json_object_get(manifest, "files");
	AUTO_JSON json_t *present = index_by(files, "path");
	AUTO_JSON json_t *present_blocks = index_by(files, "block");
	AUTO_JSON json_t *known_blocks = index_by(known, "block");
	json_t *changed = json_object(), *file;
	const char *path;

	json_object_foreach(present, path, file) {
		if (is_lazy_outside(file, known_blocks))
			json_object_set_nocheck(known, path, file);
		else if (!streq(json_get_str(file, "version"),
				json_get_str(json_object_get(known, path), "version")))
			json_object_set_nocheck(changed, path, file);
	}
	/* A new daemon may not have fetched a lazy block yet: that removes nothing. */
	json_object_foreach(known, path, file)
		if (!json_object_get(present, path) && !is_lazy_outside(file, present_blocks))
			json_object_set_nocheck(changed, path, file);
	return changed;
}

bool plan_has_script(const json_t *scripts, const json_t *script)
{
	json_t *other;
	size_t at;

	json_array_foreach(scripts, at, other)
		if (json_equal(other, script))
			return true;
	return false;
}

void plan_add_script(json_t **scripts, json_t *script)
{
	if (plan_has_script(*scripts, script))
		return;
	if (!*scripts)
		*scripts = json_array();
	json_array_append(*scripts, script);
}

static void raise_to(msec_t *longest, const json_t *file, const char *key)
{
	*longest = msec_max(*longest, msec_min(json_get_int(file, key, 0), LONGEST_MS));
}

static void add_cause(struct plan *plan, const char *path, json_t *file)
{
	int64_t signal = json_get_int(file, "change_signal", 0);
	json_t *script = json_object_get(file, "change_script");

	if (has_mode(file, "signal") && signal > 0 && signal <= 64)
		plan->signals |= SIGNAL_BIT(signal);
	if (has_mode(file, "script") && json_get_str(script, "command"))
		plan_add_script(&plan->scripts, script);
	if (!plan->causes)
		plan->causes = json_object();
	json_object_set_nocheck(plan->causes, path, file);
	raise_to(&plan->splay_ms, file, "splay_ms");
	raise_to(&plan->wait_min_ms, file, "wait_min_ms");
	raise_to(&plan->wait_max_ms, file, "wait_max_ms");
}

struct plan plan_make(json_t *known, const json_t *manifest, bool may_restart)
{
	AUTO_JSON json_t *changed = differences(known, manifest);
	AUTO_JSON json_t *present = index_by(json_object_get(manifest, "files"), "path");
	struct plan plan = { 0 };
	const char *path;
	json_t *file;

	json_object_foreach(changed, path, file)
		plan.restart |= may_restart && restarts(file);
	json_object_foreach(changed, path, file)
		if (restarts(file) == plan.restart && !has_mode(file, "noop"))
			add_cause(&plan, path, file);
	json_object_foreach(plan.causes, path, file)
		plan.removes |= !json_object_get(present, path);
	return plan;
}

struct plan plan_first(const json_t *manifest)
{
	struct plan plan = { 0 };
	json_t *file;
	size_t at;

	json_array_foreach(json_object_get(manifest, "files"), at, file)
		if (has_mode(file, "script") && json_get_str(file, "path") &&
		    json_get_bool(json_object_get(file, "change_script"), "run_on_first_render"))
			add_cause(&plan, json_get_str(file, "path"), file);
	return plan;
}

void plan_free(struct plan *plan)
{
	json_decref(plan->scripts);
	json_decref(plan->causes);
	*plan = (struct plan){ 0 };
}

void plan_commit(json_t *known, const json_t *manifest, bool may_restart)
{
	AUTO_JSON json_t *changed = differences(known, manifest);
	AUTO_JSON json_t *present = index_by(json_object_get(manifest, "files"), "path");
	const char *path;
	json_t *file;

	json_object_foreach(changed, path, file) {
		if (!may_restart && restarts(file))
			continue;
		if (json_object_get(present, path))
			json_object_set_nocheck(known, path, file);
		else
			json_object_del(known, path);
	}
}

void plan_doubt(json_t *known, json_t *file)
{
	json_t *doubted = json_copy(file);

	json_object_set_new(doubted, "version", json_string(""));
	json_object_set_new_nocheck(known, json_get_str(file, "path"), doubted);
}

static json_t *entries_of(const json_t *manifest, const char *block)
{
	static const char *const lists[] = { "files", "empty" };
	json_t *entries = json_array(), *file;
	size_t at;

	for (size_t i = 0; i < ARRAY_LEN(lists); i++)
		json_array_foreach(json_object_get(manifest, lists[i]), at, file)
			if (streq(json_get_str(file, "block"), block))
				json_array_append(entries, file);
	return entries;
}

bool plan_make_up(json_t *known, const json_t *manifest, const char *block, bool process_is_owed)
{
	AUTO_JSON json_t *entries = entries_of(manifest, block);
	json_t *file = json_array_get(entries, 0);

	if (!file || has_mode(file, "noop") || (!process_is_owed && !has_mode(file, "script")))
		return false;
	plan_doubt(known, file);
	return true;
}

bool plan_differs(const json_t *manifest, const json_t *other, bool for_restart)
{
	AUTO_JSON json_t *known = index_by(json_object_get(manifest, "files"), "path");
	AUTO_JSON json_t *changed = differences(known, other);
	const char *path;
	json_t *file;

	json_object_foreach(changed, path, file)
		if (!for_restart || restarts(file))
			return true;
	return false;
}

json_t *plan_script_of(const json_t *manifest, const char *block)
{
	AUTO_JSON json_t *entries = entries_of(manifest, block);
	const json_t *file = json_array_get(entries, 0);
	json_t *script = json_object_get(file, "change_script");

	return has_mode(file, "script") && json_get_str(script, "command") ? script : NULL;
}

const char *plan_restarting_file(const json_t *manifest)
{
	json_t *file;
	size_t at;

	json_array_foreach(json_object_get(manifest, "files"), at, file)
		if (restarts(file))
			return json_get_str(file, "path");
	return NULL;
}

/*
 * A replacement comes a third of the TTL before the old lease ends, or earlier. Using only a third
 * of that notice leaves the old lease over a fifth of its TTL.
 */
static msec_t usable_notice(const struct plan_times *times)
{
	return (times->lease_end - times->first_change) / 3;
}

static msec_t gone_by(const struct plan_times *times)
{
	return msec_max(times->lease_end - SPARE_MS, times->first_change + usable_notice(times));
}

static msec_t act_by(const struct plan *plan, const struct plan_times *times)
{
	msec_t latest = NEVER;

	if (times->lease_end < NEVER)
		latest = times->first_change + usable_notice(times);
	if (times->lease_end < NEVER && plan->restart)
		latest = msec_min(latest, gone_by(times) - times->kill_timeout_ms);
	return latest;
}

msec_t plan_act_at(const struct plan *plan, const struct plan_times *times)
{
	msec_t wait_max_ms = plan->wait_max_ms ? plan->wait_max_ms : 4 * plan->wait_min_ms;
	msec_t quiet =
		msec_min(times->last_change + plan->wait_min_ms, times->first_change + wait_max_ms);
	msec_t latest = act_by(plan, times);

	if (quiet >= latest)
		return latest;
	/* Scaled rather than capped, so that tasks still spread out over what room there is. */
	return quiet +
	       (msec_t)(times->splay_share * (double)msec_min(plan->splay_ms, latest - quiet));
}

msec_t plan_wait_until(const struct plan *plan, const struct plan_times *times)
{
	msec_t until = times->first_change + LACKING_MS;

	/* Haste does nothing for a lease that has ended. */
	return times->lease_end <= times->first_change ? until
						       : msec_min(until, act_by(plan, times));
}

msec_t plan_kill_at(const struct plan_times *times, msec_t stopping_since)
{
	msec_t patient = stopping_since + times->kill_timeout_ms;
	msec_t soonest = stopping_since + LEAST_GRACE_MS;

	/* Where haste cannot beat the lease's end, a clean stop is worth more. */
	if (times->lease_end >= NEVER || times->lease_end <= soonest)
		return patient;
	return msec_min(patient, msec_max(gone_by(times), soonest));
}

msec_t plan_go_by(msec_t lease_end, msec_t notice_ms, msec_t needed_ms)
{
	if (lease_end >= NEVER)
		return NEVER;
	return lease_end - SPARE_MS - msec_min(needed_ms, msec_max(notice_ms, 0) / 4);
}

msec_t plan_backoff(msec_t last_ms)
{
	return msec_min(msec_max(2 * last_ms, SECOND), LAST_RETRY_MS);
}
