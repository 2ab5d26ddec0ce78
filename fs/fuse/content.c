#include "fs/fuse/content.h"

#include "backend/base/arena.h"
#include "backend/base/map.h"

#include <string.h>

static struct map loading;

struct content *content_new(const struct buf *data)
{
	struct content *content = arena_alloc(ARENA_CONTENT, sizeof(*content) + data->len + 1);

	content->id = arena_serial();
	content->size = (uint32_t)data->len;
	content->refs = 1;
	memcpy(content->bytes, buf_str(data), data->len);
	arena_commit(content);
	return content;
}

struct content *content_ref(struct content *content)
{
	if (content)
		content->refs++;
	return content;
}

void content_unref(struct content *content)
{
	if (content && --content->refs == 0)
		arena_free(content);
}

void content_load_begin(void)
{
	for (struct content *content = NULL; (content = arena_next(ARENA_CONTENT, content));) {
		content->refs = 1;
		map_put(&loading, &content->id, sizeof(content->id), content);
	}
}

struct content *content_claim(uint64_t id)
{
	return content_ref(map_get(&loading, &id, sizeof(id)));
}

static void release(void *content)
{
	content_unref(content);
}

void content_load_end(void)
{
	map_clear(&loading, release);
}
