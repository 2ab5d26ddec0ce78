#include "backend/base/text.h"
#include "mount/cli/client.h"
#include "mount/cli/command.h"
#include "mount/cli/display.h"
#include "mount/cli/status_view.h"

#include <poll.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define CURSOR_HOME "\033[H"
#define CLEAR_BELOW "\033[J"

struct request {
	const char *task;
	bool json, watch, check;
};

static void format(const struct request *request, const json_t *status, struct buf *out)
{
	const struct status_view view = { .wall = clock_wall(),
					  .now = clock_now(),
					  .colour = display_has_colour(stdout),
					  .detailed = request->task };

	if (!request->json) {
		status_view_render(&view, status, out);
		return;
	}
	json_write(out, status);
	buf_add_char(out, '\n');
}

static bool all_well(const json_t *status)
{
	const json_t *task;
	size_t i;

	json_array_foreach(json_object_get(status, "tasks"), i, task)
		if (!streq(json_get_str(task, "state"), "fresh") || status_change_failed(task))
			return false;
	return true;
}

static int show(const struct request *request)
{
	struct err err;
	AUTO_JSON json_t *status = client_status(request->task, &err);
	AUTO_BUF struct buf text = { 0 };

	if (!status)
		return command_fail(EXIT_FAILURE, &err);
	format(request, status, &text);
	fputs(buf_str(&text), stdout);
	return request->check && !all_well(status) ? EXIT_FAILURE : EXIT_SUCCESS;
}

/* Paints over the last screen rather than clearing it first, which would flicker. */
static void repaint(const struct request *request)
{
	struct err err;
	AUTO_JSON json_t *status = client_status(request->task, &err);
	AUTO_BUF struct buf text = { 0 }, screen = { 0 };
	struct winsize size;

	if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) < 0 || !size.ws_row || !size.ws_col)
		size = (struct winsize){ .ws_row = 24, .ws_col = 80 };
	if (status) {
		format(request, status, &text);
	} else {
		text_add_printable(&text, err.text);
		buf_add_char(&text, '\n');
	}
	status_view_fit(buf_str(&text), size.ws_row, size.ws_col, &screen);
	printf(CURSOR_HOME "%s" CLEAR_BELOW, buf_str(&screen));
}

/* Outlasts the daemon, so that one can watch it come back. */
static int watch(const struct request *request)
{
	do {
		if (display_is_terminal(stdout) && !request->json)
			repaint(request);
		else if (show(request) == EXIT_SUCCESS && !request->json)
			putchar('\n');
	} while (fflush(stdout) == 0 && poll(NULL, 0, SECOND) <= 0);
	return EXIT_FAILURE;
}

static int run(int argc, char **argv)
{
	static const struct option options[] = {
		{ "json", no_argument, NULL, 'j' },
		{ "watch", no_argument, NULL, 'w' },
		{ "check", no_argument, NULL, 'k' },
		{ 0 },
	};
	struct request request = { 0 };

	for (int option; (option = command_option(argc, argv, NULL, options)) != -1;) {
		request.json |= option == 'j';
		request.watch |= option == 'w';
		request.check |= option == 'k';
	}
	if (optind + 1 < argc)
		return command_usage("name at most one task");
	if (request.watch && request.check)
		return command_usage("--watch never ends, so it cannot go with --check");
	request.task = argv[optind];
	return request.watch ? watch(&request) : show(&request);
}

const struct command cmd_status = {
	.name = "status",
	.summary = "Show tasks, secrets, time left and errors",
	.help = "Usage: leasefs status [TASK] [--json] [--watch | --check]\n\n"
		"Shows the tasks of the daemon and of every `leasefs run`, trouble first.\n"
		"With TASK, also its files and lease ids. It never shows a value.\n" TASK_MAY_BE
		"\n"
		"      --json   one line of JSON, for scripts\n"
		"      --watch  show it again every second\n"
		"      --check  exit 1 if a task is not fresh, a change stands rejected, or a\n"
		"               notifier's action has failed\n\n"
		"Example:\n"
		"  leasefs status web --check >/dev/null || echo \"web is in trouble\"\n",
	.run = run,
};
