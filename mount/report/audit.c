#include "mount/report/audit.h"

#include "backend/base/map.h"
#include "backend/base/process.h"
#include "backend/base/text.h"
#include "backend/base/timer.h"
#include "fs/task/task.h"
#include "mount/report/audit_writer.h"

#include <errno.h>
#include <limits.h>
#include <string.h>

#define LABELS_OUTLAST_MS (10 * MINUTE)

struct labels {
	char *task;
	struct buf json;
	struct timer timer;
};

static struct map labels_by_task;

/* An open is on the readers' path, so lines are built in one buffer and without printf(). */
static struct buf line;

const char *audit_outcome_name(enum outcome outcome)
{
	static const char *const names[] = {
		[OUTCOME_OK] = "ok",
		[OUTCOME_OUTAGE] = "outage",
		[OUTCOME_TRANSIENT] = "transient",
		[OUTCOME_GONE] = "gone",
		[OUTCOME_FINAL] = "final",
		[OUTCOME_MISSING] = "missing",
		[OUTCOME_DENIED] = "denied",
		[OUTCOME_BAD_TOKEN] = "bad-token",
		[OUTCOME_FAILED] = "failed",
	};

	return (size_t)outcome < ARRAY_LEN(names) ? names[outcome] : "failed";
}

static void forget_labels(struct timer *timer)
{
	struct labels *labels = container_of(timer, struct labels, timer);

	timer_cancel(timer);
	map_remove_str(&labels_by_task, labels->task);
	buf_free(&labels->json);
	free(labels->task);
	free(labels);
}

void audit_label(const char *task, const json_t *json)
{
	struct labels *labels = map_get_str(&labels_by_task, task);

	if (labels)
		forget_labels(&labels->timer);
	if (!json)
		return;
	labels = NEW(struct labels);
	labels->task = xstrdup(task);
	json_write(&labels->json, json);
	map_put_str(&labels_by_task, task, labels);
}

void audit_task_ended(const char *task)
{
	struct labels *labels = map_get_str(&labels_by_task, task);

	if (labels)
		timer_set(&labels->timer, timer_now() + LABELS_OUTLAST_MS, forget_labels);
}

static void add_name(const char *name)
{
	buf_add_str(&line, ",\"");
	buf_add_str(&line, name);
	buf_add_str(&line, "\":");
}

static void add_text(const char *name, const char *text)
{
	add_name(name);
	if (text)
		text_add_json_string(&line, text, strlen(text));
	else
		buf_add_str(&line, "null");
}

static void add_number(const char *name, uint64_t number)
{
	char digits[20], *at = digits + sizeof(digits);

	do
		*--at = (char)('0' + number % 10);
	while (number /= 10);
	add_name(name);
	buf_add(&line, at, (size_t)(digits + sizeof(digits) - at));
}

static void begin_line(const char *event, const char *task)
{
	static char time[CLOCK_TEXT_SIZE];
	static msec_t formatted;
	const struct labels *labels = task ? map_get_str(&labels_by_task, task) : NULL;
	msec_t now = clock_wall();

	if (now != formatted)
		clock_format_wall_ms(formatted = now, time);
	buf_truncate(&line, 0);
	buf_add_str(&line, "{\"time\":\"");
	buf_add_str(&line, time);
	buf_add_char(&line, '"');
	add_text("event", event);
	add_text("task", task);
	if (labels) {
		add_name("labels");
		buf_add(&line, labels->json.data, labels->json.len);
	}
}

static void end_line(const char *result)
{
	add_text("result", result);
	buf_add_str(&line, "}\n");
	audit_writer_add(&line);
}

void audit_open(const char *task, const char *file, uint64_t generation, uid_t uid, pid_t thread_id,
		int error)
{
	char executable[PATH_MAX];

	if (!audit_writer_is_on())
		return;
	begin_line("open", task);
	add_text("file", file);
	add_number("generation", generation);
	add_number("uid", uid);
	add_number("pid", (uint64_t)process_with_program(thread_id, executable));
	add_text("executable", *executable ? executable : NULL);
	end_line(error ? strerrorname_np(abs(error)) : "ok");
}

void audit_lease(const struct engine_event *event)
{
	/* A probe is about a server, and comes every second of an outage. */
	if (!audit_writer_is_on() || streq(event->what, "probe"))
		return;
	begin_line(event->what, event->task);
	add_text("provider", event->provider);
	add_text("path", event->path);
	add_text("lease_id", event->lease_id);
	if (event->replaced)
		buf_add_str(&line, ",\"replaced\":true");
	if (event->maybe_minted)
		buf_add_str(&line, ",\"maybe_minted\":true");
	if (event->error)
		add_text("error", event->error);
	end_line(audit_outcome_name(event->outcome));
}

void audit_change(const struct task_event *event)
{
	if (!audit_writer_is_on())
		return;
	begin_line(event->what, event->task);
	add_number("generation", event->generation);
	if (event->block)
		add_text("block", event->block);
	if (event->error)
		add_text("error", event->error);
	end_line(audit_outcome_name(streq(event->what, "applied") ? OUTCOME_OK : OUTCOME_FAILED));
}
