/*
 * Moves to the binary now on disk, in steps that can each be taken back: it must first say that it
 * understands the handover, then serve as the worker, and only then does the keeper become it.
 */
#include "backend/base/arena.h"
#include "backend/base/file.h"
#include "backend/base/log.h"
#include "backend/http/libcurl.h"
#include "mount/ipc/wire.h"
#include "mount/keeper/keeper.h"
#include "mount/keeper/mountpoint.h"
#include "mount/start/daemon.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define HANDOVER_VARIABLE "LEASEFS_HANDOVER"
#define CONSENT "leasefs takes over\n"
#define CONSENT_LIMIT_MS 5000

static char **arguments;

char **upgrade_arguments(void)
{
	return arguments;
}

static json_t *handover_json(const struct keeper *keeper, const char *role)
{
	json_t *holdings = json_array();

	for (size_t i = 0; i < HOLDINGS; i++)
		json_array_append_new(holdings, json_integer(keeper->holdings[i]));
	return json_pack("{s:i, s:i, s:s, s:O, s:o, s:i, s:i, s:i}", "format", HANDOVER_FORMAT,
			 "arena_format", ARENA_FORMAT, "role", role, "launch", keeper->launch.json,
			 "holdings", holdings, "worker", keeper->worker, "publisher",
			 keeper->publisher, "client", keeper->upgrade_client);
}

static void set_inheritance(const struct keeper *keeper, const char *role, int flags)
{
	for (size_t i = 0; i < HOLDINGS && !streq(role, "consent"); i++)
		fcntl(keeper->holdings[i], F_SETFD, flags);
	if (streq(role, "keeper"))
		fcntl(keeper->upgrade_client, F_SETFD, flags);
}

void upgrade_exec(const struct keeper *keeper, int binary, const char *role)
{
	AUTO_JSON json_t *handover = handover_json(keeper, role);
	AUTO_BUF struct buf text = { 0 };

	json_write(&text, handover);
	setenv(HANDOVER_VARIABLE, buf_str(&text), 1);
	set_inheritance(keeper, role, 0);
	fexecve(binary, keeper->argv, environ);
	set_inheritance(keeper, role, FD_CLOEXEC);
	unsetenv(HANDOVER_VARIABLE);
}

static int ask_consent(const struct keeper *keeper, int binary, struct err *err)
{
	char answer[sizeof(CONSENT)] = { 0 };
	struct pollfd event = { .events = POLLIN };
	int ends[2];
	pid_t pid;

	if (pipe2(ends, O_CLOEXEC) < 0)
		return err_sys(err, "cannot try it");
	pid = fork();
	if (pid == 0) {
		dup2(ends[1], STDOUT_FILENO);
		upgrade_exec(keeper, binary, "consent");
		_exit(EXIT_FAILURE);
	}
	close(ends[1]);
	event.fd = ends[0];
	if (poll(&event, 1, CONSENT_LIMIT_MS) <= 0 || read(ends[0], answer, sizeof(answer) - 1) < 0)
		answer[0] = '\0';
	close(ends[0]);
	if (pid > 0) {
		kill(pid, SIGKILL);
		waitpid(pid, NULL, 0);
	}
	return streq(answer, CONSENT)
		       ? 0
		       : err_set(err, "it does not run, or cannot take over this mount");
}

static int try_as_worker(struct keeper *keeper, int binary, struct err *err)
{
	keeper_stop_worker(keeper);
	while (keeper->worker)
		keeper_turn(keeper);
	board_get()->last_was_fault = false;
	if (!keeper->stopping)
		spawn_worker(keeper, binary);
	while (keeper->worker && !keeper->ready)
		keeper_turn(keeper);
	if (keeper->stopping)
		return err_set(err, "the daemon is stopping");
	return keeper->worker ? 0 : err_set(err, "%s", keeper->failure.text);
}

static void answer_client(struct keeper *keeper, json_t *reply)
{
	struct err ignored;

	wire_send_line(keeper->upgrade_client, reply, NULL, &ignored);
	json_decref(reply);
	fd_close(&keeper->upgrade_client);
}

void upgrade_run(struct keeper *keeper)
{
	AUTO_CLOSE int binary = open(keeper->launch.binary, O_RDONLY | O_CLOEXEC);
	struct err err;

	if (binary < 0) {
		err_set(&err, "%s", strerror(errno));
	} else if (ask_consent(keeper, binary, &err) == 0 &&
		   try_as_worker(keeper, binary, &err) == 0) {
		if (keeper->publisher_at < NEVER)
			spawn_publisher(keeper);
		upgrade_exec(keeper, binary, "keeper");
		err_sys(&err, "the keeper cannot become it");
	}
	err_set(&err, "cannot upgrade to %s: %s; the old one goes on serving",
		keeper->launch.binary, err.text);
	log_error("%s", err.text);
	keeper->start_at = clock_awake();
	answer_client(keeper, json_pack("{s:o}", "error", json_text(err.text)));
}

static _Noreturn void resume_as_keeper(struct keeper *keeper, const json_t *handover)
{
	keeper->worker = (pid_t)json_get_int(handover, "worker", 0);
	keeper->publisher = (pid_t)json_get_int(handover, "publisher", 0);
	keeper->upgrade_client = (int)json_get_int(handover, "client", -1);
	keeper->ready = keeper->was_ready = true;
	keeper->started_at = clock_awake();
	prctl(PR_SET_NAME, "leasefs");
	if (!json_get_bool(keeper->launch.json, "allows_programs"))
		mountpoint_allow_programs(keeper->launch.mountpoint);
	json_object_set_new(keeper->launch.json, "allows_programs", json_true());
	/* It is still the old program. The worker notices, and asks for another. */
	spawn_kill_publisher(keeper);
	log_info("upgraded to leasefs " LEASEFS_VERSION);
	answer_client(keeper, json_pack("{s:s}", "version", LEASEFS_VERSION));
	keeper_main(keeper);
}

static _Noreturn void take_over(const json_t *handover)
{
	const char *role = json_get_str(handover, "role");
	struct keeper keeper = keeper_new();
	struct err err;

	if (json_get_int(handover, "format", 0) != HANDOVER_FORMAT ||
	    json_get_int(handover, "arena_format", 0) != ARENA_FORMAT || libcurl_load(&err) < 0)
		_exit(EXIT_FAILURE);
	if (streq(role, "consent"))
		_exit(file_write_all(STDOUT_FILENO, CONSENT, strlen(CONSENT)) < 0);
	keeper.launch = launch_from_json(json_object_get(handover, "launch"));
	log_set_pace(LOG_IN_STEP);
	launch_configure_log(&keeper.launch);
	for (size_t i = 0; i < HOLDINGS; i++)
		keeper.holdings[i] = (int)json_integer_value(
			json_array_get(json_object_get(handover, "holdings"), i));
	set_inheritance(&keeper, role, FD_CLOEXEC);
	if (arena_attach(keeper.holdings[HOLD_ARENA], &err) < 0) {
		log_error("%s", err.text);
		_exit(EXIT_FAILURE);
	}
	if (streq(role, "keeper"))
		resume_as_keeper(&keeper, handover);
	prctl(PR_SET_NAME, WORKER_NAME);
	worker_main(&keeper.launch, keeper.holdings);
}

void daemon_main_hook(char **argv)
{
	const char *text = getenv(HANDOVER_VARIABLE);
	struct err err;
	json_t *handover = text ? json_parse(text, strlen(text), &err) : NULL;

	arguments = argv;
	unsetenv(HANDOVER_VARIABLE);
	if (text)
		take_over(handover);
}
