#include "backend/base/blob.h"

#include "backend/base/map.h"

#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct map blobs;
static struct digest naming_key;

static void choose_key(void)
{
	naming_key = digest_random();
}

static void destroy(struct blob *blob)
{
	buf_free(&blob->bytes);
	json_decref(blob->json);
	free(blob);
}

/* The blob of that name, which becomes `fresh` if there is none. */
static struct blob *find_or_add(const char *name, struct blob *fresh)
{
	struct blob *blob;

	pthread_mutex_lock(&lock);
	blob = map_get_str(&blobs, name);
	if (!blob && fresh)
		map_put_str(&blobs, name, blob = fresh);
	if (blob)
		blob->refs++;
	pthread_mutex_unlock(&lock);
	return blob;
}

struct blob *blob_find(const char *name)
{
	return name ? find_or_add(name, NULL) : NULL;
}

struct blob *blob_restore(const struct digest *name, const struct buf *bytes)
{
	struct blob *blob = blob_find(name->hex), *fresh;

	if (blob)
		return blob;
	fresh = NEW(struct blob);
	fresh->name = *name;
	buf_add(&fresh->bytes, bytes->data, bytes->len);
	blob = find_or_add(name->hex, fresh);
	if (blob != fresh)
		destroy(fresh);
	return blob;
}

struct blob *blob_share(const struct digest *scope, const struct buf *bytes)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct digest key, name;

	pthread_once(&once, choose_key);
	key = digest_bytes(&naming_key, scope->hex, sizeof(scope->hex));
	name = digest_bytes(&key, bytes->data, bytes->len);
	return blob_restore(&name, bytes);
}

struct blob *blob_ref(struct blob *blob)
{
	return blob ? blob_find(blob->name.hex) : NULL;
}

void blob_unref(struct blob *blob)
{
	bool is_last;

	if (!blob)
		return;
	pthread_mutex_lock(&lock);
	is_last = --blob->refs == 0;
	if (is_last)
		map_remove_str(&blobs, blob->name.hex);
	pthread_mutex_unlock(&lock);
	if (is_last)
		destroy(blob);
}
