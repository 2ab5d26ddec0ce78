/* Keeps a process's memory out of core dumps, debuggers and swap. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* No core dump, and no ptrace or /proc/PID/mem for other processes of the same user. */
void harden_process(void);

/* Lifts the limit on locked memory as far as this process may. */
void harden_raise_lock_limit(void);
/*
 * Before giving up CAP_IPC_LOCK. If the limit cannot be lifted, it locks room in advance: `len`
 * bytes at `shared`, and for the heap, which from then on does not shrink.
 */
void harden_lock_in_advance(void *shared, size_t len);

/*
 * Locks all memory, present and future, if the limit permits; otherwise as much of the heap as
 * fits. Locks are not inherited: call it after fork(). Returns false if nothing could be locked.
 */
bool harden_lock_memory(void);

/* Locks the heap's growth and `len` bytes at `shared`. Warns once when the limit is reached. */
void harden_lock_growth(void *shared, size_t len);

/* Wipes the unused stack below the caller, where finished calls left their locals. */
void harden_wipe_stack(void);
