#include "mount/daemon/watchdog.h"

#include "backend/base/arena.h"
#include "backend/base/loop.h"
#include "backend/base/map.h"
#include "mount/daemon/shared.h"

#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

/* Turns this close together leave the timer set, so that a stream of reads pays nothing for it. */
#define BURST_GAP 10

static struct board *board;
static struct map culprits;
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

static void find_culprits(void)
{
	for (size_t i = 0; i < BOARD_SLOTS; i++) {
		board->in_hand[i][BOARD_NAME_SIZE - 1] = '\0';
		for (size_t j = 0; j < BOARD_SLOTS && board->in_hand[i][0]; j++)
			if (streq(board->in_hand[i], board->suspects[j]))
				map_put_str(&culprits, board->in_hand[i], board);
	}
	memcpy(board->suspects, board->in_hand, sizeof(board->suspects));
}

void watchdog_start(int timer_fd)
{
	board = board_get();
	timer = timer_fd;
	if (board->last_was_fault)
		find_culprits();
	if (board->restarts)
		memset(board->in_hand, 0, sizeof(board->in_hand));
	loop_set_busy_hook(on_busy);
}

void watchdog_in_hand(const char *task)
{
	static atomic_uint slots_taken;
	static _Thread_local char *slot;

	if (!slot)
		slot = board->in_hand[slots_taken++ % BOARD_SLOTS];
	snprintf(slot, BOARD_NAME_SIZE, "%s", task ? task : "");
	arena_fence();
}

bool watchdog_is_culprit(const char *task)
{
	return map_get_str(&culprits, task);
}
