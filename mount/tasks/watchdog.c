#include "mount/tasks/watchdog.h"

#include "backend/base/arena.h"
#include "backend/base/loop.h"
#include "backend/base/signals.h"
#include "mount/tasks/history.h"

#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Turns this close together leave the timer set, so that a stream of reads pays nothing for it. */
#define BURST_GAP 10

static struct history *history;
static struct heartbeat *heartbeat;
static _Thread_local char *in_hand;
static char culprit[HISTORY_NAME_SIZE];
static struct sigaction former_actions[NSIG];
static int timer = -1;
static msec_t set_at, last_woke_at;
static bool in_burst;

/* A lone turn clears the timer again, so that an idle keeper is never woken. */
static void on_busy(bool busy)
{
	msec_t now = busy ? clock_awake() : 0;

	atomic_store_explicit(&heartbeat->busy_since, now, memory_order_relaxed);
	if (busy) {
		in_burst = now - last_woke_at < BURST_GAP;
		last_woke_at = now;
	}
	if (busy && now - set_at >= SECOND) {
		launch_set_watchdog(timer, HANG_LIMIT);
		set_at = now;
	} else if (!busy && !in_burst && set_at) {
		launch_set_watchdog(timer, 0);
		set_at = 0;
	}
}

/* Runs on the thread that failed, and then lets the signal do what it would have done. */
static void on_fault(int number, siginfo_t *info, void *context UNUSED)
{
	if (in_hand)
		memcpy(history->failed_with, in_hand, HISTORY_NAME_SIZE);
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

static void find_culprit(const struct deaths *deaths)
{
	if (deaths->last_hung)
		memcpy(history->failed_with, history->in_hand, HISTORY_NAME_SIZE);
	if (!deaths->faults_in_a_row)
		history->failed_with[0] = '\0';
	history->failed_with[HISTORY_NAME_SIZE - 1] = '\0';
	if (strncmp(history->failed_with, history->suspect, HISTORY_NAME_SIZE) == 0)
		memcpy(culprit, history->failed_with, HISTORY_NAME_SIZE);
	memcpy(history->suspect, history->failed_with, HISTORY_NAME_SIZE);
	history->in_hand[0] = history->failed_with[0] = '\0';
}

void watchdog_start(const struct worker_start *start)
{
	history = history_get();
	heartbeat = start->heartbeat;
	timer = start->fds[KEPT_WATCHDOG];
	find_culprit(&start->deaths);
	/* The loop's is in the arena, because a hang ends with SIGKILL. */
	in_hand = history->in_hand;
	watch_faults();
	loop_set_busy_hook(on_busy);
}

void watchdog_in_hand(const char *task)
{
	static _Thread_local char own[HISTORY_NAME_SIZE];

	if (!in_hand) {
		in_hand = own;
		add_signal_stack();
	}
	snprintf(in_hand, HISTORY_NAME_SIZE, "%s", task ? task : "");
	arena_fence();
}

bool watchdog_is_culprit(const char *task)
{
	return streq(task, culprit);
}
