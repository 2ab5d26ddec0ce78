#include "mount/keeper/upgrade.h"

#include "backend/base/file.h"
#include "backend/base/log.h"
#include "mount/keeper/handover.h"
#include "mount/keeper/mountpoint.h"
#include "mount/keeper/spawn.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#define CONSENT "leasefs takes over\n"
#define CONSENT_LIMIT (5 * SECOND)

static int ask_consent(struct keeper *keeper, int binary, struct err *err)
{
	msec_t deadline = clock_awake() + CONSENT_LIMIT;
	char answer[sizeof(CONSENT)] = { 0 };
	ssize_t got;
	int ends[2];
	pid_t pid;

	if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
		return err_sys(err, "cannot try it");
	pid = fork();
	if (pid == 0) {
		dup2(ends[1], STDOUT_FILENO);
		handover_exec(keeper, binary, ROLE_CONSENT);
		_exit(EXIT_FAILURE);
	}
	close(ends[1]);
	/* Its exit ends a turn. */
	keeper->wake_at = deadline;
	while ((got = read(ends[0], answer, sizeof(answer) - 1)) < 0 && clock_awake() < deadline)
		keeper_turn(keeper);
	keeper->wake_at = NEVER;
	close(ends[0]);
	/* Only if it is still there to be reaped is the pid its own. */
	if (got < 0 && pid > 0 && waitpid(pid, NULL, WNOHANG) == 0)
		kill(pid, SIGKILL);
	return streq(answer, CONSENT)
		       ? 0
		       : err_set(err, "it does not run, or cannot take over this mount");
}

/* With a trial of the program open on `binary`, or for -1 with a worker of this one. */
static int replace_worker(struct keeper *keeper, int binary, struct err *err)
{
	keeper_stop_worker(keeper);
	while (keeper->worker)
		keeper_turn(keeper);
	keeper->deaths.faults_in_a_row = 0;
	if (!keeper->stopping && binary >= 0)
		spawn_trial(keeper, binary);
	else if (!keeper->stopping)
		spawn_worker(keeper);
	while (keeper->worker && !keeper->ready)
		keeper_turn(keeper);
	if (keeper->stopping)
		return err_set(err, "the daemon is stopping");
	return keeper->worker ? 0 : err_set(err, "%s", keeper->failure.text);
}

/* `failure` is NULL on success. The worker chose the descriptor, so nothing waits for it. */
static void answer_client(struct keeper *keeper, const struct err *failure)
{
	AUTO_JSON json_t *reply = failure ? json_pack("{s:o}", "error", json_text(failure->text))
					  : json_pack("{s:s}", "version", LEASEFS_VERSION);
	AUTO_BUF struct buf line = { 0 };

	if (failure)
		log_error("%s", failure->text);
	else
		log_info("upgraded to leasefs " LEASEFS_VERSION);
	json_write(&line, reply);
	buf_add_char(&line, '\n');
	send(keeper->upgrade_client, line.data, line.len, MSG_DONTWAIT | MSG_NOSIGNAL);
	fd_close(&keeper->upgrade_client);
	keeper->start_at = clock_awake();
}

void upgrade_run(struct keeper *keeper)
{
	AUTO_CLOSE int binary = open(keeper->launch.binary, O_RDONLY | O_CLOEXEC);
	struct err err;

	if (binary < 0) {
		err_set(&err, "%s", strerror(errno));
	} else if (ask_consent(keeper, binary, &err) == 0 &&
		   replace_worker(keeper, binary, &err) == 0) {
		handover_exec(keeper, binary, ROLE_KEEPER);
		err_sys(&err, "the keeper cannot become it");
		keeper_stop_worker(keeper);
	}
	err_set(&err, "cannot upgrade to %s: %s; the old one goes on serving",
		keeper->launch.binary, err.text);
	answer_client(keeper, &err);
}

static void end_trial(struct keeper *keeper)
{
	struct err err;
	bool failed;

	if (!json_get_bool(keeper->launch.json, "allows_programs"))
		mountpoint_allow_programs(keeper->launch.mountpoint);
	json_object_set_new(keeper->launch.json, "allows_programs", json_true());
	keeper->ready = keeper->was_ready = true;
	keeper_begin(keeper);
	failed = replace_worker(keeper, -1, &err) < 0;
	if (failed)
		err_wrap(&err, "upgraded, but no worker is serving");
	answer_client(keeper, failed ? &err : NULL);
}

static void begin_trial(struct keeper *keeper)
{
	keeper->tried_by = getppid();
	keeper->starter = fd_take(&keeper->fds[KEPT_CHANNEL]);
	/* The old keeper waits on its own. */
	fd_close(&keeper->fds[KEPT_WATCHDOG]);
	keeper_begin(keeper);
}

void upgrade_continue(struct keeper *keeper, const char *role)
{
	if (streq(role, ROLE_CONSENT))
		_exit(file_write_all(STDOUT_FILENO, CONSENT, strlen(CONSENT)) < 0);
	prctl(PR_SET_NAME, "leasefs");
	if (streq(role, ROLE_KEEPER))
		end_trial(keeper);
	else
		begin_trial(keeper);
	keeper_main(keeper);
}
