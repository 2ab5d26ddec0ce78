/* Records in the arena. */
#include "backend/base/arena.h"
#include "backend/base/map.h"
#include "fs/fuse/session.h"
#include "mount/tasks/records_internal.h"

#include <string.h>

static struct map entries;

struct entry *records_entry(const char *name)
{
	return map_get_str(&entries, name);
}

struct entry **records_entries(void)
{
	session_yield();
	return (struct entry **)map_values(&entries);
}

const char *records_entry_json(const struct entry *entry)
{
	return entry->text + strlen(entry->text) + 1;
}

static struct entry *write_entry(const char *name, const json_t *record, const struct entry *like)
{
	AUTO_BUF struct buf text = { 0 };
	size_t name_size = strlen(name) + 1;
	struct stored_blob **blobs;
	struct entry *entry;

	buf_add(&text, name, name_size);
	if (record)
		json_write(&text, record);
	blobs = records_store_blobs(text.data + name_size, text.len - name_size);
	entry = arena_alloc(ARENA_RECORD, sizeof(*entry) + text.len);
	*entry = *like;
	entry->ticket = arena_serial();
	entry->len = (uint32_t)(text.len - name_size);
	memcpy(entry->text, text.data, text.len);
	arena_commit(entry);
	records_replace_blobs(name, blobs);
	return entry;
}

struct entry *records_store(const char *name, const json_t *record, const struct entry *like)
{
	struct entry *entry = write_entry(name, record, like);

	arena_free(map_put_str(&entries, name, entry));
	return entry;
}

void records_forget(struct entry *entry)
{
	map_remove_str(&entries, entry->text);
	arena_free(entry);
}

void records_seed(const json_t *config)
{
	for (struct entry *entry = NULL; (entry = arena_next(ARENA_RECORD, entry));)
		if (entry->memory_only)
			arena_free(entry);
	write_entry(RECORD_CONFIG, config, &(struct entry){ .memory_only = true });
}

void records_load(void)
{
	for (struct entry *entry = NULL; (entry = arena_next(ARENA_RECORD, entry));) {
		const struct entry *other = records_entry(entry->text);

		if (other && other->ticket > entry->ticket)
			arena_free(entry);
		else
			arena_free(map_put_str(&entries, entry->text, entry));
		session_yield();
	}
}

static uint64_t put(struct records *records UNUSED, const char *name, json_t *record)
{
	struct entry *entry = records_store(name, record, &(struct entry){ .unwritten = true });

	records_queue(entry);
	return entry->ticket;
}

static void remove_record(struct records *records UNUSED, const char *name)
{
	struct entry *entry = records_entry(name);

	if (entry && entry->memory_only)
		records_forget(entry);
	else if (entry && !entry->removed)
		records_queue(records_store(name, NULL,
					    &(struct entry){ .unwritten = true, .removed = true }));
}

struct records *records_interface(void)
{
	static struct records records = { put, remove_record, records_sync };

	return &records;
}

void records_put_in_memory(const char *name, const json_t *record)
{
	records_store(name, record, &(struct entry){ .memory_only = true });
}

bool records_has(const char *name)
{
	const struct entry *entry = records_entry(name);

	return entry && !entry->removed;
}

struct stored_record records_get(const char *name)
{
	const struct entry *entry = records_entry(name);
	struct stored_record stored = { .name = name };
	struct err err;

	if (records_has(name)) {
		stored.json = json_parse(records_entry_json(entry), entry->len, &err);
		stored.shift = entry->shift;
		stored.cold = entry->cold;
	}
	return stored;
}

char **records_names(const char *prefix)
{
	AUTO_FREE struct entry **all = records_entries();
	char **names = xcalloc(entries.count + 1, sizeof(*names));
	size_t count = 0;

	for (size_t i = 0; all[i]; i++)
		if (!all[i]->removed && str_after(all[i]->text, prefix))
			names[count++] = xstrdup(all[i]->text);
	return names;
}

void records_free_names(char ***names)
{
	for (size_t i = 0; (*names)[i]; i++)
		free((*names)[i]);
	free(*names);
}
