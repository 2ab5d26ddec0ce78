#include "mount/worker/worker.h"

#include "backend/base/arena.h"
#include "backend/base/file.h"
#include "backend/base/harden.h"
#include "backend/base/log.h"
#include "backend/base/loop.h"
#include "backend/base/thread.h"
#include "fs/fuse/mirror.h"
#include "fs/fuse/session.h"
#include "mount/cluster/locks.h"
#include "mount/cluster/restarts.h"
#include "mount/control/commands.h"
#include "mount/control/control.h"
#include "mount/ipc/ask.h"
#include "mount/ipc/wire.h"
#include "mount/register/register.h"
#include "mount/render/templates.h"
#include "mount/report/audit.h"
#include "mount/report/metrics.h"
#include "mount/tasks/history.h"
#include "mount/tasks/records.h"
#include "mount/tasks/status.h"
#include "mount/tasks/tasks.h"
#include "mount/tasks/watchdog.h"
#include "mount/worker/adopt.h"
#include "mount/worker/keeper_link.h"
#include "mount/worker/reload.h"
#include "mount/worker/settings.h"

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

static struct worker_start given;
static struct launch launch;
static json_t *config;
static struct state *state;
static struct engine *engine;
static struct io signals_io, lifeline_io;

/* A stronger one overrides. */
static enum worker_stop {
	STOP_NOT,
	STOP_FOR_SUCCESSOR,
	STOP_UNMOUNT,
	STOP_REVOKE, /* and unmount */
} stop;
static struct timer stop_timer; /* it only wakes the loop */
static bool finished;
static int next_keeper = -1;

static void ask_for_notifier(void)
{
	const char *path = json_get_str(config, "sandbox_socket");
	struct keeper_reply reply;
	struct err err;

	if (path && !launch.is_run &&
	    ask_wait(&(struct question){ KEEPER_NOTIFIER, .text = path }, &reply, NULL, &err) < 0)
		log_warn("cannot keep " NOTIFIER_NAME " beside %s: %s", path, err.text);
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
	settings_take(wanted, launch.is_run ? LOG_LEVEL_WARN : LOG_LEVEL_INFO);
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

static void ask_upgrade(int client)
{
	struct err ignored;

	ask_tell(&(struct question){ KEEPER_UPGRADE, .fds = { { client }, 1 } }, &ignored);
	close(client);
}

static void wake(struct timer *timer UNUSED)
{
}

static void worker_stop(enum worker_stop how)
{
	if (how <= stop)
		return;
	if (how == STOP_REVOKE) {
		history_get()->ending = true;
		tasks_end_all();
		engine_revoke_logins(engine);
	}
	if (!stop) {
		tasks_begin_stop();
		engine_quiesce(engine);
		adopt_stop();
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
	fd_close(&next_keeper);
	next_keeper = client;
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

static void on_change(const struct task_event *event)
{
	audit_change(event);
	metrics_change(event);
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
	json_object_update_new(status,
			       json_pack("{s:O, s:I, s:i, s:i, s:I, s:I}", "worker_unconfined",
					 given.unconfined, "worker_uid", (json_int_t)geteuid(),
					 "keeper_pid", keeper_link_pid(), "worker_pid", getpid(),
					 "worker_restarts", (json_int_t)history_get()->restarts,
					 "audit_dropped", (json_int_t)audit_dropped()));
}

static void restore(void)
{
	static struct engine_host engine_host = { .open_provider = provider_open,
						  .event = on_event };
	static const struct task_cluster cluster = { locks_want, locks_give_up, restarts_ask };
	struct tasks_setup setup = {
		.launch = &launch,
		.state_dir = given.state_dir,
		.host = { .compute = compute,
			  .renderer = &render_templates,
			  .in_hand = watchdog_in_hand,
			  .cluster = &cluster,
			  .event = on_change,
			  .runs_notifier = launch.is_run },
		.observer = { audit_label, audit_task_ended },
	};
	CLEANUP(records_free_names) char **names = records_names("");

	engine_host.records = setup.host.records = records_interface();
	engine_host.instance = launch.instance;
	provider_share_state_dir(given.state_dir);
	engine_host.solitary = launch.is_run;
	randombytes_buf(&engine_host.seed, sizeof(engine_host.seed));
	engine = setup.host.engine = engine_new(&engine_host);
	for (size_t i = 0; names[i]; i++) {
		adopt_record(engine, names[i]);
		session_yield();
	}
	locks_restore();
	tasks_restore(&setup, config);
	session_yield();
	engine_resume(engine);
	session_yield();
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

int worker_prepare(const struct worker_start *start, struct err *err)
{
	struct rlimit files;

	if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
		files.rlim_cur = files.rlim_max;
		setrlimit(RLIMIT_NOFILE, &files);
	}
	adopt_prepare(start->launch);
	if (arena_attach(start->fds[KEPT_ARENA], err) < 0)
		return -1;
	arena_lock_in_advance();
	return 0;
}

/* The permits are for the configuration that they were given under. */
static int take_over_mount(struct err *err)
{
	static const struct session_hooks hooks = { audit_open, audit_label, on_unmounted };
	bool goes_on = given.fds[KEPT_CONFIG] < 0 && !history_get()->ending;

	taskdir_load_tree(given.owner, given.owner_group, settings_restore(goes_on));
	if (!launch.no_mount &&
	    session_start(given.fds[KEPT_FUSE], &hooks,
			  given.deaths.faults_in_a_row >= POISON_FAULTS, err) < 0)
		return -1;
	taskdir_load_rest();
	return 0;
}

/* A new daemon's first worker is given the configuration. Later ones find it in the arena. */
static int load_records(json_t **fresh, struct err *err)
{
	if (given.fds[KEPT_CONFIG] >= 0) {
		if (!(*fresh = reload_parse(given.fds[KEPT_CONFIG], err)))
			return -1;
		fd_close(&given.fds[KEPT_CONFIG]);
		history_get()->ending = false;
		records_seed(*fresh);
	}
	records_load();
	return 0;
}

static void *parse_config(void *parsed)
{
	*(json_t **)parsed = records_get(RECORD_CONFIG).json;
	return NULL;
}

/* It has every configured task, and the parser cannot pause. Readers touch no record. */
static json_t *stored_config(void)
{
	json_t *parsed = NULL;
	pthread_t thread;

	if (thread_create(&thread, parse_config, &parsed))
		while (!thread_join(thread, 1))
			session_yield();
	else
		parse_config(&parsed);
	return parsed;
}

static int open_state(struct err *err)
{
	if (json_get_bool(config, "persist")) {
		state = state_open(given.state_dir, json_get_str(config, "key_file"),
				   launch.instance, err);
		if (!state)
			return -1;
	}
	return records_start(state, on_settled, err);
}

static int start(struct err *err)
{
	static struct commands_host commands = {
		.reload = reload_start,
		.unmount = unmount,
		.has_finished = has_finished,
		.removing = sandbox_bar,
		.upgrade = ask_upgrade,
		.hand_over = hand_over,
		.keeper_pid = keeper_link_pid,
	};
	AUTO_JSON json_t *stored = NULL;

	arena_recover();
	if (loop_init(err) < 0 || loop_set_step_hook(on_clock_step, err) < 0 ||
	    watch_signals(err) < 0)
		return -1;
	watchdog_start(&given);
	keeper_link_start(&given);
	if (take_over_mount(err) < 0 || load_records(&stored, err) < 0)
		return -1;
	if (!stored)
		stored = stored_config();
	take_settings(stored);
	/* A successor serves its readers even if somebody has taken its port meanwhile. */
	if (open_listeners(config, err) < 0) {
		if (!history_get()->disk_was_read)
			return -1;
		log_error("%s; reload to try again", err->text);
	}
	ask_for_notifier();
	if (open_state(err) < 0)
		return -1;
	timer_advance(clock_now());
	restore();
	if (launch.no_mount)
		mirror_start(given.fds[KEPT_FUSE]);
	else
		session_end_restore();
	status_start(describe_processes);
	reload_init(configure);
	commands.unconfined = given.unconfined;
	commands_start(given.fds[KEPT_CONTROL], given.owner, &commands);
	if (!launch.is_run) {
		reload_settle();
		sandbox_restore();
	}
	if (launch.is_run)
		loop_watch(&lifeline_io, given.fds[KEPT_LIFELINE], EPOLLIN, on_lifeline);
	if (state)
		adopt_start(state);
	if (history_get()->ending)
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

	while (timer_pending(&stop_timer) &&
	       (engine_busy(engine) || adopt_busy() || locks_busy())) {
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

static void give_mount_to_next_keeper(void)
{
	const struct wire_fds fds = {
		{ given.fds[KEPT_FUSE], given.fds[KEPT_ARENA], given.fds[KEPT_WRITABLE] }, 3
	};
	AUTO_JSON json_t *reply = json_object();
	struct err ignored;

	wire_send_line(next_keeper, reply, &fds, &ignored);
}

void worker_main(struct worker_start *from_keeper)
{
	struct err err;

	given = *from_keeper;
	launch = *given.launch;
	umask(077);
	log_set_pace(LOG_AHEAD);
	harden_lock_memory();
	ask_start(given.fds[KEPT_CHANNEL]);
	if (start(&err) < 0) {
		ask_tell(&(struct question){ KEEPER_FAILED, .text = err.text }, &(struct err){ 0 });
		_exit(EXIT_FAILURE);
	}
	history_get()->restarts += given.deaths.count;
	ask_tell(&(struct question){ .type = KEEPER_READY }, &err);
	while (!stop)
		turn();
	finish_work();
	if (next_keeper >= 0)
		give_mount_to_next_keeper();
	audit_flush();
	exit(stop >= STOP_UNMOUNT ? WORKER_EXIT_UNMOUNT : EXIT_SUCCESS);
}
