#include "mount/notify/registration.h"

#include "backend/base/file.h"
#include "backend/base/log.h"
#include "backend/base/path.h"
#include "mount/ipc/protocol.h"
#include "mount/notify/notifier.h"
#include "mount/notify/spec_files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define ANSWER_TIMEOUT_MS (30 * SECOND)
#define FIRST_RETRY_MS 25
#define LAST_RETRY_MS SECOND
#define REFUSED_RETRY_MS (10 * SECOND)

static struct {
	const struct notify_command *command;
	const char *socket_path, *spec_path;
	struct buf spec;
	uint8_t cookie[PROTOCOL_COOKIE_BYTES];
	int mount_point; /* beneath the mount, which is how the daemon finds the place again */

	struct cover {
		char *name;
		int file;
	} covers[PROTOCOL_LINKS]; /* links to have mounted; any more are found again afterwards */
	size_t cover_count, covers_sent;

	struct io io;
	struct buf in, out;
	struct timer timer;
	msec_t retry_ms;
	bool asking;   /* a REGISTER awaits its answer */
	bool outdated; /* and a file or a link has come since */
	bool mounted;  /* at some time */
	bool refused;  /* the last REGISTER was, and `trouble` says why */
	bool complained;
	struct err trouble;
} self = { .mount_point = -1, .io.fd = -1 };

static void ask(void);

static void hang_up(void)
{
	loop_unwatch(&self.io);
	fd_close(&self.io.fd);
	buf_free(&self.in);
	buf_free(&self.out);
	self.asking = false;
}

static void on_retry(struct timer *timer UNUSED)
{
	ask();
}

/* With jitter, because all of a host's notifiers lose the daemon together. */
static void retry_later(void)
{
	uint8_t dice = 0;

	hang_up();
	(void)!getrandom(&dice, sizeof(dice), GRND_NONBLOCK);
	self.retry_ms = msec_min(msec_max(2 * self.retry_ms, FIRST_RETRY_MS), LAST_RETRY_MS);
	timer_set(&self.timer, timer_now() + self.retry_ms / 2 + self.retry_ms * dice / 512,
		  on_retry);
}

/* Before the first mount and its links this is the end. After them, the task runs on for as long as
 * it can. */
static void fail(int exit_code)
{
	hang_up();
	if (!self.mounted || (self.cover_count && notifier.phase == PHASE_WAITING)) {
		log_error("%s", self.trouble.text);
		notifier_finish(exit_code);
		return;
	}
	if (!self.complained)
		log_warn("cannot register again: %s", self.trouble.text);
	self.complained = true;
	timer_set(&self.timer, timer_now() + REFUSED_RETRY_MS, on_retry);
}

static void take_refusal(const struct protocol_message *message)
{
	struct protocol_bytes text = protocol_find(message, TAG_TEXT);
	int refusal = protocol_find_number(message, TAG_REFUSAL);

	err_set(&self.trouble, "%.*s", (int)text.len, text.data ? text.data : "");
	self.refused = true;
	if (refusal == REFUSAL_REOPEN)
		fd_close(&self.mount_point);
	if (refusal == REFUSAL_TRY_AGAIN || refusal == REFUSAL_REOPEN ||
	    (self.mounted && self.outdated)) {
		retry_later();
	} else if (refusal == REFUSAL_BAD_SPEC && spec_files_take_back()) {
		/* Or a bad template would keep new credentials from the daemon. */
		log_warn("keeping the last good templates: %s", self.trouble.text);
		retry_later();
	} else {
		fail(refusal == REFUSAL_BAD_SPEC ? NOTIFY_EXIT_USAGE : NOTIFY_EXIT_FAILURE);
	}
}

static void take_needs(const struct protocol_message *message)
{
	struct protocol_bytes fields = message->fields, value;
	int added = 0;

	for (unsigned tag; protocol_next(&fields, &tag, &value);) {
		AUTO_FREE char *name = xmemdup(value.data, value.len);
		int result = 0;

		if (tag == TAG_FILE_NAME || tag == TAG_CREDENTIAL_NAME)
			result = spec_files_add(name, tag == TAG_CREDENTIAL_NAME, &self.trouble);
		if (result < 0) {
			err_wrap(&self.trouble, "%s", self.spec_path);
			fail(NOTIFY_EXIT_USAGE);
			return;
		}
		added += result;
	}
	if (added) {
		ask();
	} else {
		err_set(&self.trouble, "the daemon asks for files that it was sent");
		fail(NOTIFY_EXIT_FAILURE);
	}
}

static void take_mounted(void)
{
	for (size_t i = 0; i < self.covers_sent; i++) {
		free(self.covers[i].name);
		close(self.covers[i].file);
	}
	self.cover_count -= self.covers_sent;
	memmove(self.covers, self.covers + self.covers_sent,
		self.cover_count * sizeof(*self.covers));
	self.covers_sent = 0;
	self.mounted = true;
	self.complained = false;
	self.retry_ms = 0;
	if (self.outdated)
		ask();
	else
		spec_files_accepted();
	dirwatch_look(&notifier.dir);
}

static void take_answer(const struct protocol_message *message)
{
	self.asking = false;
	timer_cancel(&self.timer);
	if (message->type == MESSAGE_MOUNTED)
		take_mounted();
	else if (message->type == MESSAGE_NEED_FILES)
		take_needs(message);
	else
		take_refusal(message);
}

static void receive(void)
{
	AUTO_BUF struct buf whole = { 0 };
	struct protocol_message message;
	long lacking;

	while ((lacking = protocol_decode(&self.in, &message, &self.trouble)) > 0) {
		ssize_t got =
			read(self.io.fd, buf_reserve(&self.in, (size_t)lacking), (size_t)lacking);

		if (got < 0 && errno == EAGAIN)
			return;
		if (got <= 0) {
			err_set(&self.trouble, "the daemon at %s hung up", self.socket_path);
			/* If the mount died too, nothing else would say so. */
			dirwatch_look_by(&notifier.dir, timer_now() + SECOND / 4);
			retry_later();
			return;
		}
		buf_commit(&self.in, (size_t)got);
	}
	whole = self.in;
	self.in = (struct buf){ 0 };
	if (lacking < 0)
		fail(NOTIFY_EXIT_FAILURE);
	else
		take_answer(&message);
}

static void on_socket(struct io *io, uint32_t events)
{
	if (events & EPOLLOUT) {
		ssize_t sent = send(io->fd, self.out.data, self.out.len, MSG_NOSIGNAL);

		if (sent > 0)
			buf_consume(&self.out, (size_t)sent);
		/* A daemon that hung up early may have said why. */
		if (!self.out.len || (sent < 0 && errno != EAGAIN)) {
			buf_free(&self.out);
			loop_watch(io, io->fd, EPOLLIN, on_socket);
		}
	}
	if (events & ~(uint32_t)EPOLLOUT)
		receive();
}

static int connect_to_daemon(struct err *err)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	AUTO_CLOSE int place = open(self.socket_path, O_PATH | O_CLOEXEC);

	/* An allocation's path can be longer than a socket's address. */
	if (strlen(self.socket_path) < sizeof(address.sun_path))
		snprintf(address.sun_path, sizeof(address.sun_path), "%s", self.socket_path);
	else
		snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d", place);
	if (fd < 0 || place < 0 || connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
		return err_sys(err, "cannot reach the daemon at %s", self.socket_path);
	if (path_check_peer(fd, err) < 0)
		return err_wrap(err, "%s is refused", self.socket_path);
	self.io.fd = fd_take(&fd);
	return 0;
}

static int open_mount_point(struct err *err)
{
	AUTO_FREE char *path = xstrdup(self.command->dir);
	AUTO_CLOSE int parent = -1;
	const char *name;

	for (size_t len = strlen(path); len > 1 && path[len - 1] == '/';)
		path[--len] = '\0';
	parent = path_open_parent(path, &name, err);
	if (parent < 0)
		return err_wrap(err, "cannot create %s", path);
	/* This asks nothing of an earlier task's mount that lies there, dead or hung. */
	self.mount_point = openat(parent, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (self.mount_point < 0 && path_make_dirs(path, 0700, err) == 0)
		self.mount_point = path_open(path, O_PATH | O_DIRECTORY, 0, err);
	return self.mount_point < 0 ? -1 : 0;
}

static int write_request(struct buf *out, struct err *err)
{
	AUTO_BUF struct buf environment = { 0 };

	for (char *const *variable = self.command->environment; *variable; variable++)
		buf_add(&environment, *variable, strlen(*variable) + 1);
	protocol_begin(out, MESSAGE_REGISTER);
	protocol_add(out, TAG_COOKIE, self.cookie, sizeof(self.cookie));
	protocol_add_number(out, TAG_MOUNT_POINT, (uint32_t)self.mount_point);
	protocol_add_str(out, TAG_SPEC_NAME, self.spec_path);
	protocol_add(out, TAG_SPEC, self.spec.data, self.spec.len);
	protocol_add(out, TAG_ENVIRONMENT, environment.data, environment.len);
	protocol_add_str(out, TAG_MOUNT_PATH, self.command->dir);
	for (self.covers_sent = 0; self.covers_sent < self.cover_count; self.covers_sent++) {
		protocol_add_str(out, TAG_LINK_NAME, self.covers[self.covers_sent].name);
		protocol_add_number(out, TAG_LINK_OVER,
				    (uint32_t)self.covers[self.covers_sent].file);
	}
	return spec_files_write(out, err);
}

static void on_silence(struct timer *timer UNUSED)
{
	retry_later();
}

static void ask(void)
{
	self.outdated = self.asking;
	if (self.asking)
		return;
	if (self.mount_point < 0 && open_mount_point(&self.trouble) < 0) {
		fail(NOTIFY_EXIT_FAILURE);
		return;
	}
	if (write_request(&self.out, &self.trouble) < 0 ||
	    (self.io.fd < 0 && connect_to_daemon(&self.trouble) < 0)) {
		if (self.trouble.code == EPERM)
			fail(NOTIFY_EXIT_FAILURE);
		else
			retry_later();
		return;
	}
	if (!self.refused)
		err_set(&self.trouble, "no answer from the daemon at %s", self.socket_path);
	self.refused = false;
	self.asking = true;
	loop_watch(&self.io, self.io.fd, EPOLLIN | EPOLLOUT, on_socket);
	timer_set(&self.timer, timer_now() + ANSWER_TIMEOUT_MS, on_silence);
}

static const char *why_unregistered(void)
{
	return self.mounted && !self.cover_count ? NULL : self.trouble.text;
}

static void cover(const char *name, int file)
{
	if (self.cover_count == PROTOCOL_LINKS) {
		close(file);
		return;
	}
	self.covers[self.cover_count++] = (struct cover){ xstrdup(name), file };
	/* Once the caller has found them all. */
	if (self.asking)
		self.outdated = true;
	else
		timer_set(&self.timer, timer_now(), on_retry);
}

int registration_setup(struct notify_command *command, const char *socket_path,
		       const char *spec_path, struct err *err)
{
	self.command = command;
	self.socket_path = socket_path;
	self.spec_path = spec_path;
	if (path_read(spec_path, LIMIT_SANDBOX_CONFIG_BYTES, &self.spec, err) < 0)
		return NOTIFY_EXIT_USAGE;
	if (getrandom(self.cookie, sizeof(self.cookie), 0) != sizeof(self.cookie)) {
		err_sys(err, "cannot get random bytes");
		return NOTIFY_EXIT_FAILURE;
	}
	spec_files_open(spec_path, ask);
	command->prepare = ask;
	command->why_unregistered = why_unregistered;
	command->cover = cover;
	return 0;
}
