#include "backend/base/queue.h"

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

/* Puts `entry` in the hole at `slot`, or as far above or below it as it belongs. */
static void settle(struct queue *queue, struct queue_entry *entry, size_t slot)
{
	struct queue_entry **entries = queue->entries;

	for (; slot > 1 && queue_before(entry, entries[slot / 2]); slot /= 2)
		put(queue, entries[slot / 2], slot);
	for (size_t child; (child = 2 * slot) <= queue->count; slot = child) {
		if (child < queue->count && queue_before(entries[child + 1], entries[child]))
			child++;
		if (!queue_before(entries[child], entry))
			break;
		put(queue, entries[child], slot);
	}
	put(queue, entry, slot);
}

void queue_add(struct queue *queue, struct queue_entry *entry)
{
	if (queue->count + 2 > queue->capacity) {
		queue->capacity = 2 * queue->capacity + 8;
		queue->entries =
			xreallocarray(queue->entries, queue->capacity, sizeof(*queue->entries));
	}
	settle(queue, entry, entry->slot ? entry->slot : ++queue->count);
}

void queue_remove(struct queue *queue, struct queue_entry *entry)
{
	struct queue_entry *last = queue->entries[queue->count--];

	if (last != entry)
		settle(queue, last, entry->slot);
	entry->slot = 0;
	if (!queue->count) {
		free(queue->entries);
		*queue = (struct queue){ 0 };
	}
}

struct queue_entry *queue_first(const struct queue *queue)
{
	return queue->count ? queue->entries[1] : NULL;
}
