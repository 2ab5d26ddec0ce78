/* Gathers what a keeper holds, and starts it. */
#include "mount/start/daemon.h"

#include "backend/base/arena.h"
#include "backend/base/file.h"
#include "backend/base/log.h"
#include "backend/base/rlimits.h"
#include "backend/http/libcurl.h"
#include "mount/ipc/file_list.h"
#include "mount/ipc/instance.h"
#include "mount/ipc/wire.h"
#include "mount/keeper/mountpoint.h"
#include "mount/keeper/systemd.h"
#include "mount/start/lists.h"
#include "mount/start/old_lists.h"
#include "mount/start/programs.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

/* A daemon that was just killed or is stopping takes a moment to let go. */
#define LOCK_PATIENCE (STOP_PATIENCE + FLUSH_PATIENCE + 2 * SECOND)

/* As it was named, so that `upgrade` follows a symlink that now points to another release. */
static char *own_path(void)
{
	// NOLINTNEXTLINE(performance-no-int-to-ptr)
	return file_absolute((const char *)getauxval(AT_EXECFN));
}

static json_t *describe_launch(const struct daemon_options *options, const char *instance,
			       const char *mountpoint)
{
	AUTO_FREE char *binary = own_path();
	enum log_level level = streq(instance, STATE_DAEMON) ? LOG_LEVEL_INFO : LOG_LEVEL_WARN;
	json_t *paths = json_array();

	for (size_t i = 0; i < options->config_path_count; i++) {
		AUTO_FREE char *path = file_absolute(options->config_paths[i]);

		json_array_append_new(paths, json_text(path));
	}
	return json_pack("{s:o, s:s, s:o, s:o, s:o, s:I, s:I}", "state_dir",
			 json_text(options->state_dir), "instance", instance, "mountpoint",
			 json_text(mountpoint), "binary", json_text(binary), "config_paths", paths,
			 "log_level", (json_int_t)json_get_int(options->config, "log_level", level),
			 "log_format",
			 (json_int_t)json_get_int(options->config, "log_format", LOG_FORMAT_TEXT));
}

static void explain_wait(int fd, const char *what)
{
	if (poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, SECOND) == 0)
		log_info("waiting for %s", what);
}

/* A worker whose keeper was killed goes on serving, and hands its mount to the next keeper. */
static int ask_for_mount(struct keeper *keeper, struct err *err)
{
	const struct launch *launch = &keeper->launch;
	AUTO_JSON json_t *request = json_pack("{s:s, s:o}", "command", "take-over", "mountpoint",
					      json_text(launch->mountpoint));
	AUTO_CLOSE int socket = instance_connect(launch->state_dir, launch->instance, err);
	const struct timeval patience = { LOCK_PATIENCE / SECOND, 0 };
	AUTO_JSON json_t *reply = NULL;
	struct wire_fds fds = { 0 };

	if (socket < 0 ||
	    setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience)) < 0 ||
	    wire_send_line(socket, request, NULL, err) < 0)
		return 0;
	explain_wait(socket, "the last daemon to hand over its mount");
	reply = wire_receive_line(socket, &fds, err);
	if (json_get_str(reply, "error") && !json_get_bool(reply, "retry"))
		return err_set(err, "%s", json_get_str(reply, "error"));
	if (fds.count == KEPT_WRITABLE + 1)
		memcpy(keeper->fds, fds.at, fds.count * sizeof(int));
	return 0;
}

static int lock_daemon(struct keeper *keeper, struct err *err)
{
	const struct launch *launch = &keeper->launch;

	for (msec_t deadline = clock_now() + LOCK_PATIENCE; clock_now() < deadline;
	     poll(NULL, 0, 5)) {
		keeper->fds[KEPT_LOCK] = instance_lock(launch->state_dir, launch->instance, err);
		if (keeper->fds[KEPT_LOCK] >= 0)
			return 0;
		if (err->code != EWOULDBLOCK ||
		    (keeper->fds[KEPT_FUSE] < 0 && ask_for_mount(keeper, err) < 0))
			return -1;
	}
	return err_set(err, "a daemon is already running for %s, and does not answer",
		       launch->state_dir);
}

/* What comes after the lock and the mount. */
static int open_the_rest(struct keeper *keeper, json_t *config, struct err *err)
{
	int *fds = keeper->fds;

	/* First, so that whoever sees the mount finds a daemon to wait for. */
	fds[KEPT_CONTROL] = instance_listen(keeper->launch.state_dir, keeper->launch.instance, err);
	if (fds[KEPT_CONTROL] < 0)
		return -1;
	/* In the keeper, so that a successor worker needs nothing from the disk. */
	if (libcurl_load(err) < 0)
		return -1;
	if ((fds[KEPT_FILES] = file_list_keep(&(struct buf){ 0 }, err)) < 0)
		return -1;
	old_lists_convert(keeper->launch.state_dir, json_get_str(config, "key_file"),
			  fds[KEPT_ARENA], fds[KEPT_FILES]);
	if (fds[KEPT_ARENA] < 0 && (fds[KEPT_ARENA] = arena_create(err)) < 0)
		return -1;
	fds[KEPT_CONFIG] = lists_for_config(keeper->launch.state_dir, config, fds[KEPT_FILES], err);
	return fds[KEPT_CONFIG] < 0 ? -1 : 0;
}

static void redirect(int fd, const char *path, int flags)
{
	AUTO_CLOSE int opened = open(path, flags | O_CLOEXEC, 0600);

	if (opened >= 0)
		dup2(opened, fd);
}

/* A pipe or a terminal is let go of, or whoever reads it would wait for the daemon to end. */
static void leave_terminal(const struct launch *launch)
{
	AUTO_FREE char *log = disk_join(launch->state_dir, DISK_LOG);
	struct stat status;

	setsid();
	redirect(STDIN_FILENO, "/dev/null", O_RDONLY);
	redirect(STDOUT_FILENO, "/dev/null", O_WRONLY);
	if (launch->is_run)
		return;
	if (fstat(STDERR_FILENO, &status) < 0 || !S_ISREG(status.st_mode)) {
		redirect(STDERR_FILENO, "/dev/null", O_WRONLY);
		redirect(STDERR_FILENO, log, O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW);
	}
	if (chdir("/") < 0)
		log_warn("cannot leave the working directory");
}

static _Noreturn void become_keeper(struct keeper *keeper)
{
	int keep[KEPT_COUNT + 1] = { [KEPT_COUNT] = keeper->starter };

	memcpy(keep, keeper->fds, sizeof(keeper->fds));
	close_all_but(keep, ARRAY_LEN(keep));
	launch_configure_log(&keeper->launch);
	keeper_begin(keeper);
	keeper_main(keeper);
}

static void let_go(struct keeper *keeper)
{
	for (size_t i = 0; i < KEPT_COUNT; i++)
		fd_close(&keeper->fds[i]);
	json_decref(keeper->launch.json);
}

static int fail(struct keeper *keeper, bool mounted)
{
	if (mounted)
		keeper_clean_up(&keeper->launch);
	let_go(keeper);
	return -1;
}

static int fork_keeper(struct keeper *keeper, struct err *err)
{
	struct keeper_request report = { KEEPER_FAILED, 0, "" };
	AUTO_CLOSE int from_keeper = -1;
	int ends[2];
	pid_t pid = pipe2(ends, O_CLOEXEC) < 0 ? -1 : fork();

	if (pid < 0) {
		err_sys(err, "cannot start the keeper");
		return fail(keeper, true);
	}
	if (pid == 0) {
		keeper->starter = ends[1];
		leave_terminal(&keeper->launch);
		become_keeper(keeper);
	}
	close(ends[1]);
	from_keeper = ends[0];
	let_go(keeper);
	explain_wait(from_keeper, "the daemon to load its tasks and their leases");
	while (read(from_keeper, &report, sizeof(report) - 1) < 0 && errno == EINTR)
		continue;
	return report.type == KEEPER_READY
		       ? 0
		       : err_set(err, "%s", *report.text ? report.text : "the keeper died");
}

/* Takes the mount that systemd or an orphaned worker kept, or makes one. */
static int obtain_mount(struct keeper *keeper, struct err *err)
{
	const struct launch *launch = &keeper->launch;
	int *fds = keeper->fds;
	struct mounted mounted;

	if (fds[KEPT_FUSE] < 0)
		systemd_take_stored(fds);
	if (fds[KEPT_FUSE] >= 0 && mountpoint_is_ours(launch->mountpoint) &&
	    mountpoint_has_root(launch->mountpoint, fds[KEPT_WRITABLE]))
		return 0;
	for (size_t i = 0; i <= KEPT_WRITABLE; i++)
		fd_close(&fds[i]);
	if (launch->stores_descriptors)
		systemd_drop_stored();
	if (mountpoint_clear(launch->mountpoint, err) < 0 ||
	    mountpoint_mount(launch->mountpoint, &mounted, err) < 0)
		return -1;
	fds[KEPT_FUSE] = mounted.fuse;
	fds[KEPT_WRITABLE] = mounted.writable;
	return 0;
}

int daemon_mount(const struct daemon_options *options, struct err *err)
{
	AUTO_JSON json_t *config = options->config;
	AUTO_FREE char *mountpoint = mountpoint_resolve(options->mountpoint, err);
	struct keeper keeper = programs_new_keeper(false);
	json_t *launch;

	if (!mountpoint || rlimits_check(err) < 0)
		return -1;
	launch = describe_launch(options, STATE_DAEMON, mountpoint);
	json_object_set_new(launch, "allows_programs", json_true());
	json_object_set_new(launch, "stores_descriptors",
			    json_boolean(options->foreground && systemd_can_store()));
	keeper.launch = launch_from_json(launch);
	if (lock_daemon(&keeper, err) < 0 || obtain_mount(&keeper, err) < 0)
		return fail(&keeper, false);
	if (open_the_rest(&keeper, config, err) < 0)
		return fail(&keeper, true);
	json_decref(config);
	config = NULL;
	if (!options->foreground)
		return fork_keeper(&keeper, err);
	if (keeper.launch.stores_descriptors)
		systemd_store(keeper.fds);
	become_keeper(&keeper);
}

static int connect_ends(int type, int *one, int *other, struct err *err)
{
	int ends[2];

	if (socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, ends) < 0)
		return err_sys(err, "cannot make a socket");
	*one = ends[0];
	*other = ends[1];
	return 0;
}

static int mount_for_run(struct keeper *keeper, struct err *err)
{
	struct mounted mounted;

	if (mountpoint_mount_privately(keeper->launch.mountpoint, &mounted, err) < 0)
		return err_set(err, "%s; `leasefs run --no-mount` needs neither FUSE nor privilege",
			       err->text);
	keeper->fds[KEPT_FUSE] = mounted.fuse;
	keeper->fds[KEPT_WRITABLE] = mounted.writable;
	return 0;
}

/* With the directory's lock in the daemon too, it is not swept while anybody may write in it. */
static int mirror_for_run(struct keeper *keeper, struct daemon_run *run, struct err *err)
{
	keeper->fds[KEPT_WRITABLE] = fcntl(run->files.fd, F_DUPFD_CLOEXEC, 0);
	if (keeper->fds[KEPT_WRITABLE] < 0)
		return err_sys(err, "%s", run->files.path);
	return connect_ends(SOCK_SEQPACKET, &keeper->fds[KEPT_FUSE], &run->calls, err);
}

static int open_for_run(struct keeper *keeper, struct daemon_run *run, struct err *err)
{
	const struct launch *launch = &keeper->launch;

	keeper->fds[KEPT_LOCK] = instance_lock(launch->state_dir, launch->instance, err);
	if (keeper->fds[KEPT_LOCK] < 0 ||
	    (launch->no_mount ? mirror_for_run(keeper, run, err) : mount_for_run(keeper, err)) < 0)
		return -1;
	return connect_ends(SOCK_STREAM, &keeper->fds[KEPT_LIFELINE], &run->lifeline, err);
}

static int make_directory(const struct daemon_options *options, const char *instance,
			  struct daemon_run *run, struct err *err)
{
	AUTO_FREE char *path = NULL;

	if (options->no_mount) {
		if (private_dir_make(&run->files, err) < 0)
			return -1;
		run->directory = xstrdup(run->files.path);
		return 0;
	}
	path = options->mountpoint ? xstrdup(options->mountpoint)
				   : instance_make_mountpoint(instance, err);
	run->directory = path ? mountpoint_resolve(path, err) : NULL;
	return run->directory ? mountpoint_clear(run->directory, err) : -1;
}

int daemon_run_start(const struct daemon_options *options, struct daemon_run *run, struct err *err)
{
	AUTO_JSON json_t *config = options->config;
	AUTO_FREE char *instance = instance_new_name();
	bool is_new =
		!options->mountpoint || (access(options->mountpoint, F_OK) < 0 && errno == ENOENT);
	struct keeper keeper = programs_new_keeper(options->no_mount);
	json_t *launch;

	*run = (struct daemon_run){ .lifeline = -1, .calls = -1 };
	if (rlimits_check(err) < 0 || disk_check_root(options->state_dir, err) < 0)
		return -1;
	instance_clear_dead(options->state_dir, mountpoint_unmount);
	if (make_directory(options, instance, run, err) < 0)
		return -1;
	launch = describe_launch(options, instance, run->directory);
	json_object_set_new(launch, "no_mount", json_boolean(options->no_mount));
	json_object_set_new(launch, "remove_mountpoint", json_boolean(is_new));
	keeper.launch = launch_from_json(launch);
	if (open_for_run(&keeper, run, err) < 0 || open_the_rest(&keeper, config, err) < 0)
		return fail(&keeper, true);
	json_decref(config);
	config = NULL;
	run->launch = launch_from_json(json_incref(launch));
	return fork_keeper(&keeper, err);
}

void daemon_run_finish(struct daemon_run *run)
{
	struct pollfd gone = { run->lifeline, POLLIN, 0 };

	if (run->lifeline >= 0 && shutdown(run->lifeline, SHUT_WR) == 0) {
		explain_wait(run->lifeline, "the task's leases to be revoked");
		poll(&gone, 1, (int)(STOP_PATIENCE + FLUSH_PATIENCE));
	}
	fd_close(&run->lifeline);
	/* Only a keeper that was killed leaves anything. */
	if (gone.revents && (run->launch.no_mount || mountpoint_is_ours(run->directory)))
		keeper_clean_up(&run->launch);
	fd_close(&run->calls);
	private_dir_remove(&run->files);
	json_decref(run->launch.json);
	free(run->directory);
	run->directory = NULL;
}
