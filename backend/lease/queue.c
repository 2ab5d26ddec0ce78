#include "backend/lease/queue.h"

#include "backend/base/mem.h"

bool queue_before(const struct queue_entry *a, const struct queue_entry *b)
{
	return a->rank != b->rank ? a->rank < b->rank : a->order < b->order;
}

static void put(struct queue *queue, struct queue_entry *entry, size_t slot)
{
	queue->entries[slot] = entry;
	entry->slot = slot;
}

/* Puts `entry` in the hole at `slot`, or as far above it as it belongs. */
static void rise(struct queue *queue, struct queue_entry *entry, size_t slot)
{
	for (; slot > 1 && queue_before(entry, queue->entries[slot / 2]); slot /= 2)
		put(queue, queue->entries[slot / 2], slot);
	put(queue, entry, slot);
}

void queue_add(struct queue *queue, struct queue_entry *entry)
{
	if (queue->count + 2 > queue->capacity) {
		queue->capacity = 2 * queue->capacity + 8;
		queue->entries =
			xreallocarray(queue->entries, queue->capacity, sizeof(*queue->entries));
	}
	rise(queue, entry, ++queue->count);
}

void queue_remove(struct queue *queue, struct queue_entry *entry)
{
	struct queue_entry **entries = queue->entries, *last = entries[queue->count--];
	size_t hole = entry->slot;

	if (last != entry) {
		for (size_t child; (child = 2 * hole) <= queue->count; hole = child) {
			child += child < queue->count &&
				 queue_before(entries[child + 1], entries[child]);
			put(queue, entries[child], hole);
		}
		rise(queue, last, hole);
	}
	entry->slot = 0;
	if (!queue->count) {
		free(entries);
		*queue = (struct queue){ 0 };
	}
}

struct queue_entry *queue_first(const struct queue *queue)
{
	return queue->count ? queue->entries[1] : NULL;
}
