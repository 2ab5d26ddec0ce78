#include "backend/base/arena.h"
#include "backend/base/log.h"
#include "backend/base/loop.h"
#include "fs/fuse/internal.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

/* The kernel wants room for a write of SESSION_MAX_WRITE, though no write is ever accepted. */
#define REQUEST_ROOM (SESSION_MAX_WRITE + 4096)
/* All that real requests reach. A page fault during read() would lose the request of a dying
 * worker. */
#define REQUEST_TOUCHED (12 * 1024)
#define REQUESTS_PER_TURN 64
#define LINGER_US 40

/* A stored format. A request is present while its header's `len` is not 0. */
struct session_memory {
	union {
		struct fuse_in_header header;
		char bytes[512];
	} init;
	union {
		struct fuse_in_header header;
		char bytes[REQUEST_ROOM];
	} in_hand;
};

static struct session_memory *memory;
static struct io kernel_io;
static int64_t linger_us;

static void handle_in_hand(void)
{
	struct fuse_in_header *request = &memory->in_hand.header;

	if (request->opcode == FUSE_INIT && request->len <= sizeof(memory->init)) {
		memcpy(memory->init.bytes + sizeof(request->len),
		       memory->in_hand.bytes + sizeof(request->len),
		       request->len - sizeof(request->len));
		arena_fence();
		memory->init.header.len = request->len;
	}
	kernel_replay(request);
	arena_fence();
	request->len = 0;
}

static int64_t microseconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

/* Requests come in runs, and waking a sleeping processor costs more than answering one. */
static void on_request(struct io *io, uint32_t events UNUSED)
{
	int64_t linger_until = 0;

	for (int handled = 0; handled < REQUESTS_PER_TURN;) {
		if (read(io->fd, memory->in_hand.bytes, sizeof(memory->in_hand)) > 0) {
			handle_in_hand();
			handled++;
			linger_until = microseconds() + linger_us;
		} else if (errno == ENODEV || errno == ECONNABORTED) {
			loop_unwatch(io);
			kernel_hooks.ended();
			return;
		} else if (microseconds() >= linger_until) {
			return;
		}
	}
}

static void refuse_in_hand(int fuse_fd)
{
	struct fuse_out_header refusal = { sizeof(refusal), -EIO, memory->in_hand.header.unique };

	if (write(fuse_fd, &refusal, sizeof(refusal)) > 0)
		log_warn("refused a request that workers keep failing on");
	memory->in_hand.header.len = 0;
}

/* libfuse answers nothing until it has seen INIT; the kernel ignores the second reply. */
static void resume(int fuse_fd, bool after_faults)
{
	bool init_in_hand =
		memory->in_hand.header.len && memory->in_hand.header.opcode == FUSE_INIT;

	if (memory->init.header.len && !init_in_hand)
		kernel_replay(&memory->init.header);
	waiting_replay_all();
	if (memory->in_hand.header.len && after_faults && !init_in_hand)
		refuse_in_hand(fuse_fd);
	if (memory->in_hand.header.len && !waiting_has(memory->in_hand.header.unique))
		handle_in_hand();
	memset(memory->in_hand.bytes, 0, REQUEST_TOUCHED);
}

PRINTF(2, 0)
static void log_from_libfuse(enum fuse_log_level level UNUSED, const char *format, va_list args)
{
	char message[256];

	vsnprintf(message, sizeof(message), format, args);
	log_debug("%.*s", (int)strcspn(message, "\n"), message);
}

int session_start(int fuse_fd, const struct session_hooks *hooks, bool after_faults,
		  struct err *err)
{
	static char program[] = "leasefs", *argv[] = { program, NULL };
	struct fuse_args args = FUSE_ARGS_INIT(1, argv);
	AUTO_FREE char *device = xasprintf("/dev/fd/%d", fuse_fd);
	struct fuse_lowlevel_ops ops = { 0 };
	struct fuse_session *session;
	cpu_set_t processors;

	/* On one processor, polling would only keep the reader from running. */
	if (sched_getaffinity(0, sizeof(processors), &processors) == 0 &&
	    CPU_COUNT(&processors) > 1)
		linger_us = LINGER_US;
	memory = arena_singleton(ARENA_SESSION, sizeof(*memory));
	ops_fill(&ops);
	fuse_set_log_func(log_from_libfuse);
	session = fuse_session_new(&args, &ops, sizeof(ops), NULL);
	fuse_opt_free_args(&args);
	if (!session || fuse_session_mount(session, device) < 0 ||
	    fcntl(fuse_fd, F_SETFL, O_NONBLOCK) < 0)
		return err_set(err, "cannot start a FUSE session");
	kernel_attach(session, hooks);
	resume(fuse_fd, after_faults);
	loop_watch(&kernel_io, fuse_fd, EPOLLIN, on_request);
	kernel_has_resumed();
	return 0;
}
