/* A queue in order of rank, first come first served among equals. Zero-initialise both structs. */
#pragma once

#include "backend/base/clock.h"

#include <stddef.h>

struct queue_entry {
	msec_t rank;
	uint64_t order;
	size_t slot; /* 0 while in no queue */
};

struct queue {
	struct queue_entry **entries; /* from index 1 to `count` */
	size_t count, capacity;
};

/* An entry that is in the queue already moves to where its rank and order now put it. */
void queue_add(struct queue *queue, struct queue_entry *entry);
void queue_remove(struct queue *queue, struct queue_entry *entry);
/* NULL if it is empty. An empty queue holds no memory. */
struct queue_entry *queue_first(const struct queue *queue);
bool queue_before(const struct queue_entry *a, const struct queue_entry *b);
