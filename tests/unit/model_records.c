#include "tests/unit/model_records.h"

#include <string.h>

static void flush(struct timer *timer)
{
	struct model_records *store = container_of(timer, struct model_records, timer);
	const char *name;
	json_t *mark;

	json_object_foreach(store->unwritten, name, mark) {
		json_t *record = json_object_get(store->memory, name);

		if (record)
			json_object_set(store->disk, name, record);
		else
			json_object_del(store->disk, name);
	}
	json_object_clear(store->unwritten);
	if (store->engine)
		engine_records_settled(store->engine, store->tickets);
}

static void flush_within(struct model_records *store, msec_t delay_ms)
{
	timer_set_by(&store->timer, timer_now() + delay_ms, flush);
}

static uint64_t put(struct records *records, const char *name, json_t *record)
{
	struct model_records *store = container_of(records, struct model_records, records);

	if (record)
		json_object_set(store->memory, name, record);
	else
		json_object_del(store->memory, name);
	json_object_set_new(store->unwritten, name, json_true());
	flush_within(store, msec_max(MODEL_FLUSH_MS, store->sync_ms));
	return ++store->tickets;
}

static void remove_record(struct records *records, const char *name)
{
	put(records, name, NULL);
}

static void sync_records(struct records *records, uint64_t ticket UNUSED)
{
	struct model_records *store = container_of(records, struct model_records, records);

	flush_within(store, store->sync_ms);
}

void model_records_init(struct model_records *store)
{
	*store = (struct model_records){
		.records = { put, remove_record, sync_records },
		.sync_ms = 5,
		.memory = json_object(),
		.disk = json_object(),
		.unwritten = json_object(),
	};
}

void model_records_free(struct model_records *store)
{
	timer_cancel(&store->timer);
	json_decref(store->memory);
	json_decref(store->disk);
	json_decref(store->unwritten);
}

void model_records_lose_memory(struct model_records *store)
{
	timer_cancel(&store->timer);
	json_object_clear(store->unwritten);
	json_decref(store->memory);
	store->memory = json_copy(store->disk);
}

json_t *model_records_read_back(const json_t *record)
{
	AUTO_BUF struct buf text = { 0 };
	struct err err;

	json_write(&text, record);
	return record ? json_parse(text.data, text.len, &err) : NULL;
}

void model_records_restore(struct model_records *store, struct engine *engine, bool cold,
			   msec_t shift)
{
	AUTO_JSON json_t *records = json_copy(store->memory);
	const char *name;
	json_t *record;

	store->engine = engine;
	json_object_foreach(records, name, record) {
		AUTO_JSON json_t *parsed = NULL;

		if (str_after(name, "task-"))
			continue;
		parsed = model_records_read_back(record);
		if (!engine_restore(engine, &(struct stored_record){ name, parsed, shift, cold }))
			remove_record(&store->records, name);
	}
}

const char *model_records_find(json_t *records, const char *part)
{
	const char *name;
	json_t *record;

	json_object_foreach(records, name, record) {
		AUTO_BUF struct buf text = { 0 };

		if (str_after(name, "task-"))
			continue;
		json_write(&text, record);
		if (strstr(buf_str(&text), part))
			return name;
	}
	return NULL;
}
