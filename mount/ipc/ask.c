#include "mount/ipc/ask.h"

#include "backend/base/file.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define BRIEF_MS 2000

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
	if (wire_await(channel, 0))
		return keeper_died(err);
	return err_code(err, ECONNRESET, "the keeper's process for this request died");
}

/* For how long the child that answered is kept. Only the loop's thread asks these. */
static const msec_t keep_ms[KEEPER_REQUESTS] = {
	[KEEPER_INSPECT] = SECOND, [KEEPER_READER] = MINUTE
};

/* By type, since a path that hangs says nothing of the keeper. */
static struct last_question {
	int socket;
	bool overdue;
	struct timer kept; /* pending while its child may take another */
} last_questions[KEEPER_REQUESTS];

static void hang_up(struct timer *timer)
{
	close(container_of(timer, struct last_question, kept)->socket);
}

/* The socket of the last such question, if its child has taken this one; else -1. */
static int ask_again(struct last_question *last, int32_t number)
{
	if (!timer_pending(&last->kept))
		return -1;
	timer_cancel(&last->kept);
	if (wire_send(last->socket, &number, sizeof(number), NULL) < 0 ||
	    ((wire_linger(last->socket, false) || wire_await(last->socket, BRIEF_MS)) &&
	     recv(last->socket, &(char){ 0 }, 1, MSG_PEEK) <= 0))
		fd_close(&last->socket);
	return last->socket;
}

static int ask_briefly(const struct question *question, struct keeper_reply *reply,
		       struct wire_fds *fds, struct err *err)
{
	struct last_question *last = &last_questions[question->type];
	int result;

	if (last->overdue && !wire_await(last->socket, 0))
		return err_code(err, ETIMEDOUT, "the keeper does not answer");
	if (last->overdue)
		close(last->socket);
	last->overdue = false;
	if (ask_again(last, question->number) < 0 && (last->socket = begin(question, err)) < 0)
		return -1;
	if ((last->overdue = !wire_await(last->socket, BRIEF_MS)))
		return err_code(err, ETIMEDOUT, "the keeper does not answer");
	result = finish(last->socket, reply, fds, err);
	if (keep_ms[question->type])
		timer_set(&last->kept, timer_now() + keep_ms[question->type], hang_up);
	else
		close(last->socket);
	return result;
}

int ask_wait(const struct question *question, struct keeper_reply *reply, struct wire_fds *fds,
	     struct err *err)
{
	AUTO_CLOSE int socket = -1;

	if (loop_is_turning() || keep_ms[question->type])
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
