#include "mount/render/client.h"

#include "backend/base/file.h"
#include "backend/base/log.h"
#include "backend/base/loop.h"
#include "backend/base/signals.h"
#include "backend/base/thread.h"
#include "mount/ipc/wire.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

/* For the keeper to start a server, and for that to fork. */
#define PATIENCE (5 * SECOND)
/* A server that dies at once is not asked for again faster than this. */
#define RESTART_GAP 250

static void (*ask_for_server)(void);
static struct io need_io;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t attached = PTHREAD_COND_INITIALIZER;
static int server = -1;
static uint64_t server_number;
static msec_t needed_since, next_ask;

static void on_need(struct io *io, uint32_t events UNUSED)
{
	eventfd_t count;

	if (eventfd_read(io->fd, &count) == 0)
		ask_for_server();
}

void render_client_start(void (*ask)(void))
{
	ask_for_server = ask;
	loop_watch(&need_io, eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), EPOLLIN, on_need);
}

void render_client_attach(int socket)
{
	fcntl(socket, F_SETFL, O_NONBLOCK);
	pthread_mutex_lock(&lock);
	fd_close(&server);
	server = socket;
	server_number++;
	needed_since = 0;
	next_ask = clock_awake() + RESTART_GAP;
	pthread_cond_broadcast(&attached);
	pthread_mutex_unlock(&lock);
}

/* With the lock. Patience is counted once, or a queue of jobs would each use it up. */
static void wait_for_server(struct channel *channel)
{
	while (server < 0 && !channel->failed) {
		struct timespec until = thread_deadline(CANCEL_CHECK_MS);
		msec_t now = clock_awake();

		if (!needed_since)
			needed_since = now;
		if (now >= next_ask && ask_for_server) {
			next_ask = now + PATIENCE;
			eventfd_write(need_io.fd, 1);
		}
		if (channel->cancelled && *channel->cancelled)
			channel_fail(channel, ECANCELED, "the rendering was cancelled");
		else if (now >= needed_since + PATIENCE)
			channel_fail(channel, ECHILD, "the keeper has started no renderer");
		else
			pthread_cond_clockwait(&attached, &lock, CLOCK_MONOTONIC, &until);
	}
}

/* Returns the number of the server that was sent the socket, or 0. */
static uint64_t send_to_server(struct channel *channel, int socket)
{
	uint64_t number = 0;

	pthread_mutex_lock(&lock);
	wait_for_server(channel);
	if (!channel->failed) {
		number = server_number;
		if (wire_send(server, "", 1, &(struct wire_fds){ { socket }, 1 }) < 0)
			channel_fail(channel, errno == EAGAIN ? ETIME : ECHILD,
				     "the server of renderers takes no request");
	}
	pthread_mutex_unlock(&lock);
	return number;
}

/* A server that still runs, and only failed to fork, keeps its other renderers. */
static bool drop_if_dead(uint64_t number, bool is_stuck)
{
	bool dropped = true;
	char byte;

	pthread_mutex_lock(&lock);
	if (number == server_number && server >= 0) {
		dropped = is_stuck || recv(server, &byte, 1, MSG_PEEK) >= 0 || errno != EAGAIN;
		if (dropped) {
			log_warn("the server of renderers %s; asking for another",
				 is_stuck ? "does not answer" : "has ended");
			fd_close(&server);
		}
	}
	pthread_mutex_unlock(&lock);
	return dropped;
}

static void await_ready(struct render_process *process)
{
	struct channel *channel = &process->channel;
	enum render_message type;

	channel->deadline = clock_awake() + PATIENCE;
	type = render_process_next(process);
	if (type == RENDER_REFUSED) {
		AUTO_FREE char *why = channel_get_text(channel, sizeof(channel->err.text));

		channel_fail(channel, ECHILD, "the renderer cannot be confined: %s", why);
	}
	channel_expect(channel, type == RENDER_READY);
	if (channel_get(channel, 0, INT64_MAX) != RENDER_FORMAT)
		channel_fail(channel, ECHILD, "the renderer is another release's");
}

/* Returns whether it failed in a way that another server would mend. */
static bool try_start(struct render_process *process, const atomic_bool *cancelled)
{
	struct channel *channel = &process->channel;
	uint64_t number;
	int pair[2];

	*process = (struct render_process){ .channel = { .fd = -1, .cancelled = cancelled } };
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0) {
		channel_fail(channel, ECHILD, "cannot start a renderer: %s",
			     strerrordesc_np(errno));
		return false;
	}
	channel->fd = pair[0];
	fcntl(channel->fd, F_SETFL, O_NONBLOCK);
	number = send_to_server(channel, pair[1]);
	fd_close(&pair[1]);
	await_ready(process);
	return channel->failed && number && drop_if_dead(number, channel->err.code == ETIME);
}

void render_process_start(struct render_process *process, const atomic_bool *cancelled)
{
	if (!try_start(process, cancelled))
		return;
	channel_free(&process->channel);
	try_start(process, cancelled);
}

static void fail_with_status(struct channel *channel, int status)
{
	if (WIFSIGNALED(status))
		channel_fail(channel, ECHILD, "the renderer was killed by SIG%s",
			     signal_name(WTERMSIG(status)));
	else
		channel_fail(channel, ECHILD, "the renderer ended with status %d",
			     WEXITSTATUS(status));
}

enum render_message render_process_next(struct render_process *process)
{
	struct channel *channel = &process->channel;
	int64_t type = channel_get(channel, 0, RENDER_OUTPUT);

	if (type == RENDER_USED) {
		process->cpu_ms += channel_get(channel, 0, HOUR);
		process->peak_kib = channel_get(channel, 0, INT32_MAX);
		type = channel_get(channel, 0, RENDER_OUTPUT);
	}
	if (type == RENDER_ENDED)
		fail_with_status(channel, (int)channel_get(channel, 0, UINT16_MAX));
	return channel->failed ? 0 : (enum render_message)type;
}

void render_process_end(struct render_process *process, const char *name)
{
	if (process->peak_kib)
		log_debug("%s: a renderer used %" PRId64 " ms and %" PRId64 " KiB", name,
			  process->cpu_ms, process->peak_kib);
	channel_free(&process->channel);
}
