#include "mount/cli/client.h"

#include "backend/base/clock.h"
#include "backend/base/file.h"
#include "backend/base/log.h"
#include "mount/cli/command.h"
#include "mount/ipc/instance.h"
#include "mount/ipc/wire.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>

/* How long a daemon that is between workers is tried again. */
#define RETRY_PATIENCE (30 * SECOND)
#define ANSWER_PATIENCE_S 180

/* A worker that died may have done what was asked. These do no harm when done twice. */
static bool is_repeatable(const char *command)
{
	return !streq(command, "add") && !streq(command, "remove") && !streq(command, "upgrade");
}

static void mention_delay(int socket, const json_t *request)
{
	const char *command = json_get_str(request, "command"),
		   *task = json_get_str(request, "task");
	struct pollfd answer = { socket, POLLIN, 0 };

	if (streq(command, "wait") || poll(&answer, 1, SECOND) != 0)
		return;
	if (streq(command, "refresh") || streq(command, "rotate"))
		log_info("waiting for the providers of task %s to answer", task);
	else if (json_get_bool(request, "revoke"))
		log_info("waiting for the daemon to finish its fetches and revocations");
	else
		log_info("waiting for the daemon to answer \"%s\"", command);
}

static json_t *exchange(const char *instance, const json_t *request, struct err *err)
{
	AUTO_CLOSE int socket = instance_connect(command_state_dir(), instance, err);
	/* Revoking goes on for as long as it makes progress. */
	const struct timeval patience = { json_get_bool(request, "revoke") ? 0 : ANSWER_PATIENCE_S,
					  0 };

	if (socket < 0)
		return NULL;
	setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
	setsockopt(socket, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));
	/* A refusal may have been sent before the request was read. */
	if (wire_send_line(socket, request, NULL, err) < 0 && err->code != EPIPE)
		return NULL;
	mention_delay(socket, request);
	return wire_receive_line(socket, NULL, err);
}

static json_t *unless_failure(json_t *reply, struct err *err)
{
	int code = json_get_bool(reply, "no_task")                ? ESRCH
		   : json_get_int(reply, "exit", 1) == EXIT_USAGE ? EINVAL
								  : 0;

	if (!json_get_str(reply, "error"))
		return reply;
	err_code(err, code, "%s", json_get_str(reply, "error"));
	json_decref(reply);
	return NULL;
}

static json_t *ask(const char *instance, const json_t *request, struct err *err)
{
	bool repeatable = is_repeatable(json_get_str(request, "command"));

	for (msec_t deadline = clock_now() + RETRY_PATIENCE;; poll(NULL, 0, 20)) {
		json_t *reply = exchange(instance, request, err);
		bool again = reply ? json_get_bool(reply, "retry")
				   : err->code == ECONNRESET && repeatable;

		if (!again || clock_now() >= deadline)
			return unless_failure(reply, err);
		json_decref(reply);
	}
}

json_t *client_ask_daemon(json_t *request, struct err *err)
{
	json_t *reply = ask(STATE_DAEMON, request, err);

	json_decref(request);
	return reply;
}

/* The replies of all instances that are running and have the task, if the request names one. */
static json_t *ask_all(const json_t *request, struct err *err)
{
	AUTO_NAMES struct names runs = { 0 };
	AUTO_JSON json_t *replies = json_array();
	struct err latest;

	if (instance_list_runs(command_state_dir(), &runs, &latest) < 0)
		runs.count = 0;
	for (size_t i = 0; i <= runs.count; i++) {
		json_t *reply = ask(i ? runs.at[i - 1] : STATE_DAEMON, request, &latest);

		if (reply)
			json_array_append_new(replies, reply);
		else if (i == 0 || latest.code != ENOENT)
			*err = latest;
		if (!reply && latest.code != ENOENT && latest.code != ESRCH)
			return NULL;
	}
	return json_array_size(replies) ? json_incref(replies) : NULL;
}

json_t *client_ask_task(json_t *request, struct err *err)
{
	AUTO_JSON json_t *replies = ask_all(request, err);

	json_decref(request);
	return json_incref(json_array_get(replies, 0));
}

json_t *client_status(const char *task, struct err *err)
{
	AUTO_JSON json_t *request =
		json_pack("{s:s, s:o}", "command", "status", "task", json_text(task));
	AUTO_JSON json_t *replies = ask_all(request, err);
	json_t *status = json_array_get(replies, 0);

	for (size_t i = 1; i < json_array_size(replies); i++) {
		const json_t *other = json_array_get(replies, i);

		json_array_extend(json_object_get(status, "tasks"),
				  json_object_get(other, "tasks"));
		json_array_extend(json_object_get(status, "servers"),
				  json_object_get(other, "servers"));
	}
	return json_incref(status);
}

int client_check_knows_changes(const json_t *task, const char *option, struct err *err)
{
	if (json_object_get(task, "applied"))
		return 0;
	return err_set(err,
		       "task %s: the leasefs that serves it is too old for %s; run `leasefs "
		       "upgrade`, or restart its `leasefs run`",
		       json_get_str(task, "name"), option);
}

int client_finish(json_t *reply, const struct err *err)
{
	if (!reply)
		return command_fail(err->code == EINVAL ? EXIT_USAGE : EXIT_FAILURE, err);
	json_decref(reply);
	return EXIT_SUCCESS;
}

/* One job of one namespace, or one allocation. */
static int check_unambiguous(const json_t *tasks, const char *name, struct err *err)
{
	const json_t *first = json_object_get(json_array_get(tasks, 0), "labels"), *task;
	const char *label = streq(json_get_str(first, "job"), name) ? "namespace" : "alloc";
	size_t i;

	json_array_foreach(tasks, i, task) {
		const char *other = json_get_str(json_object_get(task, "labels"), label);

		if (!streq(other, json_get_str(first, label)))
			return err_set(
				err,
				"\"%s\" fits both %s %s and %s; give more of an allocation's id",
				name, label, json_get_str(first, label), other ? other : "a task");
	}
	return 0;
}

static int ask_named(const json_t *request, const char *name, struct err *err)
{
	json_t *copy = json_deep_copy(request);
	AUTO_JSON json_t *reply = NULL;

	json_object_set_new(copy, "task", json_text(name));
	reply = client_ask_task(copy, err);
	return reply ? 0 : -1;
}

int client_ask_each(json_t *request, const char *name)
{
	AUTO_JSON json_t *owned = request, *status = NULL;
	int code = EXIT_SUCCESS;
	const json_t *task;
	struct err err;
	size_t i;

	if (ask_named(owned, name, &err) == 0)
		return EXIT_SUCCESS;
	if (err.code != ESRCH || !(status = client_status(name, &err)) ||
	    check_unambiguous(json_object_get(status, "tasks"), name, &err) < 0)
		return client_finish(NULL, &err);
	json_array_foreach(json_object_get(status, "tasks"), i, task)
		if (ask_named(owned, json_get_str(task, "name"), &err) < 0)
			code = client_finish(NULL, &err);
	return code;
}

int client_relay(int argc, char **argv)
{
	struct err err;

	command_option(argc, argv, NULL, NULL);
	if (optind != argc)
		return command_usage("%s takes no arguments", argv[0]);
	return client_finish(client_ask_daemon(json_pack("{s:s}", "command", argv[0]), &err), &err);
}
