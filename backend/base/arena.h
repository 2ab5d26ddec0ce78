/*
 * Memory that outlives the worker: a memfd of tagged blocks, which the keeper holds open. The
 * worker may die between any two instructions, so a block counts only once it is committed, and a
 * successor finds the committed ones by walking. One process changes it at a time, on one thread.
 *
 * Every struct that is kept here is a stored format: changing one means a new ARENA_FORMAT, and
 * code that takes over the old one.
 */
#pragma once

#include "backend/base/err.h"

#include <stdint.h>

#define ARENA_FORMAT 1

enum arena_kind {
	ARENA_HISTORY = 1, /* what a worker leaves for the next */
	ARENA_RECORD,      /* lease state and configuration */
	ARENA_SESSION,     /* the kernel's INIT, and the request in hand */
	ARENA_NODE,
	ARENA_CONTENT,
	ARENA_HANDLE,
	ARENA_WAITING, /* a request that has not been answered */
	ARENA_PERMIT,
	ARENA_SETTINGS,
	ARENA_KINDS,
};

/* Returns the descriptor of an empty arena. */
int arena_create(struct err *err);
/* Maps it for this process and its forks. Fails on another format. */
int arena_attach(int fd, struct err *err);
/* Before changing it: wipes what a dead process left half done, and finds the free space. */
void arena_recover(void);
/*
 * The blocks of ARENA_NODE, or of a later kind, that it came upon. Each kind can be
 * taken once, and the caller frees the array. It saves a walk.
 */
void **arena_survivors(enum arena_kind kind, size_t *count);
/* See harden_lock_in_advance(). */
void arena_lock_in_advance(void);

/* Zeroed, and lost in a crash until it is committed. */
void *arena_alloc(enum arena_kind kind, size_t size) __attribute__((returns_nonnull));
void arena_commit(void *block);
/*
 * The same for a block that a successor can do without. A release that knows no hints takes it for
 * half done and wipes it, so none is found after a worker that did not keep it true.
 */
void arena_commit_hint(void *block);
/* Wipes it. NULL is fine. */
void arena_free(void *block);

/* The committed block of `kind` after `block`, or the first for NULL. `block` may have been freed.
 */
void *arena_next(enum arena_kind kind, const void *block);
/* The one block of `kind`, made if there is none. */
void *arena_singleton(enum arena_kind kind, size_t size) __attribute__((returns_nonnull));

/* A number that this arena has never given before, from 2. */
uint64_t arena_serial(void);
/* Keeps the compiler from moving stores across it, so that a successor sees them in order. */
void arena_fence(void);
/* Locks what has grown, where not all memory is locked. */
void arena_lock_growth(void);
