/*
 * `stand-in-worker CONFIG MOUNTPOINT` is `leasefs mount -f`, with the real keeper and confinement,
 * but with this file in the place of the worker.
 *
 * `stand-in-worker --caller SOCKET DIR` connects, holds DIR as descriptor 9, and waits.
 *
 * The worker carries out each line of standard input, and prints it with ": ok" or with the error.
 */
#include "backend/base/file.h"
#include "backend/base/path.h"
#include "fs/fuse/order.h"
#include "mount/config/config.h"
#include "mount/ipc/ask.h"
#include "mount/start/daemon.h"
#include "mount/worker/worker.h"

#include <errno.h>
#include <fcntl.h>
#include <fuse.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <unistd.h>

#define CALLERS_FD 9

static struct worker_start *given;
static struct err err;
static char *outside;
static int listener = -1, connection = -1;

/* Its filesystem: whatever ends in "out" is a link to `outside`, and so is the staging directory.
 */
static int fs_getattr(const char *path, struct stat *info, struct fuse_file_info *file UNUSED)
{
	const char *name = strrchr(path, '/') + 1;

	*info = (struct stat){ .st_mode = S_IFDIR | 0700, .st_nlink = 1, .st_uid = 1234 };
	if (streq(name, "out") || streq(name, PUBLISH_STAGING))
		info->st_mode = S_IFLNK | 0777;
	if (streq(name, "file"))
		info->st_mode = S_IFREG | 0400;
	return 0;
}

static int fs_readlink(const char *path UNUSED, char *target, size_t size)
{
	snprintf(target, size, "%s", outside);
	return 0;
}

static int fs_unlink(const char *path UNUSED)
{
	return 0;
}

static void *run_fs(void *fuse)
{
	fuse_loop(fuse);
	return NULL;
}

static int checked(long result)
{
	return result < 0 ? err_set(&err, "%s", strerror(errno)) : 0;
}

static int serve(const char *target, const char *unused UNUSED)
{
	static const struct fuse_operations ops = { .getattr = fs_getattr,
						    .readlink = fs_readlink,
						    .unlink = fs_unlink };
	static char name[] = "stand-in", *argv[] = { name, NULL };
	struct fuse *fuse =
		fuse_new(&(struct fuse_args)FUSE_ARGS_INIT(1, argv), &ops, sizeof(ops), NULL);
	AUTO_FREE char *device = xasprintf("/dev/fd/%d", given->fds[KEPT_FUSE]);
	pthread_t thread;

	outside = xstrdup(target);
	return checked(!fuse || fuse_mount(fuse, device) ||
				       pthread_create(&thread, NULL, run_fs, fuse)
			       ? -1
			       : 0);
}

static int flags_of(const char *way)
{
	static const struct {
		const char *name;
		int flags;
	} ways[] = { { "read", O_RDONLY },
		     { "list", O_RDONLY | O_DIRECTORY },
		     { "append", O_WRONLY | O_APPEND | O_CREAT },
		     { "write", O_RDWR },
		     { "truncate", O_RDONLY | O_TRUNC },
		     { "connect", PATH_CONNECT } };

	for (size_t i = 0; i < ARRAY_LEN(ways); i++)
		if (streq(ways[i].name, way))
			return ways[i].flags;
	abort();
}

static int ask_open(const char *way, const char *path)
{
	AUTO_CLOSE int fd =
		ask_for_fd(&(struct question){ KEEPER_OPEN, flags_of(way), .text = path }, &err);

	return fd < 0 ? -1 : 0;
}

static int ask_listen(const char *use, const char *address)
{
	listener = ask_for_fd(&(struct question){ KEEPER_LISTEN, use[0], .text = address }, &err);
	return listener < 0 ? -1 : 0;
}

static int ask_about(enum keeper_request_type type, const char *text)
{
	struct keeper_reply reply;

	return ask_wait(&(struct question){ type, .text = text }, &reply, NULL, &err);
}

static int ask_notifier(const char *path, const char *unused UNUSED)
{
	return ask_about(KEEPER_NOTIFIER, path);
}

static int ask_share(const char *part, const char *unused UNUSED)
{
	return ask_about(KEEPER_SHARE, part);
}

static int ask_is_alive(const char *name, const char *unused UNUSED)
{
	return ask_about(KEEPER_IS_ALIVE, name);
}

/* Waits to be killed for it. */
static int ask_raw(const char *type, const char *fd_count)
{
	const struct keeper_request request = { .type = (int32_t)strtol(type, NULL, 10) };

	wire_send(given->fds[KEPT_CHANNEL], &request, sizeof(request.type),
		  &(struct wire_fds){ { 0 }, strtoul(fd_count, NULL, 10) });
	return checked(poll(NULL, 0, 20000));
}

/* `over` is "caller" for a connection to the listener, or "pair" for one of its own making. */
static int ask_bind(const char *over, const char *task)
{
	static struct bind_order order = { .descriptor = CALLERS_FD };
	struct question question = { KEEPER_BIND, .fds.count = 2 };
	struct sandbox_process caller;
	struct keeper_reply reply;
	int pair[2];

	if (connection < 0 && poll(&(struct pollfd){ listener, POLLIN, 0 }, 1, 20000) > 0)
		connection = accept4(listener, NULL, NULL, 0);
	if (checked(socketpair(AF_UNIX, SOCK_STREAM, 0, pair)) < 0 ||
	    sandbox_process_pin_peer(connection, &caller, &err) < 0 ||
	    ask_wait(&(struct question){ .type = KEEPER_INSPECT, .number = caller.pid }, &reply,
		     NULL, &err) < 0)
		return -1;
	order.started = reply.process.started;
	snprintf(order.task, sizeof(order.task), "%s", task);
	question.fds.at[0] = streq(over, "caller") ? connection
			     : streq(over, "pair") ? pair[0]
						   : listener;
	question.fds.at[1] = file_in_memory(&order, sizeof(order), &err);
	return ask_wait(&question, &reply, NULL, &err);
}

static int publisher_socket(void)
{
	const struct keeper_request request = { .type = KEEPER_PUBLISHER };
	static int ends[2] = { -1, -1 };
	struct keeper_reply reply;

	if (ends[0] < 0 && socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) == 0) {
		wire_send(given->fds[KEPT_CHANNEL], &request, sizeof(request.type),
			  &(struct wire_fds){ { ends[1] }, 1 });
		wire_receive(ends[0], &reply, sizeof(reply), NULL);
	}
	return ends[0];
}

static int publish(const char *what, const char *path)
{
	struct publish_order order = { .staged = !streq(what, "remove"),
				       .parks = streq(what, "park") };
	int error = EIO;

	snprintf(order.path, sizeof(order.path), "%s", path);
	send(publisher_socket(), &order, sizeof(order) - 1, 0);
	recv(publisher_socket(), &error, sizeof(error), 0);
	return error ? err_set(&err, "%s", strerror(error)) : 0;
}

static int try_open(const char *way, const char *path)
{
	AUTO_CLOSE int fd = flags_of(way) == PATH_CONNECT ? path_connect(path, &err)
							  : open(path, flags_of(way), 0600);

	return checked(fd);
}

static int try_call(const char *call, const char *path)
{
	char *argv[] = { (char *)path, NULL };
	pid_t child;

	if (streq(call, "exec"))
		return checked(execv(path, argv));
	if (streq(call, "mount"))
		return checked(mount("none", path, "tmpfs", 0, NULL));
	if (streq(call, "unshare"))
		return checked(unshare(CLONE_NEWUSER | CLONE_NEWNS));
	if (streq(call, "kill"))
		return checked(kill(given->keeper, 0));
	if (streq(call, "chmod"))
		return checked(chmod(path, 0666));
	if (streq(call, "rename"))
		return checked(rename(path, xasprintf("%s.moved", path)));
	if (!streq(call, "fork"))
		abort();
	if ((child = fork()) == 0)
		_exit(0);
	return checked(child);
}

static const struct action {
	const char *name;
	int (*run)(const char *first, const char *second);
} actions[] = {
	{ "open", ask_open },   { "listen", ask_listen },  { "notifier", ask_notifier },
	{ "share", ask_share }, { "alive", ask_is_alive }, { "raw", ask_raw },
	{ "bind", ask_bind },   { "publish", publish },    { "serve", serve },
	{ "itself", try_open }, { "call", try_call },
};

int worker_prepare(const struct worker_start *start UNUSED, struct err *unused UNUSED)
{
	return 0;
}

void worker_main(struct worker_start *start)
{
	char line[PATH_MAX];

	given = start;
	ask_start(start->fds[KEPT_CHANNEL]);
	ask_tell(&(struct question){ .type = KEEPER_READY }, &err);
	/* So that a successor goes on with the next line. */
	setbuf(stdin, NULL);
	while (fgets(line, sizeof(line), stdin)) {
		AUTO_FREE char *whole = xmemdup(line, strcspn(line, "\n"));
		char *rest = line, *name = strsep(&rest, " \n"), *first = strsep(&rest, " \n"),
		     *second = strsep(&rest, " \n");
		const struct action *action = actions;

		while (!streq(action->name, name))
			if (++action == actions + ARRAY_LEN(actions))
				abort();
		dprintf(STDOUT_FILENO, "%s: %s\n", whole,
			action->run(first, second) < 0 ? err.text : "ok");
	}
	_exit(WORKER_EXIT_UNMOUNT);
}

int main(int argc, char **argv)
{
	struct daemon_options options = { .state_dir = getenv("LEASEFS_STATE_DIR"),
					  .foreground = true };

	if (argc == 4) {
		if (dup2(open(argv[3], O_PATH), CALLERS_FD) < 0 || path_connect(argv[2], &err) < 0)
			return EXIT_FAILURE;
		return pause();
	}
	if (argc != 3 || sodium_init() < 0)
		return EXIT_FAILURE;
	daemon_main_hook(argv);
	options.config_paths = (const char *const *)argv + 1;
	options.config_path_count = 1;
	options.mountpoint = argv[2];
	options.config = config_load(options.config_paths, 1,
				     &(struct config_context){ .environment = environ }, &err);
	if (options.config)
		daemon_mount(&options, &err);
	fprintf(stderr, "%s\n", err.text);
	return EXIT_FAILURE;
}
