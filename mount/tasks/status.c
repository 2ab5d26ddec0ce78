#include "mount/tasks/status.h"

#include "mount/tasks/walk.h"

#include <string.h>

/* Or a mistyped "db" would name some allocation. */
#define SHORTEST_ALLOC_PREFIX 4

struct gathering {
	struct tasks_walk walk;
	json_t *tasks;
	void (*done)(void *context, json_t *status);
	void *context;
};

static void (*describe_worker)(json_t *document);

void status_start(void (*add_members)(json_t *document))
{
	describe_worker = add_members;
}

static json_t *document(json_t *tasks)
{
	json_t *document = json_pack("{s:s, s:o, s:o, s:o}", "version", LEASEFS_VERSION,
				     "mountpoint", json_text(tasks_launch()->mountpoint), "servers",
				     engine_servers_status(tasks_engine()), "tasks", tasks);

	if (describe_worker)
		describe_worker(document);
	return document;
}

static void add_task(json_t *tasks, const struct task_entry *entry)
{
	char text[CLOCK_TEXT_SIZE];
	msec_t linger_ends;
	json_t *status;

	if (!entry)
		return;
	status = task_status(entry->task);
	linger_ends = json_get_int(entry->note, NOTE_LINGER_ENDS, 0);
	if (linger_ends)
		json_object_set_new(status, "linger_ends_at",
				    json_string(clock_format_wall(linger_ends, text)));
	json_array_append_new(tasks, json_written(status));
}

static void add_labelled(json_t *tasks, const char *label, const char *value, size_t compared)
{
	AUTO_FREE struct task_entry **all = tasks_all();

	for (size_t i = 0; all[i]; i++) {
		const char *own = json_get_str(task_spec(all[i]->task)->labels, label);

		if (own && strncmp(own, value, compared) == 0)
			add_task(tasks, all[i]);
	}
}

json_t *status_of_tasks(const char *name)
{
	AUTO_JSON json_t *tasks = json_array();

	add_task(tasks, tasks_find(name));
	if (!json_array_size(tasks))
		add_labelled(tasks, "job", name, strlen(name) + 1);
	if (!json_array_size(tasks) && strlen(name) >= SHORTEST_ALLOC_PREFIX)
		add_labelled(tasks, "alloc", name, strlen(name));
	return json_array_size(tasks) ? document(json_incref(tasks)) : NULL;
}

static void gather_task(struct tasks_walk *walk, const struct task_entry *entry)
{
	add_task(container_of(walk, struct gathering, walk)->tasks, entry);
}

static void on_gathered(struct tasks_walk *walk)
{
	AUTO_FREE struct gathering *gathering = container_of(walk, struct gathering, walk);

	gathering->done(gathering->context, document(gathering->tasks));
}

void status_gather(void (*done)(void *context, json_t *status), void *context)
{
	struct gathering *gathering = NEW(struct gathering);

	*gathering = (struct gathering){
		{ .each = gather_task, .done = on_gathered }, json_array(), done, context
	};
	walk_start(&gathering->walk);
}
