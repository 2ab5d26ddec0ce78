/* The blobs that records name. Each is a record itself, for as long as another names it. */
#include "backend/base/blob.h"
#include "backend/base/map.h"
#include "mount/tasks/records_internal.h"

#include <string.h>

#define BLOB_PREFIX "blob-"
#define BLOB_FORMAT 1
#define MENTION "\"" BLOB_MEMBER "\":\""

struct stored_blob {
	struct blob *blob;
	size_t mentions;
};

static struct map stored;   /* by the blob's name */
static struct map mentions; /* by a record's name: its stored blobs, then NULL */

static char *record_name(const struct blob *blob)
{
	return xasprintf(BLOB_PREFIX "%s", blob->name.hex);
}

bool records_is_blob(const struct entry *entry)
{
	return str_after(entry->text, BLOB_PREFIX);
}

/* Takes the reference. */
static struct stored_blob *note_stored(struct blob *blob)
{
	struct stored_blob *added = NEW(struct stored_blob);

	added->blob = blob;
	map_put_str(&stored, blob->name.hex, added);
	return added;
}

/* NULL if there is no such blob: it was lost, or a secret has a field that looks like a mention. */
static struct stored_blob *ensure_stored(const char *name)
{
	struct stored_blob *known = map_get_str(&stored, name);
	struct blob *blob = known ? NULL : blob_find(name);
	AUTO_JSON json_t *record = NULL;
	AUTO_FREE char *own_name = NULL;

	if (!blob)
		return known;
	own_name = record_name(blob);
	record = json_pack("{s:i, s:o}", "format", BLOB_FORMAT, "bytes",
			   json_bytes(blob->bytes.data, blob->bytes.len));
	records_interface()->put(records_interface(), own_name, record);
	return note_stored(blob);
}

static void remove_if_unmentioned(struct stored_blob *one)
{
	AUTO_FREE char *name = NULL;

	if (one->mentions)
		return;
	name = record_name(one->blob);
	records_interface()->remove(records_interface(), name);
	map_remove_str(&stored, one->blob->name.hex);
	blob_unref(one->blob);
	free(one);
}

struct stored_blob **records_store_blobs(const char *json, size_t len)
{
	const char *end = json + len;
	struct stored_blob **found = NULL;
	size_t count = 0;

	while ((json = memmem(json, (size_t)(end - json), MENTION, strlen(MENTION)))) {
		struct digest name = { { 0 } };
		struct stored_blob *one;

		json += strlen(MENTION);
		if ((size_t)(end - json) < sizeof(name.hex))
			break;
		memcpy(name.hex, json, sizeof(name.hex) - 1);
		one = ensure_stored(name.hex);
		if (one) {
			one->mentions++;
			*PUSH(found, count) = one;
		}
	}
	if (found)
		*PUSH(found, count) = NULL;
	return found;
}

void records_replace_blobs(const char *name, struct stored_blob **blobs)
{
	AUTO_FREE struct stored_blob **old =
		blobs ? map_put_str(&mentions, name, blobs) : map_remove_str(&mentions, name);

	for (size_t i = 0; old && old[i]; i++) {
		old[i]->mentions--;
		remove_if_unmentioned(old[i]);
	}
}

static void load_blob(const char *name)
{
	struct digest own_name = digest_parse(str_after(name, BLOB_PREFIX));
	AUTO_JSON json_t *record = records_get(name).json;
	AUTO_BUF struct buf bytes = { 0 };

	if (json_get_int(record, "format", 0) == BLOB_FORMAT &&
	    json_to_bytes(json_object_get(record, "bytes"), &bytes))
		note_stored(blob_restore(&own_name, &bytes));
}

void records_load_blobs(void)
{
	CLEANUP(records_free_names) char **names = records_names(BLOB_PREFIX);
	AUTO_FREE struct entry **entries = names[0] ? records_entries() : NULL;
	AUTO_FREE void **loaded = NULL;

	for (size_t i = 0; names[i]; i++)
		load_blob(names[i]);
	for (size_t i = 0; entries && entries[i]; i++)
		records_replace_blobs(
			entries[i]->text,
			records_store_blobs(records_entry_json(entries[i]), entries[i]->len));
	loaded = map_values(&stored);
	for (size_t i = 0; loaded[i]; i++)
		remove_if_unmentioned(loaded[i]);
}
