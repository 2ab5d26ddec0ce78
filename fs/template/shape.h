/* Records, lists and maps of Go's types, made from JSON that has their fields by name. */
#pragma once

#include "fs/template/run.h"

struct shape {
	const struct type *type;
	/* Of a record, one for each field; of a list or a map, the one of its items. */
	const struct shape *const *parts;
	/* For qsort(), if it is a list that is sorted. */
	int (*compare)(const void *left, const void *right);
};

#define PARTS(...) ((const struct shape *const[]){ __VA_ARGS__ })
#define FIELDS(...) ((const char *const[]){ __VA_ARGS__, NULL })

/* A string in base64 is `shape_bytes`, and counts as a secret's field. */
extern const struct shape shape_string, shape_bytes, shape_int, shape_uint64, shape_string_map;

/* What `json` lacks, or has of another type, is zero. */
struct value shape_import(struct run *run, const struct shape *shape, const json_t *json);

/* For qsort(), on values that are strings. */
int shape_compare_strings(const void *left, const void *right);

/* NULL unless it is a record that has the field. */
const struct value *record_field(const struct value *record, const char *name);
/* The items of `list`, which may be unknown, for which `keeps` is true. */
struct value list_filter(struct run *run, struct value list,
			 bool (*keeps)(const struct value *item, const void *context),
			 const void *context);
