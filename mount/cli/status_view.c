#include "mount/cli/status_view.h"

#include "backend/base/file.h"
#include "backend/base/map.h"
#include "backend/base/text.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#define BOLD "1"
#define DIM "2"
#define RED "1;31"
#define GREEN "32"
#define YELLOW "33"

/* A longer path pushes only its own line out. */
enum { WIDEST_PATH = 44, KIND_WIDTH = 5, STATE_WIDTH = 8, LONGEST_PROGRAM_NAME = 64 };

/* From best to worst. The last row is for a state from a newer daemon. */
static const struct state {
	const char *name, *colour;
} states[] = {
	{ "fresh", GREEN }, { "stale", YELLOW }, { "pending", YELLOW },
	{ "expired", RED }, { "withheld", RED }, { "missing", RED },
	{ "denied", RED },  { "failed", RED },   { "unknown", RED },
};

struct page {
	const struct status_view *view;
	struct buf *out;
	size_t path_width;
	const char *separator; /* what goes before the line's next remark */
	size_t padding;        /* owed to the last column, unless the line ends there */
};

static size_t rank(const json_t *entry)
{
	size_t i = 0;

	while (i + 1 < ARRAY_LEN(states) && !streq(states[i].name, json_get_str(entry, "state")))
		i++;
	return i;
}

static const char *text_of(const json_t *entry, const char *key)
{
	const char *text = json_get_str(entry, key);

	return text ? text : "";
}

/* In characters, up to the end of the line, less colours. */
static size_t line_width(const char *text)
{
	size_t width = 0;

	for (bool in_colour = false; *text && *text != '\n'; text++) {
		in_colour |= *text == '\033';
		width += !in_colour && ((unsigned char)*text & 0xc0) != 0x80;
		in_colour &= *text != 'm';
	}
	return width;
}

/* Returns the width of what it added. */
static size_t add(struct page *page, const char *colour, const char *text)
{
	bool paints = colour && page->view->colour;
	size_t start;

	buf_printf(page->out, "%*s", (int)page->padding, "");
	page->padding = 0;
	start = page->out->len;
	if (paints)
		buf_printf(page->out, "\033[%sm", colour);
	text_add_printable(page->out, text);
	if (paints)
		buf_add_str(page->out, "\033[0m");
	return line_width(buf_str(page->out) + start);
}

static void add_column(struct page *page, const char *colour, const char *text, size_t width)
{
	size_t used = add(page, colour, text);

	page->padding = 2 + (used < width ? width - used : 0);
}

/* One of a line's closing remarks, which commas join. */
PRINTF(3, 4) static void remark(struct page *page, const char *colour, const char *format, ...)
{
	char text[160];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	add(page, NULL, page->separator ? page->separator : "");
	add(page, colour, text);
	page->separator = ", ";
}

static void end_line(struct page *page)
{
	buf_add_char(page->out, '\n');
	page->separator = NULL;
	page->padding = 0;
}

static void add_note(struct page *page, size_t indent, const char *colour, const char *text)
{
	if (!text)
		return;
	page->padding = indent;
	add(page, colour, text);
	end_line(page);
}

/* The time from now to one of the document's, in its whole seconds. NEVER if it has none. */
static msec_t time_until(const struct page *page, const json_t *entry, const char *key)
{
	struct tm parts = { 0 };

	if (!strptime(text_of(entry, key), "%Y-%m-%dT%H:%M:%SZ", &parts))
		return NEVER;
	return ((msec_t)timegm(&parts) - page->view->wall / SECOND) * SECOND;
}

static void remark_end(struct page *page, const char *subject, msec_t left)
{
	char text[CLOCK_TEXT_SIZE];

	if (left >= NEVER)
		return;
	clock_format_duration(imaxabs(left) / SECOND * SECOND, text);
	if (left < 0)
		remark(page, RED, "%sended %s ago", subject, text);
	else
		remark(page, NULL, "%sends in %s", subject, text);
}

static void start_row(struct page *page, const char *kind, const json_t *entry, bool is_unread)
{
	page->padding = 2;
	add_column(page, DIM, kind, KIND_WIDTH);
	add_column(page, NULL, text_of(entry, "path"), page->path_width);
	add_column(page, is_unread ? DIM : states[rank(entry)].colour, text_of(entry, "state"),
		   STATE_WIDTH);
	if (is_unread)
		remark(page, DIM, "not read yet");
}

static void add_secret(struct page *page, const json_t *task, const json_t *secret)
{
	msec_t next = time_until(page, secret, "next_attempt_at");
	msec_t poll = json_get_int(secret, "poll_ms", 0);
	const char *error = json_get_str(secret, "error");
	const char *what = error || rank(secret) ? "next attempt" : "next check";
	char text[CLOCK_TEXT_SIZE];

	start_row(page, text_of(secret, "provider"), secret,
		  streq(text_of(secret, "state"), "pending") && next == NEVER && !error &&
			  json_get_bool(task, "ready"));
	remark_end(page, "", time_until(page, secret, "expires_at"));
	if (next <= 0)
		remark(page, NULL, "%s now", what);
	else if (next < NEVER)
		remark(page, NULL, "%s in %s", what, clock_format_duration(next, text));
	if (poll)
		remark(page, YELLOW, "polled every %s: all watches are taken",
		       clock_format_duration(poll, text));
	end_line(page);
	if (page->view->detailed)
		add_note(page, KIND_WIDTH + 4, DIM, json_get_str(secret, "lease_id"));
	add_note(page, KIND_WIDTH + 4, YELLOW, error);
}

/* A file is worth a line when it has an error that the task has not shown yet. */
static void add_file(struct page *page, const json_t *file, struct map *errors)
{
	const char *error = json_get_str(file, "error");
	bool is_news = error && !map_put_str(errors, error, errors);

	if (!is_news && !page->view->detailed)
		return;
	start_row(page, "file", file,
		  json_get_bool(file, "lazy") && streq(text_of(file, "state"), "pending") &&
			  !error);
	end_line(page);
	add_note(page, KIND_WIDTH + 4, YELLOW, is_news ? error : NULL);
}

static void remark_process(struct page *page, int64_t pid)
{
	AUTO_FREE char *path = xasprintf("/proc/%" PRId64 "/comm", pid);
	AUTO_BUF struct buf name = { 0 };
	struct err ignored;

	if (file_read(path, LONGEST_PROGRAM_NAME, &name, &ignored) == 0 && name.len)
		remark(page, NULL, "%" PRId64 " (%.*s)", pid, (int)name.len - 1, name.data);
	else
		remark(page, NULL, "%" PRId64, pid);
}

static void add_pins(struct page *page, const json_t *generation)
{
	const json_t *pids = json_object_get(generation, "pinned_by"), *pid;
	msec_t end = json_get_int(generation, "ends_boot_ms", NEVER);
	size_t i;

	if (!json_array_size(pids))
		return;
	remark(page, NULL, "  generation %" PRId64 " is still pinned by",
	       json_get_int(generation, "generation", 0));
	page->separator = " ";
	json_array_foreach(pids, i, pid)
		remark_process(page, json_integer_value(pid));
	page->separator = "; ";
	remark_end(page, "its lease ", end < NEVER ? end - page->view->now : NEVER);
	end_line(page);
}

static void add_labels(struct page *page, const json_t *labels)
{
	AUTO_FREE char *text = xasprintf("job %s in namespace %s, task %s, allocation %.8s",
					 text_of(labels, "job"), text_of(labels, "namespace"),
					 text_of(labels, "task"), text_of(labels, "alloc"));

	add_note(page, 2, DIM, json_object_size(labels) ? text : NULL);
}

/* Unless the task has shown `text` already. */
static void add_cause(struct page *page, const char *colour, const char *subject, const char *text,
		      struct map *errors)
{
	if (!text || map_put_str(errors, text, errors))
		return;
	page->padding = 2;
	add(page, colour, subject);
	add(page, YELLOW, text);
	end_line(page);
}

static void add_change(struct page *page, const json_t *task, struct map *errors)
{
	const json_t *entry;
	size_t i;

	json_array_foreach(json_object_get(task, "rejected"), i, entry) {
		AUTO_FREE char *line =
			xasprintf("%s: %s", text_of(entry, "block"), text_of(entry, "error"));

		add_note(page, 2, RED, line);
		map_put_str(errors, text_of(entry, "error"), errors);
	}
	add_cause(page, RED, "action failed: ", json_get_str(task, "action_error"), errors);
	add_cause(page, YELLOW, "not applied: ", json_get_str(task, "unapplied"), errors);
	json_array_foreach(json_object_get(task, "notes"), i, entry)
		add_cause(page, DIM, "note: ", json_string_value(entry), errors);
}

static void add_task(struct page *page, const json_t *task)
{
	struct map errors = { 0 };
	const json_t *entry;
	size_t i;

	end_line(page);
	add(page, BOLD, text_of(task, "name"));
	page->separator = ": ";
	remark(page, states[rank(task)].colour, "%s", text_of(task, "state"));
	if (!json_get_bool(task, "ready"))
		remark(page, RED, "not ready");
	if (json_get_int(task, "generation", 0))
		remark(page, NULL, "generation %" PRId64, json_get_int(task, "generation", 0));
	if (json_get_bool(task, "environment_behind"))
		remark(page, YELLOW, "environment behind");
	if (json_is_false(json_object_get(task, "applied")))
		remark(page, YELLOW, "not applied");
	else if (json_get_bool(task, "applied") && page->view->detailed)
		remark(page, GREEN, "applied");
	remark_end(page, "stopped; its linger ", time_until(page, task, "linger_ends_at"));
	end_line(page);
	add_labels(page, json_object_get(task, "labels"));
	add_change(page, task, &errors);
	for (size_t wanted = ARRAY_LEN(states); wanted--;) {
		json_array_foreach(json_object_get(task, "secrets"), i, entry) {
			if (rank(entry) != wanted)
				continue;
			add_secret(page, task, entry);
			map_put_str(&errors, text_of(entry, "error"), &errors);
		}
	}
	json_array_foreach(json_object_get(task, "files"), i, entry)
		add_file(page, entry, &errors);
	json_array_foreach(json_object_get(task, "generations"), i, entry)
		add_pins(page, entry);
	map_clear(&errors, NULL);
}

static void add_server(struct page *page, const json_t *server)
{
	int64_t unseen = json_get_int(server, "unseen_credentials", 0);
	int64_t due = json_get_int(server, "revocations_due", 0);
	msec_t down_for = json_get_int(server, "down_for_ms", 0) / SECOND * SECOND;
	bool up = json_get_bool(server, "up");
	char text[CLOCK_TEXT_SIZE];

	if (up && !due && !unseen && streq(text_of(server, "provider"), "local"))
		return;
	add(page, NULL, text_of(server, "provider"));
	if (*text_of(server, "address")) {
		page->padding = 1;
		add(page, NULL, text_of(server, "address"));
	}
	page->separator = ": ";
	/* A server that was never asked counts as up. */
	if (up)
		remark(page, GREEN, "no outage");
	else
		remark(page, RED, "down for %s", clock_format_duration(down_for, text));
	if (due)
		remark(page, YELLOW, "%" PRId64 " revocation%s queued", due,
		       text_plural((uint64_t)due));
	if (unseen)
		remark(page, YELLOW, "%" PRId64 " lost answer%s may have minted a credential",
		       unseen, text_plural((uint64_t)unseen));
	end_line(page);
	add_note(page, 2, YELLOW, up ? NULL : json_get_str(server, "error"));
}

static void add_heading(struct page *page, const json_t *status)
{
	int64_t restarts = json_get_int(status, "worker_restarts", 0);
	const json_t *gaps = json_object_get(status, "worker_unconfined");

	add(page, BOLD, "leasefs ");
	add(page, BOLD, text_of(status, "version"));
	add(page, NULL, " on ");
	add(page, NULL, text_of(status, "mountpoint"));
	page->separator = ": ";
	remark(page, NULL, "keeper %" PRId64 ", worker %" PRId64,
	       json_get_int(status, "keeper_pid", 0), json_get_int(status, "worker_pid", 0));
	if (restarts)
		remark(page, YELLOW, "%" PRId64 " worker restart%s", restarts,
		       text_plural((uint64_t)restarts));
	end_line(page);
	for (size_t i = 0; i < json_array_size(gaps); i++) {
		AUTO_FREE char *note = xasprintf("the worker is not fully confined: %s",
						 json_string_value(json_array_get(gaps, i)));

		add_note(page, 2, YELLOW, note);
	}
}

static void add_summary(struct page *page, const json_t *const *tasks, size_t count)
{
	size_t counts[ARRAY_LEN(states)] = { 0 }, failed = 0;

	for (size_t i = 0; i < count; i++) {
		counts[rank(tasks[i])]++;
		failed += status_change_failed(tasks[i]);
	}
	remark(page, NULL, "%zu task%s", count, text_plural(count));
	page->separator = ": ";
	for (size_t i = ARRAY_LEN(states); i--;)
		if (counts[i])
			remark(page, states[i].colour, "%zu %s", counts[i], states[i].name);
	page->separator = "; ";
	if (failed)
		remark(page, RED, "%zu with a failed change", failed);
	end_line(page);
}

bool status_change_failed(const json_t *task)
{
	return json_array_size(json_object_get(task, "rejected")) ||
	       json_get_str(task, "action_error");
}

static size_t trouble(const json_t *task)
{
	bool is_behind = json_get_bool(task, "environment_behind") ||
			 json_is_false(json_object_get(task, "applied"));

	return 3 * rank(task) + (status_change_failed(task) ? 2 : is_behind);
}

static int trouble_first(const void *left, const void *right)
{
	const json_t *a = *(const json_t *const *)left, *b = *(const json_t *const *)right;

	if (trouble(a) != trouble(b))
		return trouble(a) > trouble(b) ? -1 : 1;
	return strverscmp(text_of(a, "name"), text_of(b, "name"));
}

static void measure_paths(struct page *page, const json_t *entries, bool all)
{
	const json_t *entry;
	size_t i;

	json_array_foreach(entries, i, entry) {
		size_t width = line_width(text_of(entry, "path"));

		if ((all || json_get_str(entry, "error")) && width > page->path_width &&
		    width <= WIDEST_PATH)
			page->path_width = width;
	}
}

void status_view_render(const struct status_view *view, const json_t *status, struct buf *out)
{
	size_t count = json_array_size(json_object_get(status, "tasks")), i;
	AUTO_FREE const json_t **tasks = xcalloc(count, sizeof(const json_t *));
	struct page page = { .view = view, .out = out };
	const json_t *entry;

	json_array_foreach(json_object_get(status, "tasks"), i, entry) {
		tasks[i] = entry;
		measure_paths(&page, json_object_get(entry, "secrets"), true);
		measure_paths(&page, json_object_get(entry, "files"), view->detailed);
	}
	qsort(tasks, count, sizeof(const json_t *), trouble_first);
	add_heading(&page, status);
	json_array_foreach(json_object_get(status, "servers"), i, entry)
		add_server(&page, entry);
	if (!view->detailed)
		add_summary(&page, tasks, count);
	for (i = 0; i < count; i++)
		add_task(&page, tasks[i]);
}

void status_view_fit(const char *text, size_t rows, size_t columns, struct buf *out)
{
	size_t used = 1, hidden = 0; /* the last row is the cursor's */

	for (const char *end; (end = strchr(text, '\n')); text = end + 1) {
		used += line_width(text) / columns + 1;
		if (used > rows)
			hidden++;
		else
			buf_printf(out, "%.*s\033[K\n", (int)(end - text), text);
	}
	if (hidden)
		buf_printf(out, "(%zu more line%s)", hidden, text_plural(hidden));
}
