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
#define RESTORE_SLICE_US 1000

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
static int fuse_fd;
static bool is_restoring;

/* The length goes last, since it says that the request is there. */
static void copy_request(struct fuse_in_header *to, const struct fuse_in_header *request)
{
	memcpy((char *)to + sizeof(to->len), (const char *)request + sizeof(to->len),
	       request->len - sizeof(to->len));
	arena_fence();
	to->len = request->len;
	arena_fence();
}

static bool can_answer(const struct fuse_in_header *request)
{
	return !is_restoring || early_can_answer(request);
}

static void handle_in_hand(void)
{
	struct fuse_in_header *request = &memory->in_hand.header;

	if (request->opcode == FUSE_INIT && request->len <= sizeof(memory->init))
		copy_request(&memory->init.header, request);
	if (can_answer(request))
		kernel_replay(request);
	else
		waiting_postpone(request);
	arena_fence();
	request->len = 0;
}

/* In hand, so that one that workers die of is known. */
static bool handle_postponed(const struct fuse_in_header *request)
{
	if (!can_answer(request))
		return false;
	copy_request(&memory->in_hand.header, request);
	handle_in_hand();
	return true;
}

static int64_t microseconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

/*
 * Requests come in runs, and waking a sleeping processor costs more than answering one. Returns
 * false once the filesystem is unmounted.
 */
static bool serve(void)
{
	int64_t linger_until = 0;

	for (int handled = 0; handled < REQUESTS_PER_TURN;) {
		if (read(fuse_fd, memory->in_hand.bytes, sizeof(memory->in_hand)) > 0) {
			handle_in_hand();
			handled++;
			linger_until = microseconds() + linger_us;
		} else if (errno == ENODEV || errno == ECONNABORTED) {
			return false;
		} else if (microseconds() >= linger_until) {
			break;
		}
	}
	return true;
}

static void on_request(struct io *io, uint32_t events UNUSED)
{
	if (serve())
		return;
	loop_unwatch(io);
	kernel_hooks.ended();
}

void session_yield(void)
{
	static int64_t next_us;

	if (!is_restoring || microseconds() < next_us)
		return;
	serve();
	next_us = microseconds() + RESTORE_SLICE_US;
}

static void refuse(uint64_t request)
{
	struct fuse_out_header refusal = { sizeof(refusal), -EIO, request };

	if (write(fuse_fd, &refusal, sizeof(refusal)) > 0)
		log_warn("refused a request that workers keep failing on");
	waiting_forget(request);
}

/* libfuse answers nothing until it has seen INIT; the kernel ignores the second reply. */
static void take_over(bool after_faults)
{
	const struct fuse_in_header *left = &memory->in_hand.header;

	waiting_load();
	if (left->len && left->opcode == FUSE_INIT)
		handle_in_hand();
	else if (memory->init.header.len)
		kernel_replay(&memory->init.header);
	if (left->len && after_faults)
		refuse(left->unique);
	else if (left->len)
		waiting_postpone(left);
	memory->in_hand.header.len = 0;
	arena_fence();
	memset(memory->in_hand.bytes, 0, REQUEST_TOUCHED);
	waiting_replay(handle_postponed);
	session_yield();
}

PRINTF(2, 0)
static void log_from_libfuse(enum fuse_log_level level UNUSED, const char *format, va_list args)
{
	char message[256];

	vsnprintf(message, sizeof(message), format, args);
	log_debug("%.*s", (int)strcspn(message, "\n"), message);
}

int session_start(int fd, const struct session_hooks *hooks, bool after_faults, struct err *err)
{
	static char program[] = "leasefs", *argv[] = { program, NULL };
	struct fuse_args args = FUSE_ARGS_INIT(1, argv);
	AUTO_FREE char *device = xasprintf("/dev/fd/%d", fd);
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
	    fcntl(fd, F_SETFL, O_NONBLOCK) < 0)
		return err_set(err, "cannot start a FUSE session");
	kernel_attach(session, hooks);
	fuse_fd = fd;
	is_restoring = true;
	take_over(after_faults);
	return 0;
}

void session_retry_postponed(void)
{
	waiting_replay(handle_postponed);
}

void session_end_restore(void)
{
	is_restoring = false;
	session_retry_postponed();
	loop_watch(&kernel_io, fuse_fd, EPOLLIN, on_request);
	kernel_has_resumed();
}
