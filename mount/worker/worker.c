/* The worker's start, its loop and its end. */
#include "backend/base/arena.h"
#include "backend/base/file.h"
#include "backend/base/harden.h"
#include "backend/base/log.h"
#include "backend/base/loop.h"
#include "fs/fuse/publish.h"
#include "fs/fuse/session.h"
#include "mount/control/commands.h"
#include "mount/control/control.h"
#include "mount/ipc/wire.h"
#include "mount/register/register.h"
#include "mount/report/audit.h"
#include "mount/report/metrics.h"
#include "mount/tasks/records.h"
#include "mount/tasks/status.h"
#include "mount/tasks/tasks.h"
#include "mount/tasks/watchdog.h"
#include "mount/worker/adopt.h"
#include "mount/worker/reload.h"

#include <errno.h>
#include <signal.h>
#include <sodium.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <unistd.h>

/* A request that this many workers in a row died with is refused. */
#define POISON_FAULTS 3

static struct launch launch;
static int holdings[HOLDINGS];
static json_t *config;
static struct state *state;
static struct engine *engine;
static pid_t keeper;
static struct io channel_io, signals_io, lifeline_io;

/* A stronger one overrides. */
static enum worker_stop {
	STOP_NOT,
	STOP_FOR_SUCCESSOR,
	STOP_UNMOUNT,
	STOP_REVOKE, /* and unmount */
} stop;
static struct timer stop_timer; /* it only wakes the loop */
static bool finished;
static int heir = -1;

static pid_t keeper_pid(void)
{
	return keeper;
}

static void tell_keeper(enum message_type type, const char *text, const struct wire_fds *fds)
{
	struct message message = { .type = type };

	snprintf(message.text, sizeof(message.text), "%s", text);
	wire_send(holdings[HOLD_CHANNEL], &message,
		  offsetof(struct message, text) + strlen(message.text), fds);
}

static void ask_for_notifier(void)
{
	const char *socket_path = json_get_str(config, "sandbox_socket");

	if (socket_path && !launch.is_run)
		tell_keeper(MESSAGE_SANDBOX_SOCKET, socket_path, NULL);
}

static int open_listeners(const json_t *wanted, struct err *err)
{
	if (launch.is_run)
		return 0;
	if (metrics_configure(json_get_str(wanted, "metrics_address"), err) < 0)
		return -1;
	return sandbox_configure(json_get_str(wanted, "sandbox_socket"), err);
}

static void take_settings(json_t *wanted)
{
	enum log_level level = launch.is_run ? LOG_LEVEL_WARN : LOG_LEVEL_INFO;

	log_configure((enum log_level)json_get_int(wanted, "log_level", level),
		      (enum log_format)json_get_int(wanted, "log_format", LOG_FORMAT_TEXT));
	audit_configure(json_get_str(wanted, "audit_log"));
	json_incref(wanted);
	json_decref(config);
	config = wanted;
}

static int configure(json_t *wanted, struct err *err)
{
	struct err ignored;

	if (open_listeners(wanted, err) < 0) {
		open_listeners(config, &ignored);
		return -1;
	}
	take_settings(wanted);
	ask_for_notifier();
	return 0;
}

/* A keeper that has just been upgraded kills the publisher, and has heard nothing yet. */
static void ask_for_publisher(void)
{
	ask_for_notifier();
	tell_keeper(MESSAGE_NEED_PUBLISHER, "", NULL);
}

static void ask_upgrade(int client)
{
	tell_keeper(MESSAGE_UPGRADE, "", &(struct wire_fds){ { client }, 1 });
	close(client);
}

static void on_channel(struct io *io, uint32_t events UNUSED)
{
	struct message message = { 0 };
	struct wire_fds fds = { 0 };
	ssize_t got = wire_receive(io->fd, &message, sizeof(message), &fds);

	if (got > 0 && message.type == MESSAGE_PUBLISHER && fds.count)
		publish_attach(fds.at[--fds.count], message.pid);
	wire_close_fds(&fds);
	if (got > 0 || (got < 0 && errno == EAGAIN))
		return;
	loop_unwatch(io);
	keeper = 0;
	log_warn("the keeper has died; serving on%s",
		 launch.is_run ? "" : " until `leasefs mount` takes over");
}

static void wake(struct timer *timer UNUSED)
{
}

static void worker_stop(enum worker_stop how)
{
	if (how <= stop)
		return;
	if (how == STOP_REVOKE) {
		board_get()->ending = true;
		tasks_end_all();
		engine_revoke_logins(engine);
	}
	if (!stop) {
		tasks_begin_stop();
		engine_quiesce(engine);
		timer_set(&stop_timer, timer_now() + STOP_PATIENCE, wake);
	}
	stop = how;
}

static void unmount(bool revoke)
{
	worker_stop(revoke ? STOP_REVOKE : STOP_UNMOUNT);
}

static bool has_finished(void)
{
	return finished;
}

static void hand_over(int client)
{
	fd_close(&heir);
	heir = client;
	worker_stop(STOP_FOR_SUCCESSOR);
}

static void on_signal(struct io *io, uint32_t events UNUSED)
{
	struct signalfd_siginfo signal;

	if (read(io->fd, &signal, sizeof(signal)) != sizeof(signal))
		return;
	if (launch.is_run && signal.ssi_signo == SIGHUP)
		audit_reopen();
	else if (signal.ssi_signo == SIGHUP)
		reload_start(NULL, NULL);
	else if (!launch.is_run)
		worker_stop(STOP_FOR_SUCCESSOR);
}

static void on_lifeline(struct io *io, uint32_t events UNUSED)
{
	loop_unwatch(io);
	worker_stop(STOP_REVOKE);
}

static void on_unmounted(void)
{
	worker_stop(launch.is_run ? STOP_REVOKE : STOP_UNMOUNT);
}

static void on_event(const struct engine_event *event)
{
	audit_lease(event);
	metrics_lease(event);
}

static void on_settled(uint64_t ticket)
{
	engine_records_settled(engine, ticket);
}

static void on_clock_step(msec_t step_ms)
{
	char text[CLOCK_TEXT_SIZE];

	log_info("the clock has jumped %s by %s; checking every end again",
		 step_ms > 0 ? "ahead" : "back", clock_format_duration(llabs(step_ms), text));
	engine_clock_stepped(engine, step_ms);
}

static void compute(struct job *job)
{
	job_submit(JOB_COMPUTE, job);
}

static void describe_processes(json_t *status)
{
	json_object_update_new(status, json_pack("{s:i, s:i, s:I, s:I}", "keeper_pid", keeper_pid(),
						 "worker_pid", getpid(), "worker_restarts",
						 (json_int_t)board_get()->restarts, "audit_dropped",
						 (json_int_t)audit_dropped()));
}

static void restore(void)
{
	static struct engine_host engine_host = { .open_provider = provider_open,
						  .event = on_event };
	struct tasks_setup setup = {
		.launch = &launch,
		.state_dir = launch.state_dir,
		.host = { .compute = compute, .in_hand = watchdog_in_hand },
		.observer = { audit_label, audit_task_ended },
	};
	CLEANUP(records_free_names) char **names = records_names("");

	engine_host.records = setup.host.records = records_interface();
	engine_host.instance = launch.instance;
	provider_share_state_dir(launch.state_dir);
	engine_host.solitary = launch.is_run;
	randombytes_buf(&engine_host.seed, sizeof(engine_host.seed));
	engine = setup.host.engine = engine_new(&engine_host);
	for (size_t i = 0; names[i]; i++)
		adopt_record(engine, names[i]);
	tasks_restore(&setup, config);
	engine_resume(engine);
}

static int watch_signals(struct err *err)
{
	sigset_t signals;
	int fd;

	sigemptyset(&signals);
	sigaddset(&signals, SIGHUP);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	sigprocmask(SIG_SETMASK, &signals, NULL);
	fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
	if (fd < 0)
		return err_sys(err, "cannot receive signals");
	loop_watch(&signals_io, fd, EPOLLIN, on_signal);
	return 0;
}

static void prepare_process(void)
{
	struct rlimit files;

	if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
		files.rlim_cur = files.rlim_max;
		setrlimit(RLIMIT_NOFILE, &files);
	}
	umask(077);
	log_set_pace(LOG_AHEAD);
	harden_lock_memory();
	arena_recover();
}

static int open_state(struct err *err)
{
	if (json_get_bool(config, "persist")) {
		state = state_open(launch.state_dir, json_get_str(config, "key_file"),
				   launch.instance, err);
		if (!state)
			return -1;
	}
	return records_start(state, on_settled, err);
}

static int start(struct err *err)
{
	static const struct session_hooks hooks = { audit_open, on_unmounted };
	static const struct commands_host commands = {
		.reload = reload_start,
		.unmount = unmount,
		.has_finished = has_finished,
		.removing = sandbox_bar,
		.upgrade = ask_upgrade,
		.hand_over = hand_over,
		.keeper_pid = keeper_pid,
	};
	bool is_successor = board_get()->disk_was_read;
	AUTO_JSON json_t *stored_config = NULL;

	if (loop_init(err) < 0 || loop_set_step_hook(on_clock_step, err) < 0 ||
	    watch_signals(err) < 0)
		return -1;
	watchdog_start(holdings[HOLD_WATCHDOG]);
	loop_watch(&channel_io, holdings[HOLD_CHANNEL], EPOLLIN, on_channel);
	publish_start(ask_for_publisher);
	records_load();
	stored_config = records_get(RECORD_CONFIG).json;
	take_settings(stored_config);
	/* A successor serves its readers even if somebody has taken its port meanwhile. */
	if (open_listeners(config, err) < 0) {
		if (!is_successor)
			return -1;
		log_error("%s; reload to try again", err->text);
	}
	ask_for_notifier();
	if (open_state(err) < 0)
		return -1;
	timer_advance(clock_now());
	restore();
	if (session_start(holdings[HOLD_FUSE], &hooks,
			  board_get()->faults_in_a_row >= POISON_FAULTS, err) < 0)
		return -1;
	status_start(describe_processes);
	reload_init(configure);
	commands_start(holdings[HOLD_LISTENER], geteuid(), &commands);
	if (!launch.is_run)
		sandbox_restore();
	if (launch.is_run)
		loop_watch(&lifeline_io, holdings[HOLD_LIFELINE], EPOLLIN, on_lifeline);
	if (state)
		adopt_start(state);
	if (board_get()->ending)
		worker_stop(STOP_REVOKE);
	return 0;
}

static void turn(void)
{
	loop_turn();
	control_review();
	arena_lock_growth();
}

static void finish_work(void)
{
	uint64_t revoked = engine_revocations_done(engine);

	while (timer_pending(&stop_timer) && (engine_busy(engine) || adopt_busy())) {
		records_flush();
		turn();
		if (stop == STOP_REVOKE && revoked != engine_revocations_done(engine))
			timer_set(&stop_timer, timer_now() + STOP_PATIENCE, wake);
		revoked = engine_revocations_done(engine);
	}
	finished = true;
	control_review();
	if (engine_busy(engine) && stop == STOP_REVOKE)
		log_warn("some leases could not be revoked yet; %s",
			 state ? "the next leasefs on this state directory will"
			       : "they run out by themselves");
	timer_set(&stop_timer, timer_now() + FLUSH_PATIENCE, wake);
	while (!records_flush() && timer_pending(&stop_timer))
		turn();
	if (state && records_flush() && !adopt_busy())
		state_close(state);
}

static void give_mount_to_heir(void)
{
	const struct wire_fds fds = {
		{ holdings[HOLD_FUSE], holdings[HOLD_ARENA], holdings[HOLD_WRITABLE] }, 3
	};
	AUTO_JSON json_t *reply = json_object();
	struct err ignored;

	wire_send_line(heir, reply, &fds, &ignored);
}

void worker_main(const struct launch *from_keeper, const int held[HOLDINGS])
{
	struct err err;

	launch = *from_keeper;
	memcpy(holdings, held, sizeof(holdings));
	keeper = getppid();
	prepare_process();
	if (start(&err) < 0) {
		tell_keeper(MESSAGE_FAILED, err.text, NULL);
		_exit(EXIT_FAILURE);
	}
	tell_keeper(MESSAGE_READY, "", NULL);
	while (!stop)
		turn();
	finish_work();
	if (heir >= 0)
		give_mount_to_heir();
	else if (!keeper)
		launch_clean_up(&launch);
	audit_flush();
	exit(stop >= STOP_UNMOUNT ? WORKER_EXIT_UNMOUNT : EXIT_SUCCESS);
}
