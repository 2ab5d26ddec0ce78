/*
 * Each message from the worker carries a socket, for which a renderer is forked. The server keeps a
 * copy and never reads it: when the worker hangs up it kills the renderer, which the worker cannot.
 */
#include "mount/render/server.h"

#include "backend/base/file.h"
#include "backend/base/harden.h"
#include "backend/base/log.h"
#include "mount/ipc/wire.h"
#include "mount/render/confine.h"
#include "mount/render/renderer.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* Several times the threads that the worker has for them. */
#define MOST_RENDERERS 32

enum { WORKER = MOST_RENDERERS, SIGNALS, SLOTS };

static struct pollfd slots[SLOTS];
static pid_t renderers[MOST_RENDERERS]; /* 0 where there is none */

static _Noreturn void become_renderer(int socket, pid_t server)
{
	struct channel channel = { .fd = socket };
	struct err err;

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (getppid() != server)
		_exit(EXIT_FAILURE);
	harden_lock_memory();
	if (render_confine(socket, &err) == 0) {
		channel_put(&channel, RENDER_READY);
		channel_put(&channel, RENDER_FORMAT);
		renderer_serve(&channel);
	} else {
		channel_put(&channel, RENDER_REFUSED);
		channel_put_text(&channel, err.text);
		channel_flush(&channel);
	}
	_exit(EXIT_FAILURE);
}

/* Takes `*socket` if it succeeds. */
static void fork_renderer(int *socket)
{
	pid_t server = getpid(), pid;
	size_t slot = 0;

	while (slot < MOST_RENDERERS && renderers[slot])
		slot++;
	pid = slot < MOST_RENDERERS ? fork() : -1;
	if (pid == 0)
		become_renderer(*socket, server);
	if (pid < 0)
		return;
	/* If memory cannot be locked, the first renderer has said so for all. */
	log_configure(LOG_LEVEL_ERROR, LOG_FORMAT_TEXT);
	renderers[slot] = pid;
	slots[slot].fd = fd_take(socket);
}

static void serve_worker(void)
{
	struct wire_fds fds = { 0 };
	char byte;
	ssize_t got = wire_receive(slots[WORKER].fd, &byte, 1, &fds);

	if (got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR))
		_exit(EXIT_SUCCESS);
	if (fds.count == 1)
		fork_renderer(&fds.at[0]);
	wire_close_fds(&fds);
}

static void reap(void)
{
	struct signalfd_siginfo ignored;
	int status;

	(void)!read(slots[SIGNALS].fd, &ignored, sizeof(ignored));
	for (size_t slot = 0; slot < MOST_RENDERERS; slot++) {
		if (!renderers[slot] || waitpid(renderers[slot], &status, WNOHANG) <= 0)
			continue;
		send(slots[slot].fd, (int64_t[]){ RENDER_ENDED, status }, 2 * sizeof(int64_t),
		     MSG_DONTWAIT | MSG_NOSIGNAL);
		fd_close(&slots[slot].fd);
		renderers[slot] = 0;
	}
}

/* Signals for the whole daemon are the keeper's and the worker's to act on. */
static int watch_children(void)
{
	sigset_t signals;

	signal(SIGHUP, SIG_IGN);
	signal(SIGINT, SIG_IGN);
	signal(SIGTERM, SIG_IGN);
	signal(SIGCHLD, SIG_DFL);
	sigemptyset(&signals);
	sigaddset(&signals, SIGCHLD);
	sigprocmask(SIG_SETMASK, &signals, NULL);
	return signalfd(-1, &signals, SFD_NONBLOCK);
}

void render_serve(int socket)
{
	prctl(PR_SET_NAME, "leasefs-render");
	harden_process();
	renderer_preload();
	for (size_t slot = 0; slot < MOST_RENDERERS; slot++)
		slots[slot].fd = -1;
	slots[WORKER] = (struct pollfd){ .fd = socket, .events = POLLIN };
	slots[SIGNALS] = (struct pollfd){ .fd = watch_children(), .events = POLLIN };
	while (slots[SIGNALS].fd >= 0 && (poll(slots, SLOTS, -1) >= 0 || errno == EINTR)) {
		for (size_t slot = 0; slot < MOST_RENDERERS; slot++) {
			if (slots[slot].fd < 0 || !slots[slot].revents)
				continue;
			kill(renderers[slot], SIGKILL);
			fd_close(&slots[slot].fd);
		}
		if (slots[SIGNALS].revents)
			reap();
		if (slots[WORKER].revents)
			serve_worker();
	}
	log_error("the server of renderers cannot go on: %s", strerror(errno));
	_exit(EXIT_FAILURE);
}
