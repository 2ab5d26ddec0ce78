#include "backend/base/clock.h"
#include "backend/base/log.h"
#include "backend/base/thread.h"
#include "mount/cli/client.h"
#include "mount/cli/command.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

/* The task's own startup_timeout is unknown until the daemon has answered. */
#define UNANSWERED_TIMEOUT_MS (30 * SECOND)
#define LATE_ANSWER_MS SECOND

static _Atomic msec_t give_up_at;

/* The daemon keeps the time of a wait. This is for one that has stopped, wherever that holds us. */
static void *watch_time(void *task)
{
	while (clock_now() < give_up_at + LATE_ANSWER_MS)
		poll(NULL, 0, 100);
	log_error("task %s is not ready in time: the daemon does not answer", (const char *)task);
	_exit(EXIT_FAILURE);
}

static void list_lacking(const json_t *status)
{
	const json_t *file;
	size_t index;

	json_array_foreach(json_object_get(status, "files"), index, file) {
		const char *state = json_get_str(file, "state"),
			   *error = json_get_str(file, "error");

		if (!json_get_bool(file, "lazy") && !streq(state, "fresh") &&
		    !streq(state, "stale"))
			log_error("task %s: %s: %s%s%s", json_get_str(status, "name"),
				  json_get_str(file, "path"), state, error ? ": " : "",
				  error ? error : "");
	}
}

/* Returns whether there are any. */
static bool list_rejected(const json_t *status)
{
	const json_t *entry;
	size_t index;

	json_array_foreach(json_object_get(status, "rejected"), index, entry)
		log_error("task %s: %s: %s", json_get_str(status, "name"),
			  json_get_str(entry, "block"), json_get_str(entry, "error"));
	return index > 0;
}

/* -1 to wait on. */
static int exit_code_for(const json_t *status, bool applied)
{
	struct err err;

	if (!applied || !status)
		return json_get_bool(status, "ready") ? EXIT_SUCCESS : -1;
	if (client_check_knows_changes(status, "--applied", &err) < 0)
		return command_fail(EXIT_FAILURE, &err);
	if (json_get_bool(status, "timed_out"))
		return -1;
	return list_rejected(status) ? EXIT_FAILURE : EXIT_SUCCESS;
}

static int time_out(const json_t *status, msec_t waited)
{
	const char *name = json_get_str(status, "name"), *why = json_get_str(status, "unapplied");
	char text[CLOCK_TEXT_SIZE];

	clock_format_duration(waited, text);
	if (json_get_bool(status, "ready")) {
		log_error("task %s: the change is not applied after %s: %s", name, text,
			  why ? why : "its files are still being fetched or rendered");
		list_rejected(status);
	} else {
		log_error("task %s is not ready after %s", name, text);
		list_lacking(status);
	}
	return EXIT_FAILURE;
}

static void mention(const char *task, const json_t *status, const struct err *err)
{
	const char *why = !status                          ? err->text
			  : json_get_bool(status, "ready") ? json_get_str(status, "unapplied")
							   : NULL;

	log_info("waiting for task %s%s%s", task, why ? ": " : "", why ? why : "");
	list_lacking(status);
}

static json_t *ask(const char *task, bool applied, msec_t timeout, struct err *err)
{
	return client_ask_task(json_pack("{s:s, s:o, s:b, s:I}", "command", "wait", "task",
					 json_text(task), "applied", applied, "timeout_ms",
					 (json_int_t)msec_max(timeout, 0)),
			       err);
}

/* A task or a daemon that is not there may be starting: it gets the timeout, or else a second. */
static int wait_for(char *task, bool applied, msec_t timeout)
{
	msec_t start = clock_now(), deadline = start + (timeout < 0 ? SECOND : timeout);
	bool mentioned = false;
	struct err err;

	give_up_at = start + (timeout < 0 ? UNANSWERED_TIMEOUT_MS : timeout);
	thread_start(watch_time, task);
	for (;;) {
		msec_t until = mentioned ? deadline : msec_min(deadline, start + SECOND);
		AUTO_JSON json_t *status = ask(task, applied, until - clock_now(), &err);
		int code = exit_code_for(status, applied);

		if (code >= 0)
			return code;
		if (status && timeout < 0)
			give_up_at = deadline =
				start + json_get_int(status, "startup_timeout_ms", 0);
		if (!status &&
		    (clock_now() >= deadline || (err.code != ENOENT && err.code != ESRCH)))
			return command_fail(EXIT_FAILURE, &err);
		if (clock_now() >= deadline)
			return time_out(status, deadline - start);
		if (!mentioned && (mentioned = clock_now() >= start + SECOND))
			mention(task, status, &err);
		if (!status)
			poll(NULL, 0, 20);
	}
}

static int run(int argc, char **argv)
{
	static const struct option options[] = {
		{ "applied", no_argument, NULL, 'a' },
		{ "timeout", required_argument, NULL, 't' },
		{ 0 },
	};
	bool applied = false;
	msec_t timeout = -1;

	for (int option; (option = command_option(argc, argv, NULL, options)) != -1;) {
		if (option == 'a')
			applied = true;
		else if (!clock_parse_duration(optarg, &timeout))
			return command_usage("--timeout takes a duration such as 30s or 2m");
	}
	if (optind + 1 != argc)
		return command_usage("name one task");
	return wait_for(argv[optind], applied, timeout);
}

const struct command cmd_wait = {
	.name = "wait",
	.summary = "Return when a task is ready, or a change applied",
	.help = "Usage: leasefs wait TASK [--applied] [--timeout DURATION]\n\n"
		"Returns when every file of TASK that is not lazy has a value. Otherwise it lists "
		"what\n"
		"is lacking and why, and exits 1.\n\n"
		"      --applied            and until its notifiers have acted on every change; "
		"exits 1\n"
		"                           at once if a change stands rejected\n"
		"      --timeout DURATION   how long to wait; by default the task's "
		"startup_timeout\n\n"
		"Examples:\n"
		"  leasefs wait web --timeout 10s && cat /run/leasefs/web/db/username\n"
		"  leasefs refresh web && leasefs wait web --applied\n",
	.run = run,
};
