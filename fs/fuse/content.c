#include "fs/fuse/content.h"

#include "backend/base/arena.h"
#include "backend/base/index.h"
#include "backend/base/map.h"

#include <inttypes.h>
#include <string.h>

struct shared {
	struct digest name; /* of the blob */
	struct content *content;
};

static struct index_key id_of(const void *content)
{
	return (struct index_key){ ((const struct content *)content)->id, NULL };
}

static struct index loading = { .key_of = id_of };
static struct map shared_by_name, shared_by_id, counts;

static struct content *copy_of(const struct buf *data)
{
	struct content *content = arena_alloc(ARENA_CONTENT, sizeof(*content) + data->len + 1);

	content->id = arena_serial();
	content->size = (uint32_t)data->len;
	content->refs = 1;
	memcpy(content->bytes, buf_str(data), data->len);
	arena_commit(content);
	return content;
}

struct content *content_new(const struct buf *data, const struct blob *blob)
{
	struct shared *shared = blob ? map_get_str(&shared_by_name, blob->name.hex) : NULL;

	if (!blob)
		return copy_of(data);
	if (shared)
		return content_ref(shared->content);
	shared = NEW(struct shared);
	*shared = (struct shared){ blob->name, copy_of(data) };
	map_put_str(&shared_by_name, shared->name.hex, shared);
	map_put(&shared_by_id, &shared->content->id, sizeof(shared->content->id), shared);
	return shared->content;
}

struct content *content_ref(struct content *content)
{
	if (content)
		content->refs++;
	return content;
}

void content_unref(struct content *content)
{
	AUTO_FREE struct shared *shared = NULL;

	if (!content || --content->refs)
		return;
	shared = map_remove(&shared_by_id, &content->id, sizeof(content->id));
	if (shared)
		map_remove_str(&shared_by_name, shared->name.hex);
	arena_free(content);
}

bool content_count_beneath(const struct content *content, const char *name, uint64_t directory,
			   int change)
{
	AUTO_FREE char *key = xasprintf("%" PRIu64 " %" PRIu64 " %s", content->id, directory, name);
	int *count = map_get_str(&counts, key);

	if (!count)
		map_put_str(&counts, key, count = NEW(int));
	*count += change;
	if (*count)
		return *count == change;
	free(map_remove_str(&counts, key));
	return true;
}

void content_load_begin(void)
{
	size_t count;
	AUTO_FREE struct content **left = (struct content **)arena_survivors(ARENA_CONTENT, &count);

	index_reserve(&loading, count);
	for (size_t i = 0; i < count; i++) {
		left[i]->refs = 1;
		index_put(&loading, left[i]);
	}
}

struct content *content_claim(uint64_t id)
{
	return content_ref(index_get(&loading, (struct index_key){ id, NULL }));
}

void content_load_end(void)
{
	for (size_t i = 0; i < loading.capacity; i++)
		content_unref(loading.slots[i]);
	index_clear(&loading);
}
