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

/* Each of two processes that overlap has its own, so that neither speaks for the other. */
struct inbox {
	const struct child *child;
	struct sockaddr_un address;
	struct io io;
	bool ready;
};

static struct {
	struct sockaddr_un manager;
	socklen_t manager_len; /* 0 without one */
	int sender;
	struct inbox inboxes[2], *newest;

	msec_t watchdog_ms;
	struct timer watchdog;
	bool says_ready; /* a command has done so */
} self;

static struct inbox *inbox_of(const struct child *child)
{
	return &self.inboxes[child != &notifier.target.slots[0].child];
}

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
	if (self.newest)
		buf_printf(out, "NOTIFY_SOCKET=@%s%c", self.newest->address.sun_path + 1, '\0');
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

/* Returns whether it says READY=1. */
static bool relay(char *text, struct cmsghdr *descriptors)
{
	AUTO_BUF struct buf kept = { 0 };
	bool ready = false;

	for (const char *line; (line = strsep(&text, "\n"));) {
		ready |= streq(line, "READY=1");
		if (*line && !would_end_unit(line))
			buf_printf(&kept, "%s%s", kept.len ? "\n" : "", line);
	}
	if (kept.len && self.manager_len)
		tell_manager(kept.data, kept.len, descriptors);
	return ready;
}

static bool has_commands_user(const struct ucred *sender)
{
	const struct notify_command *command = notifier.command;

	return sender->uid == (command->switch_user ? command->uid : geteuid());
}

/* Anybody can write to an abstract socket. A sender that has ended is known by its user alone. */
static bool is_in_tree(const struct inbox *inbox, const struct ucred *sender)
{
	const struct notify_command *command = notifier.command;
	struct procfs_entry entry;

	return procfs_is_within(sender->pid, command->argv ? inbox->child->guard : command->pid) ||
	       (has_commands_user(sender) &&
		(procfs_self() != getpid() || !procfs_read(sender->pid, &entry)));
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
	struct inbox *inbox = container_of(io, struct inbox, io);
	struct ucred sender = { .uid = (uid_t)-1 };
	bool in_tree, ready;

	if (recvmsg(io->fd, &message, MSG_CMSG_CLOEXEC) < 0)
		return;
	for (struct cmsghdr *at = CMSG_FIRSTHDR(&message); at; at = CMSG_NXTHDR(&message, at)) {
		if (at->cmsg_type == SCM_CREDENTIALS)
			memcpy(&sender, CMSG_DATA(at), sizeof(sender));
		else if (at->cmsg_type == SCM_RIGHTS)
			descriptors = at;
	}
	in_tree = is_in_tree(inbox, &sender);
	ready = (in_tree || has_commands_user(&sender)) && !(message.msg_flags & MSG_TRUNC) &&
		relay(text, descriptors);
	if (descriptors)
		close_descriptors(descriptors);
	if (ready && in_tree) {
		self.says_ready = inbox->ready = true;
		notifier.step();
	}
}

/* Binding to no name gives an abstract one, which needs no directory that both can write. */
static int open_inbox(struct inbox *inbox)
{
	AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	socklen_t len = sizeof(inbox->address);

	inbox->address.sun_family = AF_UNIX;
	if (setsockopt(fd, SOL_SOCKET, SO_PASSCRED, &(int){ 1 }, sizeof(int)) < 0 ||
	    bind(fd, (struct sockaddr *)&inbox->address, sizeof(sa_family_t)) < 0 ||
	    getsockname(fd, (struct sockaddr *)&inbox->address, &len) < 0)
		return -1;
	loop_watch(&inbox->io, fd_take(&fd), EPOLLIN, on_message);
	return 0;
}

void service_manager_prepare(const struct child *child, bool needed)
{
	struct inbox *inbox = inbox_of(child);

	inbox->child = child;
	inbox->ready = false;
	if (!inbox->io.ready && (needed || self.manager_len) && open_inbox(inbox) < 0)
		log_warn("cannot make a NOTIFY_SOCKET for the command: %s", strerror(errno));
	self.newest = inbox->io.ready ? inbox : NULL;
}

bool service_manager_heard_ready(const struct child *child)
{
	return inbox_of(child)->ready;
}

void service_manager_open(void)
{
	const char *path = getenv("NOTIFY_SOCKET"), *watchdog = getenv("WATCHDOG_USEC");
	const struct timeval patience = { .tv_sec = 1 };
	size_t len = path ? strlen(path) : 0;

	if (!len || len >= sizeof(self.manager.sun_path) || (*path != '/' && *path != '@'))
		return;
	self.manager.sun_family = AF_UNIX;
	self.manager_len = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + len);
	memcpy(self.manager.sun_path, path, len);
	if (*path == '@')
		self.manager.sun_path[0] = '\0';
	self.sender = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	if (setsockopt(self.sender, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience)) < 0)
		log_warn("cannot relay the command's messages to NOTIFY_SOCKET: %s",
			 strerror(errno));
	else if (watchdog && (!getenv("WATCHDOG_PID") || names_process("WATCHDOG_PID", getpid())))
		self.watchdog_ms = strtoll(watchdog, NULL, 10) / 1000;
	/* Its scripts do not speak for it. */
	if (!notifier.command->argv)
		unsetenv("NOTIFY_SOCKET");
}

void service_manager_say_ready(void)
{
	static char ready[] = "READY=1";

	if (self.manager_len)
		tell_manager(ready, strlen(ready), NULL);
}

/* systemd's watchdog waits for the first READY=1, and so must it after each restart. */
static bool command_is_absent(void)
{
	return notifier.phase != PHASE_RUNNING ||
	       (self.says_ready && !service_manager_heard_ready(notifier.target.child) &&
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
