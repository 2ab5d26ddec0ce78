/* What the records of logins and secrets are made of. */
#pragma once

#include "backend/lease/common.h"

#define STORED_FORMAT 1
/* How long a restart keeps what nobody has claimed again. */
#define RESTORE_GRACE_MS MINUTE

/* Takes `json`, and returns its ticket. NULL removes the record, if it is `*recorded`. */
uint64_t stored_put(struct engine *engine, const char *kind, uint64_t serial, json_t *json,
		    bool *recorded);
/* Whether `record` has the name that stored_put() would give it. */
bool stored_is(const struct stored_record *record, const char *kind, uint64_t serial);

/* What is false, 0 or NULL is left out. */
void stored_set_flag(json_t *json, const char *key, bool on);
void stored_set_number(json_t *json, const char *key, int64_t number);
void stored_set_text(json_t *json, const char *key, const char *text);
void stored_set_term(json_t *json, const struct term *term);

/* These read a part of `record`. Whatever it holds, two of their results can be added. */
int64_t stored_number(const json_t *json, const char *key);
msec_t stored_time(const json_t *json, const char *key, const struct stored_record *record,
		   msec_t fallback);
struct term stored_term(const json_t *json, const struct stored_record *record);
/* 0 if there is none. */
uint64_t stored_serial(const json_t *json);
