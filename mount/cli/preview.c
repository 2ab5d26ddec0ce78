#include "mount/cli/preview.h"

#include "backend/base/arena.h"
#include "backend/base/file.h"
#include "backend/base/harden.h"
#include "backend/base/log.h"
#include "backend/base/loop.h"
#include "mount/cli/command.h"
#include "mount/ipc/instance.h"
#include "mount/tasks/records.h"
#include "mount/tasks/sources.h"

#include <signal.h>
#include <sodium.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <unistd.h>

#define PATIENCE (5 * SECOND)

static const json_t *config;
static char *instance;
static struct source sources[PROVIDER_KINDS];
static struct task_host task_host;
static struct task *task;
static struct io signals_io;
static sigset_t usual_signals;
static int stop_signal;

static void on_settled(uint64_t ticket)
{
	engine_records_settled(task_host.engine, ticket);
}

static void on_publish(struct task_observer *observer UNUSED)
{
	task_published(task);
}

static void on_retire(struct task_observer *observer UNUSED, uint64_t generation UNUSED)
{
}

static void on_changed(struct task_observer *observer UNUSED)
{
}

static void on_alarm(struct timer *timer UNUSED)
{
}

static void compute(struct job *job)
{
	job_submit(JOB_COMPUTE, job);
}

static void on_signal(struct io *io, uint32_t events UNUSED)
{
	struct signalfd_siginfo info;

	if (read(io->fd, &info, sizeof(info)) == sizeof(info))
		stop_signal = (int)info.ssi_signo;
}

static int hold_signals(struct err *err)
{
	static const int stops[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM };
	sigset_t signals;
	int fd;

	sigemptyset(&signals);
	for (size_t i = 0; i < ARRAY_LEN(stops); i++)
		sigaddset(&signals, stops[i]);
	sigprocmask(SIG_BLOCK, &signals, &usual_signals);
	signal(SIGPIPE, SIG_IGN);
	fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
	if (fd < 0)
		return err_sys(err, "cannot receive signals");
	loop_watch(&signals_io, fd, EPOLLIN, on_signal);
	return 0;
}

/* The records stay in memory, unless hand_over() is needed. */
static int prepare(struct err *err)
{
	int arena = arena_create(err);

	if (arena < 0 || arena_attach(arena, err) < 0 || loop_init(err) < 0 ||
	    hold_signals(err) < 0)
		return -1;
	harden_lock_memory();
	arena_recover();
	timer_advance(clock_now());
	return records_start(NULL, on_settled, err);
}

struct task *preview_open(const json_t *loaded, struct task_spec *spec, struct err *err)
{
	static struct task_observer observer = { on_publish, on_retire, on_changed };
	static struct engine_host engine_host = { .open_provider = provider_open,
						  .solitary = true };

	if (prepare(err) < 0) {
		task_spec_free(spec);
		return NULL;
	}
	config = loaded;
	provider_share_state_dir(command_state_dir());
	sources_from_config(config, command_state_dir(), sources);
	engine_host.instance = instance = instance_new_name();
	engine_host.records = task_host.records = records_interface();
	randombytes_buf(&engine_host.seed, sizeof(engine_host.seed));
	task_host.engine = engine_new(&engine_host);
	task_host.compute = compute;
	task = task_open(&task_host, instance, &(struct task_setup){ spec, sources }, NULL,
			 &observer);
	engine_resume(task_host.engine);
	return task;
}

/* Runs the loop until `done`, or for `limit`. Returns whether it is done. */
static bool wait_until(bool (*done)(void), msec_t limit)
{
	struct timer alarm = { 0 };

	timer_set(&alarm, clock_now() + limit, on_alarm);
	while (!done() && timer_pending(&alarm))
		loop_turn();
	timer_cancel(&alarm);
	return done();
}

static bool is_answered(void)
{
	const struct task_spec *spec = task_spec(task);

	for (size_t i = 0; i < spec->block_count && !stop_signal; i++)
		if (!spec->blocks[i].lazy && task_block(task, i).state == SECRET_PENDING)
			return false;
	return true;
}

static void say_what_is_awaited(void)
{
	AUTO_JSON json_t *status = task_status(task);
	json_t *secret;
	size_t i;

	json_array_foreach(json_object_get(status, "secrets"), i, secret)
		if (streq(json_get_str(secret, "state"), "pending"))
			log_info("waiting for %s %s", json_get_str(secret, "provider"),
				 json_get_str(secret, "path"));
}

int preview_wait(void)
{
	msec_t timeout = task_spec(task)->startup_timeout_ms;

	if (!wait_until(is_answered, msec_min(timeout, SECOND))) {
		say_what_is_awaited();
		wait_until(is_answered, timeout - SECOND);
	}
	return stop_signal;
}

static bool is_idle(void)
{
	return !engine_busy(task_host.engine);
}

/* Stores the records as those of an ended `run`, which the next leasefs takes over. */
static int hand_over(struct err *err)
{
	AUTO_CLOSE int lock = -1;
	struct state *state;

	if (!json_get_bool(config, "persist"))
		return err_set(err, "persist is false");
	umask(077);
	lock = instance_lock(command_state_dir(), instance, err);
	state = lock < 0 ? NULL
			 : state_open(command_state_dir(), json_get_str(config, "key_file"),
				      instance, err);
	if (!state || records_start(state, on_settled, err) < 0)
		return -1;
	if (!wait_until(records_flush, PATIENCE))
		return err_set(err, "the disk does not answer");
	state_close(state);
	return 0;
}

void preview_close(void)
{
	struct err err;

	task_close(task);
	engine_revoke_logins(task_host.engine);
	if (!wait_until(is_idle, PATIENCE)) {
		if (hand_over(&err) == 0)
			log_warn("some leases could not be revoked yet; the next leasefs on this "
				 "state directory will");
		else
			log_warn("some leases could not be revoked, and run out by themselves: %s",
				 err.text);
	}
	engine_free(task_host.engine);
	signal(SIGPIPE, SIG_DFL);
	sigprocmask(SIG_SETMASK, &usual_signals, NULL);
}
