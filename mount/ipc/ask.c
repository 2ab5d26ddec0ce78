#include "mount/ipc/ask.h"

#include "backend/base/file.h"

#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define BRIEF_MS 2000
#define SPINS 200

static int channel = -1;

void ask_start(int socket)
{
	channel = socket;
}

static int keeper_died(struct err *err)
{
	return err_code(err, ENOTCONN, "the keeper has died; run `leasefs mount` again");
}

static int send_request(const struct question *question, const struct wire_fds *fds,
			struct err *err)
{
	struct keeper_request request = { (int32_t)question->type, question->number, "" };
	size_t len = question->text ? strlen(question->text) : 0;

	if (len >= sizeof(request.text))
		return err_code(err, ENAMETOOLONG, "%.200s...: the name is too long",
				question->text);
	if (len)
		memcpy(request.text, question->text, len);
	while (wire_send(channel, &request, offsetof(struct keeper_request, text) + len, fds) < 0) {
		if (errno == EPIPE || errno == ECONNRESET)
			return keeper_died(err);
		if (errno != EAGAIN ||
		    poll(&(struct pollfd){ channel, POLLOUT, 0 }, 1, BRIEF_MS) == 0)
			return err_sys(err, "cannot ask the keeper");
	}
	return 0;
}

int ask_tell(const struct question *question, struct err *err)
{
	return send_request(question, &question->fds, err);
}

/* Returns the socket on which the reply will come. */
static int begin(const struct question *question, struct err *err)
{
	struct wire_fds fds = { .count = 1 };
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return err_sys(err, "cannot ask the keeper");
	fds.at[0] = ends[1];
	for (size_t i = 0; i < question->fds.count; i++)
		fds.at[fds.count++] = question->fds.at[i];
	if (send_request(question, &fds, err) < 0)
		fd_close(&ends[0]);
	close(ends[1]);
	return ends[0];
}

static int finish(int socket, struct keeper_reply *reply, struct wire_fds *fds, struct err *err)
{
	*reply = (struct keeper_reply){ 0 };
	if (wire_receive(socket, reply, sizeof(*reply) - 1, fds) > 0)
		return reply->result < 0 ? err_code(err, reply->code, "%s", reply->text) : 0;
	if (poll(&(struct pollfd){ channel, POLLIN, 0 }, 1, 0) > 0)
		return keeper_died(err);
	return err_code(err, ECONNRESET, "the keeper's process for this request died");
}

static int inspector = -1;

static void forget_inspector(struct timer *timer UNUSED)
{
	fd_close(&inspector);
}

static int keep_inspector(int socket)
{
	static struct timer timer;

	timer_set(&timer, timer_now() + SECOND, forget_inspector);
	return inspector = socket;
}

/* Sets `*socket` to that of the last inspection, if its child has taken the question. */
static bool ask_again(const struct question *question, int *socket)
{
	struct pollfd reply = { fd_take(&inspector), POLLIN, 0 };

	*socket = reply.fd;
	if (wire_send(reply.fd, &question->number, sizeof(int32_t), NULL) > 0 &&
	    (poll(&reply, 1, BRIEF_MS) == 0 || recv(reply.fd, &(char){ 0 }, 1, MSG_PEEK) > 0))
		return true;
	fd_close(socket);
	return false;
}

static int ask_briefly(const struct question *question, struct keeper_reply *reply,
		       struct wire_fds *fds, struct err *err)
{
	/* By type, since a path that hangs says nothing of the keeper. */
	static struct pollfd overdue[KEEPER_REQUESTS];
	bool inspects = question->type == KEEPER_INSPECT;
	struct pollfd *last = &overdue[question->type];
	AUTO_CLOSE int socket = -1;

	if (last->events && poll(last, 1, 0) == 0)
		return err_code(err, ETIMEDOUT, "the keeper does not answer");
	if (last->events)
		close(last->fd);
	last->events = 0;
	if (!(inspects && ask_again(question, &socket)) && (socket = begin(question, err)) < 0)
		return -1;
	/* An audited reader waits, and waking from sleep costs more than the keeper takes. */
	for (int i = 0; i < SPINS && poll(&(struct pollfd){ socket, POLLIN, 0 }, 1, 0) == 0; i++)
		sched_yield();
	if (poll(&(struct pollfd){ socket, POLLIN, 0 }, 1, BRIEF_MS) != 0)
		return finish(inspects ? keep_inspector(fd_take(&socket)) : socket, reply, fds,
			      err);
	*last = (struct pollfd){ fd_take(&socket), POLLIN, 0 };
	return err_code(err, ETIMEDOUT, "the keeper does not answer");
}

int ask_wait(const struct question *question, struct keeper_reply *reply, struct wire_fds *fds,
	     struct err *err)
{
	AUTO_CLOSE int socket = -1;

	if (loop_is_turning())
		return ask_briefly(question, reply, fds, err);
	socket = begin(question, err);
	return socket < 0 ? -1 : finish(socket, reply, fds, err);
}

int ask_for_fd(const struct question *question, struct err *err)
{
	struct wire_fds fds = { 0 };
	struct keeper_reply reply;
	int result = ask_wait(question, &reply, &fds, err);

	if (result == 0 && fds.count)
		return fds.at[0];
	/* The kernel drops a descriptor for which there is no room. */
	if (result == 0)
		err_code(err, EMFILE, "%s: too many open files", question->text);
	errno = err->code;
	return -1;
}

static void on_reply(struct io *io, uint32_t events UNUSED)
{
	struct asking *asking = container_of(io, struct asking, io);
	struct answer answer = { .socket = io->fd };
	struct err err;
	int result = finish(answer.socket, &answer.reply, &answer.fds, &err);

	loop_unwatch(io);
	asking->done(asking, &answer, result < 0 ? &err : NULL);
	wire_close_fds(&answer.fds);
	fd_close(&answer.socket);
}

int ask_later(struct asking *asking, const struct question *question, struct err *err)
{
	int socket = begin(question, err);

	if (socket < 0)
		return -1;
	loop_watch(&asking->io, socket, EPOLLIN, on_reply);
	return 0;
}
