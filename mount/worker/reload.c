#include "mount/worker/reload.h"

#include "backend/base/log.h"
#include "mount/config/config.h"
#include "mount/report/audit.h"
#include "mount/tasks/records.h"
#include "mount/tasks/specs.h"
#include "mount/tasks/tasks.h"

#include <errno.h>
#include <unistd.h>

struct reload {
	struct job job;
	reload_done_fn *done;
	void *context;
	json_t *config;
	struct task_spec **specs; /* NULL on failure */
	struct err err;
	TAILQ_ENTRY(reload) link;
};

static TAILQ_HEAD(, reload) queue = TAILQ_HEAD_INITIALIZER(queue);

static int (*configure)(json_t *config, struct err *err);

void reload_init(int (*take_settings)(json_t *config, struct err *err))
{
	configure = take_settings;
}

static void read_config(struct job *job)
{
	struct reload *reload = container_of(job, struct reload, job);
	const json_t *list = tasks_launch()->config_paths;
	const struct config_context context = { .environment = environ };
	AUTO_FREE const char **paths = xcalloc(json_array_size(list), sizeof(*paths));

	for (size_t i = 0; i < json_array_size(list); i++)
		paths[i] = json_string_value(json_array_get(list, i));
	reload->config = config_load(paths, json_array_size(list), &context, &reload->err);
	if (reload->config)
		reload->specs =
			specs_decode(json_object_get(reload->config, "tasks"), &reload->err);
}

static int check_fixed_settings(const json_t *config, struct err *err)
{
	if (!streq(json_get_str(config, "key_file"), json_get_str(tasks_config(), "key_file")))
		return err_set(err, "key_file cannot change while the daemon runs; restart it");
	if (json_get_bool(config, "persist") != json_get_bool(tasks_config(), "persist"))
		return err_set(err, "persist cannot change while the daemon runs; restart it");
	return 0;
}

static int apply(struct reload *reload)
{
	struct err *err = &reload->err;

	if (!reload->specs || check_fixed_settings(reload->config, err) < 0 ||
	    tasks_check_config(reload->config, err) < 0) {
		err->code = EINVAL;
		return -1;
	}
	if (tasks_are_stopping())
		return err_code(err, EAGAIN, "the daemon is stopping");
	if (configure(reload->config, err) < 0)
		return -1;
	records_put_in_memory(RECORD_CONFIG, reload->config);
	tasks_apply_config(reload->config, reload->specs);
	reload->specs[0] = NULL;
	return 0;
}

static void finish(struct job *job)
{
	struct reload *reload = container_of(job, struct reload, job);
	bool failed = apply(reload) < 0;

	if (failed)
		log_error("not reloaded: %s", reload->err.text);
	else
		log_info("reloaded the configuration");
	TAILQ_REMOVE(&queue, reload, link);
	if (!TAILQ_EMPTY(&queue))
		job_submit(JOB_READ, &TAILQ_FIRST(&queue)->job);
	if (reload->done)
		reload->done(reload->context, failed ? &reload->err : NULL);
	specs_free(reload->specs);
	json_decref(reload->config);
	free(reload);
}

void reload_start(reload_done_fn *done, void *context)
{
	struct reload *reload = NEW(struct reload);

	audit_reopen();
	reload->job = (struct job){ .run = read_config, .done = finish };
	reload->done = done;
	reload->context = context;
	TAILQ_INSERT_TAIL(&queue, reload, link);
	if (TAILQ_FIRST(&queue) == reload)
		job_submit(JOB_READ, &reload->job);
}
