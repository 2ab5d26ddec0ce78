#include "backend/base/loop.h"

#include "backend/base/log.h"
#include "backend/base/timespec.h"

#include <errno.h>
#include <string.h>
#include <sys/timerfd.h>

/* Due timers give way to descriptors after this long, so a burst cannot stall readers. */
#define TIMER_SLICE_MS 1
#define SMALLEST_STEP_MS (2 * SECOND)

static int epoll_fd = -1;
static struct io alarm_io;
static msec_t alarm_at = NEVER;
static struct epoll_event events[32];
static int event_count;
static void (*busy_hook)(bool busy);
static void (*step_hook)(msec_t step_ms);
static struct io step_io;
static msec_t wall_offset;

void loop_watch(struct io *io, int fd, uint32_t wanted, void (*ready)(struct io *, uint32_t))
{
	struct epoll_event event = { .events = wanted, .data.ptr = io };

	if (epoll_ctl(epoll_fd, io->ready ? EPOLL_CTL_MOD : EPOLL_CTL_ADD, fd, &event) < 0) {
		log_error("cannot watch a descriptor: %s", strerror(errno));
		abort();
	}
	io->fd = fd;
	io->ready = ready;
}

void loop_unwatch(struct io *io)
{
	if (!io->ready)
		return;
	epoll_ctl(epoll_fd, EPOLL_CTL_DEL, io->fd, NULL);
	io->ready = NULL;
	for (int i = 0; i < event_count; i++)
		if (events[i].data.ptr == io)
			events[i].data.ptr = NULL;
}

/* Setting the timerfd again is what clears it. */
static void on_alarm(struct io *io UNUSED, uint32_t ready UNUSED)
{
	alarm_at = -1;
}

int loop_init(struct err *err)
{
	int alarm_fd = timerfd_create(CLOCK_BOOTTIME, TFD_CLOEXEC | TFD_NONBLOCK);

	epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (epoll_fd < 0 || alarm_fd < 0)
		return err_sys(err, "cannot create the event loop");
	loop_watch(&alarm_io, alarm_fd, EPOLLIN, on_alarm);
	timer_advance(clock_now());
	return 0;
}

void loop_set_busy_hook(void (*hook)(bool busy))
{
	busy_hook = hook;
}

/* It is set far ahead, but the kernel cancels it when the wall clock is set. */
static void await_step(struct io *io, uint32_t ready UNUSED)
{
	const struct itimerspec far = { .it_value = timespec_of(clock_wall() + 365 * DAY) };

	timerfd_settime(io->fd, TFD_TIMER_ABSTIME | TFD_TIMER_CANCEL_ON_SET, &far, NULL);
}

int loop_set_step_hook(void (*hook)(msec_t step_ms), struct err *err)
{
	int fd = timerfd_create(CLOCK_REALTIME, TFD_CLOEXEC | TFD_NONBLOCK);

	if (fd < 0)
		return err_sys(err, "cannot watch the clock");
	loop_watch(&step_io, fd, EPOLLIN, await_step);
	await_step(&step_io, 0);
	wall_offset = clock_wall() - clock_now();
	step_hook = hook;
	return 0;
}

static void look_for_step(void)
{
	msec_t step = clock_wall() - timer_now() - wall_offset;

	/* A process that was stopped between the two readings has seen no step. */
	if (llabs(step) < SMALLEST_STEP_MS || clock_now() - timer_now() > SECOND / 4)
		return;
	wall_offset += step;
	step_hook(step);
}

static void set_alarm(msec_t at)
{
	struct itimerspec when = { 0 };

	if (at == alarm_at)
		return;
	if (at < NEVER)
		when.it_value = timespec_of(at);
	timerfd_settime(alarm_io.fd, TFD_TIMER_ABSTIME, &when, NULL);
	alarm_at = at;
}

static _Thread_local bool turning;

bool loop_is_turning(void)
{
	return turning;
}

void loop_turn(void)
{
	bool due = timer_next() <= timer_now();
	msec_t slice_end;

	turning = true;
	if (!due)
		set_alarm(timer_next());
	if (busy_hook)
		busy_hook(false);
	event_count = epoll_wait(epoll_fd, events, ARRAY_LEN(events), due ? 0 : -1);
	timer_advance(clock_now());
	if (busy_hook)
		busy_hook(true);
	if (step_hook)
		look_for_step();
	for (int i = 0; i < event_count; i++) {
		struct io *io = events[i].data.ptr;

		if (io)
			io->ready(io, events[i].events);
	}
	event_count = 0;
	slice_end = clock_now() + TIMER_SLICE_MS;
	while (timer_fire_next()) {
		timer_advance(clock_now());
		if (timer_now() >= slice_end)
			break;
	}
}
