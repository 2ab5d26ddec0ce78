#include "mount/tasks/tasks.h"

#include "backend/base/limits.h"
#include "backend/base/log.h"
#include "backend/base/map.h"
#include "backend/base/well_known.h"
#include "fs/fuse/session.h"
#include "mount/tasks/history.h"
#include "mount/tasks/records.h"
#include "mount/tasks/sources.h"
#include "mount/tasks/watchdog.h"

#include <string.h>

#define ADDED_PREFIX "added-"
#define ADDED_FORMAT 1
#define DEFAULT_MIB_PER_USER 512
/* Marks, in memory, a configured task that `task rm` removed. */
#define REMOVED_PREFIX "removed-"

static struct tasks_setup table;
static json_t *config_in_force;
static bool stopping;
static struct map entries;
static struct source sources[PROVIDER_KINDS];
/* The same servers without the host's logins, marked so that its client certificate is not used. */
static struct source sandbox_sources[PROVIDER_KINDS];

const struct launch *tasks_launch(void)
{
	return table.launch;
}

struct engine *tasks_engine(void)
{
	return table.host.engine;
}

json_t *tasks_config(void)
{
	return config_in_force;
}

void tasks_begin_stop(void)
{
	stopping = true;
}

bool tasks_are_stopping(void)
{
	return stopping;
}

static const struct source *sources_for(const struct task_spec *spec)
{
	return spec->sandboxed ? sandbox_sources : sources;
}

static char *record_name(const char *prefix, const char *name)
{
	return xasprintf("%s%s", prefix, digest_bytes(NULL, name, strlen(name)).hex);
}

static void remove_record(const char *name)
{
	records_interface()->remove(records_interface(), name);
}

static char *owner_id(const char *name)
{
	return xasprintf("%s/%s", tasks_launch()->instance, name);
}

/* Returns whether they differ from those in force. */
static bool load_sources(const json_t *config)
{
	struct source loaded[PROVIDER_KINDS];
	bool differ = false;

	sources_from_config(config, table.state_dir, loaded);
	for (size_t i = 0; i < PROVIDER_KINDS; i++) {
		differ |= (sources[i].server || loaded[i].server) &&
			  !(json_equal(sources[i].server, loaded[i].server) &&
			    json_equal(sources[i].auth, loaded[i].auth));
		json_decref(sources[i].server);
		json_decref(sources[i].auth);
		sources[i] = loaded[i];
		json_decref(sandbox_sources[i].server);
		sandbox_sources[i].server = json_copy(loaded[i].server);
		json_object_set_new(sandbox_sources[i].server, "sandboxed", json_true());
	}
	return differ;
}

static void take_config(json_t *config)
{
	int64_t mib = json_get_int(config, "sandbox_max_mib_per_user", DEFAULT_MIB_PER_USER);

	task_set_budget_per_user((size_t)mib * MIB);
	json_incref(config);
	json_decref(config_in_force);
	config_in_force = config;
}

struct task_entry *tasks_find(const char *name)
{
	return name ? map_get_str(&entries, name) : NULL;
}

struct task_entry **tasks_all(void)
{
	return (struct task_entry **)map_values(&entries);
}

static enum taskdir_place place_of(enum task_origin origin)
{
	if (tasks_launch()->is_run)
		return TASKDIR_IS_ROOT;
	return origin == ORIGIN_SANDBOX ? TASKDIR_IN_SANDBOXES : TASKDIR_IN_ROOT;
}

char *tasks_directory(const struct task_entry *entry)
{
	return xasprintf("%s/%s%s", tasks_launch()->mountpoint,
			 entry->origin == ORIGIN_SANDBOX ? SANDBOXES "/" : "", entry->name);
}

static struct task_entry *open_entry(struct task_spec *spec, enum task_origin origin, json_t *note)
{
	struct task_entry *entry = NEW(struct task_entry);
	AUTO_FREE char *id = owner_id(spec->name), *record = task_record_name(id);
	struct stored_record stored = records_get(record);
	struct taskdir_setup setup = {
		.host = &table.host,
		.id = id,
		.task = { spec, sources_for(spec) },
		.stored = stored.json ? &stored : NULL,
		.place = place_of(origin),
	};

	*entry = (struct task_entry){ .name = xstrdup(spec->name),
				      .origin = origin,
				      .note = json_incref(note) };
	table.observer.labelled(entry->name, spec->labels);
	entry->dir = taskdir_open(&setup);
	entry->task = taskdir_task(entry->dir);
	map_put_str(&entries, entry->name, entry);
	json_decref(stored.json);
	return entry;
}

static void close_entry(struct task_entry *entry)
{
	map_remove_str(&entries, entry->name);
	taskdir_close(entry->dir);
	table.observer.ended(entry->name);
	json_decref(entry->note);
	free(entry->name);
	free(entry);
}

static uint64_t store_entry(const struct task_entry *entry)
{
	AUTO_FREE char *name = record_name(ADDED_PREFIX, entry->name);
	AUTO_JSON json_t *record = json_pack("{s:i, s:b, s:O, s:O*}", "format", ADDED_FORMAT,
					     "sandbox", entry->origin == ORIGIN_SANDBOX, "spec",
					     task_spec(entry->task)->json, "note", entry->note);
	uint64_t ticket = records_interface()->put(records_interface(), name, record);

	records_interface()->sync(records_interface(), ticket);
	return ticket;
}

static int check_count(size_t count, struct err *err)
{
	return count > LIMIT_TASKS ? err_set(err, "more tasks than the limit of %d", LIMIT_TASKS)
				   : 0;
}

int tasks_check_room(const char *name, size_t count, struct err *err)
{
	if (tasks_find(name))
		return err_set(err,
			       "task %s exists already; remove it first with `leasefs task rm %s`",
			       name, name);
	return check_count(entries.count + count, err);
}

uint64_t tasks_add(struct task_spec *spec, enum task_origin origin, json_t *note)
{
	return store_entry(open_entry(spec, origin, note));
}

void tasks_update(struct task_entry *entry, struct task_spec *spec)
{
	table.observer.labelled(entry->name, spec->labels);
	taskdir_withdraw_permit(entry->dir);
	task_update(entry->task, &(struct task_setup){ spec, sources_for(spec) });
	if (entry->origin != ORIGIN_CONFIG)
		store_entry(entry);
}

void tasks_set_note(struct task_entry *entry, json_t *note)
{
	json_decref(entry->note);
	entry->note = note;
	store_entry(entry);
}

void tasks_remove(struct task_entry *entry)
{
	bool is_configured = entry->origin == ORIGIN_CONFIG;
	AUTO_FREE char *record =
		record_name(is_configured ? REMOVED_PREFIX : ADDED_PREFIX, entry->name);

	if (is_configured)
		records_put_in_memory(record, json_true());
	else
		remove_record(record);
	close_entry(entry);
}

void tasks_end_all(void)
{
	AUTO_FREE struct task_entry **all = tasks_all();

	for (size_t i = 0; all[i]; i++)
		close_entry(all[i]);
}

int tasks_check_config(const json_t *config, struct err *err)
{
	const json_t *configured = json_object_get(config, "tasks"), *json;
	AUTO_FREE struct task_entry **all = tasks_all();
	size_t index, count = json_array_size(configured);

	json_array_foreach(configured, index, json) {
		const struct task_entry *entry = tasks_find(json_get_str(json, "name"));

		if (entry && entry->origin != ORIGIN_CONFIG)
			return err_set(
				err,
				"task %s is in the configuration, but was added too; remove it "
				"first with `leasefs task rm %s`",
				entry->name, entry->name);
	}
	for (size_t i = 0; all[i]; i++)
		count += all[i]->origin != ORIGIN_CONFIG;
	return check_count(count, err);
}

/* An unchanged task keeps its spec. */
static void apply_spec(struct task_spec *spec)
{
	AUTO_FREE char *mark = record_name(REMOVED_PREFIX, spec->name);
	struct task_entry *entry = tasks_find(spec->name);

	remove_record(mark);
	if (!entry)
		open_entry(spec, ORIGIN_CONFIG, NULL);
	else if (!json_equal(task_spec(entry->task)->json, spec->json))
		tasks_update(entry, spec);
	else
		task_spec_free(spec);
}

void tasks_apply_config(json_t *config, struct task_spec **specs)
{
	size_t count = json_array_size(json_object_get(config, "tasks"));
	AUTO_FREE struct task_entry **all = tasks_all();
	bool sources_differ = load_sources(config);
	struct map wanted = { 0 };

	take_config(config);
	for (size_t i = 0; i < count; i++)
		map_put_str(&wanted, specs[i]->name, specs[i]);
	for (size_t i = 0; all[i]; i++) {
		if (all[i]->origin == ORIGIN_CONFIG && !map_get_str(&wanted, all[i]->name)) {
			close_entry(all[i]);
			continue;
		}
		if (sources_differ) {
			taskdir_withdraw_permit(all[i]->dir);
			task_set_sources(all[i]->task, sources_for(task_spec(all[i]->task)));
		}
		task_retry(all[i]->task);
	}
	map_clear(&wanted, NULL);
	for (size_t i = 0; i < count; i++)
		apply_spec(specs[i]);
	json_object_del(config, "tasks");
}

static void restore_task(json_t *json, enum task_origin origin, json_t *note)
{
	const char *name = json_get_str(json, "name");
	struct task_entry *entry;
	struct task_spec *spec;
	struct err err;

	session_yield();
	spec = task_spec_decode(json, &err);
	if (!spec) {
		log_error("task %s: %s", name ? name : "?", err.text);
		return;
	}
	entry = open_entry(spec, origin, note);
	if (watchdog_is_culprit(entry->name)) {
		log_error("task %s: set aside, because two workers in a row failed with it in hand",
			  entry->name);
		task_set_aside(entry->task);
	}
}

static void restore_added(const char *record_name)
{
	struct stored_record stored = records_get(record_name);
	AUTO_JSON json_t *record = stored.json;
	json_t *spec = json_object_get(record, "spec");

	if (json_get_int(record, "format", 0) != ADDED_FORMAT) {
		log_error("stored task %s has a newer format than this leasefs knows", record_name);
	} else if (tasks_find(json_get_str(spec, "name"))) {
		log_warn("task %s: the configuration replaces the task that was added",
			 json_get_str(spec, "name"));
		remove_record(record_name);
	} else {
		restore_task(spec, json_get_bool(record, "sandbox") ? ORIGIN_SANDBOX : ORIGIN_ADDED,
			     json_object_get(record, "note"));
	}
}

static void remove_records_of_no_task(void)
{
	CLEANUP(records_free_names) char **stored = records_names(TASK_RECORD_PREFIX);
	AUTO_FREE struct task_entry **all = tasks_all();
	struct map in_use = { 0 };

	for (size_t i = 0; all[i]; i++) {
		AUTO_FREE char *id = owner_id(all[i]->name), *name = task_record_name(id);

		map_put_str(&in_use, name, all[i]);
		session_yield();
	}
	for (size_t i = 0; stored[i]; i++)
		if (!map_get_str(&in_use, stored[i]))
			remove_record(stored[i]);
	map_clear(&in_use, NULL);
}

void tasks_restore(const struct tasks_setup *setup, json_t *config)
{
	CLEANUP(records_free_names) char **added = records_names(ADDED_PREFIX);
	bool ended = history_get()->ending;
	json_t *json;
	size_t index;

	table = *setup;
	load_sources(config);
	take_config(config);
	json_array_foreach(json_object_get(config, "tasks"), index, json) {
		AUTO_FREE char *mark = record_name(REMOVED_PREFIX, json_get_str(json, "name"));

		if (!ended && !records_has(mark))
			restore_task(json, ORIGIN_CONFIG, NULL);
		/* Freeing all at once would keep readers waiting. */
		json_array_set_new(json_object_get(config, "tasks"), index, json_null());
	}
	json_object_del(config, "tasks");
	for (size_t i = 0; added[i] && !ended; i++)
		restore_added(added[i]);
	remove_records_of_no_task();
	if (!ended)
		taskdir_resume();
}
