#include "mount/worker/reload.h"

#include "backend/base/file.h"
#include "backend/base/log.h"
#include "mount/ipc/ask.h"
#include "mount/report/audit.h"
#include "mount/tasks/records.h"
#include "mount/tasks/specs.h"
#include "mount/tasks/tasks.h"

#include <errno.h>

struct reload {
	struct job job;
	reload_done_fn *done;
	void *context;
	json_t *config;
	struct task_spec **specs; /* NULL on failure */
	bool was_not_read;
	struct err err;
	TAILQ_ENTRY(reload) link;
};

static TAILQ_HEAD(, reload) queue = TAILQ_HEAD_INITIALIZER(queue);

static int (*configure)(json_t *config, struct err *err);

void reload_init(int (*take_settings)(json_t *config, struct err *err))
{
	configure = take_settings;
}

json_t *reload_parse(int fd, struct err *err)
{
	AUTO_BUF struct buf text = { 0 };

	return file_read_whole(fd, &text, err) < 0 ? NULL
						   : json_parse(buf_str(&text), text.len, err);
}

void reload_settle(void)
{
	const struct question question = { KEEPER_SETTLE,
					   .text = json_get_str(tasks_config(), "files") };
	struct err ignored;

	ask_tell(&question, &ignored);
}

static void read_config(struct job *job)
{
	struct reload *reload = container_of(job, struct reload, job);
	AUTO_CLOSE int fd = ask_for_fd(
		&(struct question){ KEEPER_RELOAD, .text = "the configuration" }, &reload->err);

	reload->config = fd < 0 ? NULL : reload_parse(fd, &reload->err);
	/* Any other cause is the configuration's. */
	if (!reload->config && (reload->err.code == EAGAIN || reload->err.code == ENOTCONN ||
				reload->err.code == EBUSY || reload->err.code == ECONNRESET))
		reload->was_not_read = true;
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

	if (reload->was_not_read)
		return -1;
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

	reload_settle();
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
