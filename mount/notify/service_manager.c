#include "mount/notify/service_manager.h"

#include "backend/base/file.h"
#include "backend/base/log.h"
#include "mount/notify/notifier.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

/* The kernel's SCM_MAX_FD. */
#define MOST_DESCRIPTORS 253
/* systemd's default for TimeoutStartSec=. */
#define LONGEST_START_MS (90 * SECOND)

static struct {
	struct sockaddr_un manager, own;
	socklen_t manager_len;
	struct io io;
	int sender;

	msec_t watchdog_ms;
	struct timer watchdog;
	bool says_ready; /* a command has done so */
	pid_t heard;     /* the guard of the last one that has */
} self;

static bool names_process(const char *variable, pid_t pid)
{
	const char *value = getenv(variable);

	return value && strtol(value, NULL, 10) == pid;
}

void service_manager_variables(pid_t notifier_pid, struct buf *out)
{
	static const char *const names[] = { "LISTEN_PID", "WATCHDOG_PID", "SYSTEMD_EXEC_PID" };

	for (size_t i = 0; i < ARRAY_LEN(names); i++)
		if (names_process(names[i], notifier_pid))
			buf_printf(out, "%s=%d%c", names[i], getpid(), '\0');
	if (self.io.ready)
		buf_printf(out, "NOTIFY_SOCKET=@%s%c", self.own.sun_path + 1, '\0');
}

static void tell_manager(char *text, size_t len, struct cmsghdr *descriptors)
{
	struct msghdr message = {
		.msg_name = &self.manager,
		.msg_namelen = self.manager_len,
		.msg_iov = &(struct iovec){ text, len },
		.msg_iovlen = 1,
		.msg_control = descriptors,
		.msg_controllen = descriptors ? descriptors->cmsg_len : 0,
	};

	sendmsg(self.sender, &message, MSG_NOSIGNAL);
}

/* The unit lasts as long as the notifier does, through any restart of the command. */
static bool would_end_unit(const char *line)
{
	return str_after(line, "MAINPID") || (streq(line, "STOPPING=1") && !notifier.ending);
}

static void relay(char *text, struct cmsghdr *descriptors)
{
	AUTO_BUF struct buf kept = { 0 };

	for (const char *line; (line = strsep(&text, "\n"));) {
		if (streq(line, "READY=1")) {
			self.says_ready = true;
			self.heard = notifier.target.child.guard;
		}
		if (*line && !would_end_unit(line))
			buf_printf(&kept, "%s%s", kept.len ? "\n" : "", line);
	}
	if (kept.len)
		tell_manager(kept.data, kept.len, descriptors);
}

/* Anybody can write to an abstract socket. A sender that has ended is known by its user alone. */
static bool is_commands(const struct cmsghdr *credentials)
{
	const struct notify_command *command = notifier.command;
	struct ucred sender;

	memcpy(&sender, CMSG_DATA(credentials), sizeof(sender));
	return sender.uid == (command->switch_user ? command->uid : geteuid()) ||
	       procfs_is_descendant(sender.pid);
}

static void close_descriptors(const struct cmsghdr *descriptors)
{
	for (size_t at = 0; CMSG_LEN(at) < descriptors->cmsg_len; at += sizeof(int)) {
		int fd;

		memcpy(&fd, CMSG_DATA(descriptors) + at, sizeof(fd));
		close(fd);
	}
}

static void on_message(struct io *io, uint32_t events UNUSED)
{
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct ucred)) +
					      CMSG_SPACE(MOST_DESCRIPTORS * sizeof(int))];
	char text[PIPE_BUF + 1] = "";
	struct msghdr message = {
		.msg_iov = &(struct iovec){ text, PIPE_BUF },
		.msg_iovlen = 1,
		.msg_control = control,
		.msg_controllen = sizeof(control),
	};
	struct cmsghdr *descriptors = NULL;
	bool trusted = false;

	if (recvmsg(io->fd, &message, MSG_CMSG_CLOEXEC) < 0)
		return;
	for (struct cmsghdr *at = CMSG_FIRSTHDR(&message); at; at = CMSG_NXTHDR(&message, at)) {
		if (at->cmsg_type == SCM_CREDENTIALS)
			trusted = is_commands(at);
		else if (at->cmsg_type == SCM_RIGHTS)
			descriptors = at;
	}
	if (trusted && !(message.msg_flags & MSG_TRUNC))
		relay(text, descriptors);
	if (descriptors)
		close_descriptors(descriptors);
}

/* Binding to no name gives an abstract one, which needs no directory that both can write. */
static int open_sockets(void)
{
	AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	const struct timeval patience = { .tv_sec = 1 };
	socklen_t len = sizeof(self.own);

	self.own.sun_family = AF_UNIX;
	self.sender = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	if (setsockopt(self.sender, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience)) < 0 ||
	    setsockopt(fd, SOL_SOCKET, SO_PASSCRED, &(int){ 1 }, sizeof(int)) < 0 ||
	    bind(fd, (struct sockaddr *)&self.own, sizeof(sa_family_t)) < 0 ||
	    getsockname(fd, (struct sockaddr *)&self.own, &len) < 0)
		return -1;
	loop_watch(&self.io, fd_take(&fd), EPOLLIN, on_message);
	return 0;
}

void service_manager_open(void)
{
	const char *path = getenv("NOTIFY_SOCKET"), *watchdog = getenv("WATCHDOG_USEC");
	size_t len = path ? strlen(path) : 0;

	if (!len || len >= sizeof(self.manager.sun_path) || (*path != '/' && *path != '@'))
		return;
	self.manager.sun_family = AF_UNIX;
	self.manager_len = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + len);
	memcpy(self.manager.sun_path, path, len);
	if (*path == '@')
		self.manager.sun_path[0] = '\0';
	if (open_sockets() < 0)
		log_warn("cannot relay the command's messages to NOTIFY_SOCKET: %s",
			 strerror(errno));
	else if (watchdog && (!getenv("WATCHDOG_PID") || names_process("WATCHDOG_PID", getpid())))
		self.watchdog_ms = strtoll(watchdog, NULL, 10) / 1000;
}

/* systemd's watchdog waits for the first READY=1, and so must it after each restart. */
static bool command_is_absent(void)
{
	return notifier.phase != PHASE_RUNNING ||
	       (self.says_ready && self.heard != notifier.target.child.guard &&
		timer_now() < notifier.phase_since + LONGEST_START_MS);
}

static void feed_watchdog(struct timer *timer UNUSED)
{
	static char alive[] = "WATCHDOG=1";

	tell_manager(alive, strlen(alive), NULL);
	if (command_is_absent())
		timer_set(&self.watchdog, timer_now() + self.watchdog_ms / 4 + 1, feed_watchdog);
}

void service_manager_step(void)
{
	if (self.watchdog_ms > 0 && !timer_pending(&self.watchdog) && command_is_absent())
		feed_watchdog(NULL);
}
