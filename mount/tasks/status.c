#include "mount/tasks/status.h"

#include "backend/base/timer.h"
#include "mount/tasks/tasks.h"

#include <string.h>

#define TASKS_PER_STEP 8
/* Or a mistyped "db" would name some allocation. */
#define SHORTEST_ALLOC_PREFIX 4

struct gathering {
	json_t *names, *tasks;
	size_t next;
	struct timer timer;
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

static void add_task(json_t *tasks, const char *name)
{
	const struct task_entry *entry = tasks_find(name);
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
			add_task(tasks, all[i]->name);
	}
}

json_t *status_of_tasks(const char *name)
{
	AUTO_JSON json_t *tasks = json_array();

	add_task(tasks, name);
	if (!json_array_size(tasks))
		add_labelled(tasks, "job", name, strlen(name) + 1);
	if (!json_array_size(tasks) && strlen(name) >= SHORTEST_ALLOC_PREFIX)
		add_labelled(tasks, "alloc", name, strlen(name));
	return json_array_size(tasks) ? document(json_incref(tasks)) : NULL;
}

/* By name, since a task may end meanwhile. */
static void step(struct timer *timer)
{
	struct gathering *gathering = container_of(timer, struct gathering, timer);
	size_t count = json_array_size(gathering->names);

	for (int i = 0; i < TASKS_PER_STEP && gathering->next < count; i++)
		add_task(gathering->tasks,
			 json_string_value(json_array_get(gathering->names, gathering->next++)));
	if (gathering->next < count) {
		timer_set(timer, timer_now(), step);
		return;
	}
	gathering->done(gathering->context, document(gathering->tasks));
	json_decref(gathering->names);
	free(gathering);
}

void status_gather(void (*done)(void *context, json_t *status), void *context)
{
	AUTO_FREE struct task_entry **all = tasks_all();
	struct gathering *gathering = NEW(struct gathering);

	*gathering = (struct gathering){
		.names = json_array(), .tasks = json_array(), .done = done, .context = context
	};
	for (size_t i = 0; all[i]; i++)
		json_array_append_new(gathering->names, json_text(all[i]->name));
	timer_set(&gathering->timer, timer_now(), step);
}
