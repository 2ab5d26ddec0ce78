#include "backend/lease/stored.h"

#include <inttypes.h>
#include <stdio.h>

#define NAME_SIZE 32
/* Beyond any real time, and small enough to add two of. */
#define TIME_LIMIT (NEVER / 4)

/* Only a serial: a hash of a token or a parameter could be guessed at. */
static const char *name_of(char name[NAME_SIZE], const char *kind, uint64_t serial)
{
	snprintf(name, NAME_SIZE, "%s-%014" PRIx64, kind, serial);
	return name;
}

uint64_t stored_put(struct engine *engine, const char *kind, uint64_t serial, json_t *json,
		    bool *recorded)
{
	struct records *records = engine->host.records;
	char name[NAME_SIZE];
	uint64_t ticket = 0;

	name_of(name, kind, serial);
	if (json) {
		stored_set_number(json, "format", STORED_FORMAT);
		ticket = records->put(records, name, json);
	} else if (*recorded) {
		records->remove(records, name);
	}
	*recorded = json != NULL;
	json_decref(json);
	return ticket;
}

bool stored_is(const struct stored_record *record, const char *kind, uint64_t serial)
{
	char name[NAME_SIZE];

	return streq(record->name, name_of(name, kind, serial));
}

void stored_set_flag(json_t *json, const char *key, bool on)
{
	if (on)
		json_object_set_new(json, key, json_true());
}

void stored_set_number(json_t *json, const char *key, int64_t number)
{
	if (number)
		json_object_set_new(json, key, json_integer(number));
}

void stored_set_text(json_t *json, const char *key, const char *text)
{
	if (text)
		json_object_set_new(json, key, json_text(text));
}

void stored_set_term(json_t *json, const struct term *term)
{
	json_t *part = json_pack("{s:I, s:I, s:o, s:I, s:i, s:b}", "start", (json_int_t)term->start,
				 "granted_at", (json_int_t)term->granted_at, "end",
				 term->end < NEVER ? json_integer(term->end) : json_null(),
				 "ttl_ms", (json_int_t)term->ttl_ms, "jitter", (int)term->jitter,
				 "final", term->final);

	stored_set_number(part, "server_end", term->server_end);
	json_object_set_new(json, "term", part);
}

static msec_t bounded(int64_t number)
{
	return msec_max(-TIME_LIMIT, msec_min(number, TIME_LIMIT));
}

int64_t stored_number(const json_t *json, const char *key)
{
	return bounded(json_get_int(json, key, 0));
}

msec_t stored_time(const json_t *json, const char *key, const struct stored_record *record,
		   msec_t fallback)
{
	const json_t *time = json_object_get(json, key);

	return json_is_integer(time) ? bounded(json_integer_value(time)) + bounded(record->shift)
				     : fallback;
}

struct term stored_term(const json_t *json, const struct stored_record *record)
{
	const json_t *part = json_object_get(json, "term");

	return (struct term){
		.start = stored_time(part, "start", record, 0),
		.granted_at = stored_time(part, "granted_at", record, 0),
		.end = stored_time(part, "end", record, NEVER),
		.server_end = stored_number(part, "server_end"),
		.ttl_ms = stored_number(part, "ttl_ms"),
		.jitter = (unsigned)((uint64_t)json_get_int(part, "jitter", 0) % (JITTER_MAX + 1)),
		.final = !part || json_get_bool(part, "final"),
	};
}

uint64_t stored_serial(const json_t *json)
{
	int64_t serial = json_get_int(json, "serial", 0);

	return serial > 0 ? (uint64_t)serial : 0;
}
