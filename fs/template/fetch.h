/* Asking for secrets, and turning JSON into values. */
#pragma once

#include "fs/template/functions.h"
#include "fs/template/shape.h"

/* How JSON becomes values. */
struct import {
	bool from_secret;       /* its values are bare fields, and its numbers json.Number */
	bool public;            /* no secret went into it */
	bool written;           /* the author wrote all of it */
	unsigned levels_public; /* how many levels of keys are field names, not parts of a value */
};

/* Copies all that it needs. NULL is nil. */
struct value value_from_json(struct run *run, const json_t *json, struct import import);
/* A member as a bare string, or an empty one. */
struct value value_member_str(struct run *run, const json_t *object, const char *key);
/* The fields under a value's "data", with the binary ones decoded. */
struct value fetch_fields(struct run *run, const json_t *reply);

struct fetch {
	enum provider_kind provider;
	enum query_kind kind;
	const struct value *path;
	const struct value *pairs; /* "name=value" strings, for a write */
	size_t pair_count;
	/* The reply as a value. Called once per run for each secret, with NULL if it is missing. */
	struct value (*convert)(struct run *run, const json_t *reply);
	const struct shape *shape; /* or else that of the list which the reply holds */
};

/* If the secret has no answer, or `convert` gives unknown, so does this: the run is incomplete. */
struct value fetch_value(struct run *run, const struct fetch *fetch);
