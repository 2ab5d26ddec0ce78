#include "mount/tasks/watchdog.h"

#include "backend/base/arena.h"
#include "backend/base/loop.h"
#include "backend/base/signals.h"
#include "mount/ipc/launch.h"

#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Turns this close together leave the timer set, so that a stream of reads pays nothing for it. */
#define BURST_GAP 10

static struct board *board;
static _Thread_local char *in_hand;
static char culprit[BOARD_NAME_SIZE];
static struct sigaction former_actions[NSIG];
static int timer = -1;
static msec_t set_at, last_woke_at;
static bool in_burst;

/* A lone turn clears the timer again, so that an idle keeper is never woken. */
static void on_busy(bool busy)
{
	msec_t now = busy ? clock_awake() : 0;

	atomic_store_explicit(&board->busy_since, now, memory_order_relaxed);
	if (busy) {
		in_burst = now - last_woke_at < BURST_GAP;
		last_woke_at = now;
	}
	if (busy && now - set_at >= SECOND) {
		board_set_watchdog(timer, HANG_LIMIT);
		set_at = now;
	} else if (!busy && !in_burst && set_at) {
		board_set_watchdog(timer, 0);
		set_at = 0;
	}
}

/* Runs on the thread that failed, and then lets the signal do what it would have done. */
static void on_fault(int number, siginfo_t *info, void *context UNUSED)
{
	if (in_hand)
		memcpy(board->failed_with, in_hand, BOARD_NAME_SIZE);
	sigaction(number, &former_actions[number], NULL);
	syscall(SYS_rt_tgsigqueueinfo, getpid(), gettid(), number, info);
}

/* A thread that has overrun its stack needs another for on_fault(). A sanitizer brings its own. */
static void add_signal_stack(void)
{
	static _Thread_local stack_t stack;

	if (sigaltstack(NULL, &stack) < 0 || !(stack.ss_flags & SS_DISABLE))
		return;
	stack = (stack_t){ .ss_sp = xreallocarray(NULL, 1, (size_t)SIGSTKSZ),
			   .ss_size = (size_t)SIGSTKSZ };
	sigaltstack(&stack, NULL);
}

static void watch_faults(void)
{
	struct sigaction action = { .sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_ONSTACK };

	add_signal_stack();
	for (int number = 1; number < NSIG; number++)
		if (signal_is_crash(number))
			sigaction(number, &action, &former_actions[number]);
}

static void find_culprit(void)
{
	if (!board->last_was_fault)
		board->failed_with[0] = '\0';
	board->failed_with[BOARD_NAME_SIZE - 1] = '\0';
	if (strncmp(board->failed_with, board->suspect, BOARD_NAME_SIZE) == 0)
		memcpy(culprit, board->failed_with, BOARD_NAME_SIZE);
	memcpy(board->suspect, board->failed_with, BOARD_NAME_SIZE);
	board->in_hand[0] = board->failed_with[0] = '\0';
}

void watchdog_start(int timer_fd)
{
	board = board_get();
	timer = timer_fd;
	find_culprit();
	/* The loop's is on the board, because a hang ends with SIGKILL. */
	in_hand = board->in_hand;
	watch_faults();
	loop_set_busy_hook(on_busy);
}

void watchdog_in_hand(const char *task)
{
	static _Thread_local char own[BOARD_NAME_SIZE];

	if (!in_hand) {
		in_hand = own;
		add_signal_stack();
	}
	snprintf(in_hand, BOARD_NAME_SIZE, "%s", task ? task : "");
	arena_fence();
}

bool watchdog_is_culprit(const char *task)
{
	return streq(task, culprit);
}
