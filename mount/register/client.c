#include "mount/register/client.h"

#include "backend/base/file.h"
#include "backend/base/listener.h"
#include "backend/base/log.h"
#include "mount/ipc/ask.h"
#include "mount/ipc/file_list.h"
#include "mount/register/close_aside.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define MESSAGE_TIMEOUT_MS (5 * SECOND)
#define READ_BYTES (64 * 1024UL)
/* A request of this size is always taken, so that no neighbour keeps a task from its new token. */
#define SMALL_REQUEST_BYTES (128 * 1024UL)

static TAILQ_HEAD(, sandbox_client) clients = TAILQ_HEAD_INITIALIZER(clients);
static void (*serve_request)(struct sandbox_client *);
static char *socket_path;
static struct listener listener;

/*
 * As read(), but fails with EPROTO rather than take descriptors. The protocol has none, and
 * dropping one can block: a socket may linger for as long as its sender likes.
 */
static ssize_t read_plain(int fd, char *data, size_t len)
{
	struct msghdr peek = { .msg_iov = &(struct iovec){ data, len }, .msg_iovlen = 1 };
	ssize_t got = recvmsg(fd, &peek, MSG_PEEK);

	if (got > 0 && (peek.msg_flags & MSG_CTRUNC)) {
		errno = EPROTO;
		return -1;
	}
	return got > 0 ? read(fd, data, (size_t)got) : got;
}

static void hang_up(int fd)
{
	AUTO_BUF struct buf unread = { 0 };
	ssize_t got;

	shutdown(fd, SHUT_RDWR);
	while ((got = read_plain(fd, buf_reserve(&unread, READ_BYTES), READ_BYTES)) > 0)
		continue;
	if (got < 0)
		close_aside(fd);
	else
		close(fd);
}

static void drop(struct sandbox_client *client)
{
	TAILQ_REMOVE(&clients, client, link);
	timer_cancel(&client->deadline);
	loop_unwatch(&client->io);
	hang_up(client->io.fd);
	fd_close(&client->process.pidfd);
	buf_free(&client->in);
	free(client);
}

static void send_refusal(int fd, enum refusal refusal, const struct err *why)
{
	AUTO_BUF struct buf message = { 0 };

	protocol_begin(&message, MESSAGE_REFUSED);
	protocol_add_number(&message, TAG_REFUSAL, refusal);
	protocol_add_str(&message, TAG_TEXT, why->text);
	send(fd, message.data, message.len, MSG_NOSIGNAL);
}

/* One line a second at most, or a caller could fill the log. */
static void log_refusal(const struct sandbox_process *process, const struct err *why)
{
	static msec_t next_line;
	static unsigned long unsaid;

	if (timer_now() < next_line) {
		unsaid++;
		return;
	}
	if (unsaid)
		log_warn("sandbox_socket: %lu more callers were refused", unsaid);
	log_warn("sandbox_socket: refused pid %d, uid %u: %s", process->pid, process->uid,
		 why->text);
	next_line = timer_now() + SECOND;
	unsaid = 0;
}

void sandbox_client_refuse(struct sandbox_client *client, enum refusal refusal,
			   const struct err *why)
{
	if (refusal != REFUSAL_REOPEN)
		log_refusal(&client->process, why);
	send_refusal(client->io.fd, refusal, why);
	drop(client);
}

static void on_deadline(struct timer *timer)
{
	struct err why;

	err_set(&why, "no whole request came within %d s", (int)(MESSAGE_TIMEOUT_MS / SECOND));
	sandbox_client_refuse(container_of(timer, struct sandbox_client, deadline),
			      REFUSAL_TRY_AGAIN, &why);
}

static void start_deadline(struct sandbox_client *client)
{
	if (!timer_pending(&client->deadline))
		timer_set(&client->deadline, timer_now() + MESSAGE_TIMEOUT_MS, on_deadline);
}

static bool same_namespace(const struct sandbox_process *a, const struct sandbox_process *b)
{
	return a->mount_namespace == b->mount_namespace;
}

static bool same_user(const struct sandbox_process *a, const struct sandbox_process *b)
{
	return a->uid == b->uid;
}

static bool anybody(const struct sandbox_process *a UNUSED, const struct sandbox_process *b UNUSED)
{
	return true;
}

/* Narrowest first: Nomad's tasks share a uid, and one of them must not crowd out the others. */
static const struct share {
	bool (*includes)(const struct sandbox_process *, const struct sandbox_process *);
	size_t most[2]; /* by enum resource */
} shares[] = {
	{ same_namespace, { 4, 4 * MIB } },
	{ same_user, { 32, 16 * MIB } },
	{ anybody, { 96, 64 * MIB } },
};

enum resource { STRANGERS, LARGE_REQUEST_BYTES };

static size_t use_of(const struct sandbox_client *client, enum resource resource)
{
	if (resource == STRANGERS)
		return !client->has_task;
	return client->in.len > SMALL_REQUEST_BYTES ? client->in.capacity : 0;
}

/* Whoever has been sending the longest makes way, so that silence holds nothing. */
static bool make_room_in(const struct share *share, enum resource resource,
			 const struct sandbox_process *process, const struct sandbox_client *own)
{
	for (;;) {
		struct sandbox_client *client, *oldest = NULL;
		size_t used = 0;

		TAILQ_FOREACH(client, &clients, link) {
			if (client == own || !use_of(client, resource) ||
			    !share->includes(&client->process, process))
				continue;
			used += use_of(client, resource);
			if (!client->busy &&
			    (!oldest || timer_at(&client->deadline) < timer_at(&oldest->deadline)))
				oldest = client;
		}
		if (used < share->most[resource] || !oldest)
			return used < share->most[resource];
		drop(oldest);
	}
}

/* For `process`, whose client is `own` once it has one. */
static int make_room(enum resource resource, const struct sandbox_process *process,
		     const struct sandbox_client *own, struct err *why)
{
	for (size_t i = 0; i < ARRAY_LEN(shares); i++)
		if (!make_room_in(&shares[i], resource, process, own))
			return err_set(why, "too many tasks are registering at once");
	return 0;
}

/* Some of one message a turn, so that the loop serves everybody else in between. */
static void on_readable(struct io *io, uint32_t events UNUSED)
{
	struct sandbox_client *client = container_of(io, struct sandbox_client, io);
	struct err why;
	long lacking = protocol_decode(&client->in, &client->request, &why);
	size_t wanted = (size_t)lacking < READ_BYTES ? (size_t)lacking : READ_BYTES;
	ssize_t got = read_plain(io->fd, buf_reserve(&client->in, wanted), wanted);

	if (got < 0 && errno == EAGAIN)
		return;
	if (got <= 0) {
		drop(client);
		return;
	}
	buf_commit(&client->in, (size_t)got);
	lacking = protocol_decode(&client->in, &client->request, &why);
	if (lacking < 0) {
		sandbox_client_refuse(client, why.code == EFBIG ? REFUSAL_BAD_SPEC : REFUSAL_FAILED,
				      &why);
	} else if (use_of(client, LARGE_REQUEST_BYTES) &&
		   make_room(LARGE_REQUEST_BYTES, &client->process, client, &why) < 0) {
		sandbox_client_refuse(client, REFUSAL_TRY_AGAIN, &why);
	} else if (lacking > 0) {
		start_deadline(client);
	} else {
		timer_cancel(&client->deadline);
		loop_unwatch(io);
		client->busy = true;
		serve_request(client);
	}
}

static void await_request(struct sandbox_client *client)
{
	client->busy = false;
	buf_free(&client->in);
	loop_watch(&client->io, client->io.fd, EPOLLIN, on_readable);
	if (!client->has_task)
		start_deadline(client);
}

void sandbox_client_answer(struct sandbox_client *client, const struct buf *message)
{
	/* Only a caller that leaves its answers unread can fill the socket. */
	if (send(client->io.fd, message->data, message->len, MSG_NOSIGNAL) == (ssize_t)message->len)
		await_request(client);
	else
		drop(client);
}

void sandbox_clients_drop(const struct sandbox_process *process, const struct sandbox_client *keep)
{
	for (struct sandbox_client *client = TAILQ_FIRST(&clients), *next; client; client = next) {
		next = TAILQ_NEXT(client, link);
		if (client == keep || !sandbox_process_same(&client->process, process))
			continue;
		client->has_task = false;
		if (client->busy)
			shutdown(client->io.fd, SHUT_RDWR);
		else
			drop(client);
	}
}

/* Returns 0, or the refusal. */
static enum refusal admit(int fd, struct sandbox_process *process, struct err *why)
{
	if (sandbox_process_of_peer(fd, process, why) < 0)
		return why->code == EPERM || why->code == EACCES ? REFUSAL_FAILED
								 : REFUSAL_TRY_AGAIN;
	if (process->on_host) {
		err_set(why, "the caller is in the host's mount namespace, not in a sandbox; use "
			     "`leasefs run` there");
		return REFUSAL_FAILED;
	}
	return make_room(STRANGERS, process, NULL, why) < 0 ? REFUSAL_TRY_AGAIN : 0;
}

static void on_connection(int fd)
{
	struct sandbox_process process = { .pidfd = -1 };
	struct sandbox_client *client;
	enum refusal refusal;
	struct err why;

	/* An out-of-band byte could carry descriptors past read_plain(). */
	setsockopt(fd, SOL_SOCKET, SO_OOBINLINE, &(int){ 1 }, sizeof(int));
	refusal = admit(fd, &process, &why);
	if (refusal) {
		log_refusal(&process, &why);
		send_refusal(fd, refusal, &why);
		hang_up(fd);
		fd_close(&process.pidfd);
		return;
	}
	client = NEW(struct sandbox_client);
	client->process = process;
	client->io.fd = fd;
	TAILQ_INSERT_TAIL(&clients, client, link);
	await_request(client);
}

/* The keeper removes only a socket that takes no connections. */
static void remove_socket(int fd)
{
	const struct question question = { KEEPER_LISTEN, USE_FORMER_SOCKET, .text = socket_path };
	struct keeper_reply reply;
	struct err ignored;

	shutdown(fd, SHUT_RDWR);
	/* Connections that were never accepted may carry descriptors. */
	close_aside(fd);
	ask_wait(&question, &reply, NULL, &ignored);
}

int sandbox_listen(const char *path, void (*serve)(struct sandbox_client *), struct err *err)
{
	const struct question question = { KEEPER_LISTEN, USE_SANDBOX_SOCKET, .text = path };
	int fd = -1, former;

	if (streq(path, socket_path))
		return 0;
	if (path && (fd = ask_for_fd(&question, err)) < 0)
		return -1;
	if ((former = listener_stop(&listener)) >= 0)
		remove_socket(former);
	free(socket_path);
	socket_path = xstrdup(path);
	serve_request = serve;
	if (path)
		listener_start(&listener, fd, on_connection);
	return 0;
}
