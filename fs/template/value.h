/*
 * The values that a template computes with. They carry Go's types, because templates can tell them
 * apart. A value is passed by copy; what it points to lasts as long as the run that made it.
 */
#pragma once

#include "backend/base/map.h"
#include "fs/template/str.h"

struct run;

enum __attribute__((packed)) kind {
	/* It depends on a secret that has no value yet, or the run has failed. */
	KIND_UNKNOWN,
	KIND_ABSENT, /* what a map gives for a key that it lacks */
	KIND_NIL,
	KIND_BOOL,
	KIND_INT,
	KIND_UINT,
	KIND_FLOAT,
	KIND_COMPLEX,
	KIND_STRING,
	KIND_LIST,
	KIND_MAP,
	KIND_STRUCT,
	KIND_LOOP,
};

#define WRITTEN_ALL UINT8_MAX

struct value {
	const struct type *type; /* NULL only in a zeroed value, which is unknown */
	enum kind kind;
	bool public;     /* no secret went into this scalar, so a message may show it */
	bool bare;       /* a secret's field to which no function has been applied */
	uint8_t written; /* how many of its first bytes the template's author wrote, or WRITTEN_ALL
			  */
	uint32_t unset;  /* if made from a variable that should be set, its number in the run */
	union {
		bool boolean;
		int64_t integer;
		uint64_t natural;
		struct {
			double real;
			union {
				double imaginary;
				const char *digits; /* of a whole number from JSON, or NULL */
			};
		};
		struct str str;
		struct {
			/* A list's, or a struct's fields. NULL is Go's nil slice or pointer. */
			struct value *items;
			size_t count;
		};
		struct dict *dict;
		struct range *loop;
		struct {
			const struct value *key;
			const struct dict *sought_in; /* NULL where there was no map at all */
		};
	};
};

struct type {
	const char *name; /* as Go's %T prints it */
	enum kind kind;
	const char *const *fields;      /* of a struct, then NULL */
	const struct function *methods; /* ended by one without a name, or NULL */
	/* Go's String method, or NULL. */
	void (*describe)(struct buf *out, const struct value *value);
};

extern const struct type type_nil, type_absent, type_bool, type_int, type_int64, type_byte,
	type_uint64, type_float, type_complex, type_string, type_list, type_strings, type_map,
	type_string_map, type_loop, type_number;

/* `loop` yields a channel in Go, so each number is given only once. */
struct range {
	int64_t next, end;
};

struct dict_entry {
	struct value key, value;
};

struct dict {
	struct map entries;
	bool secret_keys; /* some key is not public */
	bool kv2;         /* the .Data of a KV v2 secret */
	bool of_strings;  /* so Go prints an absent key as "" */
	struct dict *next_in_run;
};

#define VALUE_UNKNOWN ((struct value){ 0 })

/* The type's zero value. */
struct value value_zero(const struct type *type);
struct value value_nil(void);
struct value value_bool(bool boolean);
struct value value_int(const struct type *type, int64_t integer);
struct value value_uint(const struct type *type, uint64_t natural);
struct value value_float(double real);
/* The same, but printed without an exponent if it is whole and exact. */
struct value value_whole_float(struct run *run, double real);
/* Borrows `str`. */
struct value value_str(struct str str);
/* These copy the bytes, and give unknown once the run has failed, as a limit may make it. */
struct value value_copy_str(struct run *run, struct str str);
struct value value_from_buf(struct run *run, const struct buf *buf);
/* A list of `count` unknown items, for the caller to fill in unless the list is itself unknown. */
struct value value_list(struct run *run, const struct type *type, size_t count);
/* Copies as many `fields` as the type has. */
struct value value_struct(struct run *run, const struct type *type, const struct value *fields);
struct value value_map(struct run *run, const struct type *type);
/* Makes `list` a longer []interface {}, in constant time on average. Its copies stay as they were.
 */
void value_append(struct run *run, struct value *list, struct value item);
/* `depth` is that of `value`, for run_visit(). */
struct value value_deep_copy(struct run *run, const struct value *value, unsigned depth);
/* The scalar `made`, which is public or the author's only if all `count` of `from` are. */
struct value value_made_from(struct value made, const struct value *from, size_t count);

bool value_is_nil(const struct value *value);
/* The same, or Go's nil slice or pointer. */
bool value_is_nothing(const struct value *value);
/* Go's reflect.DeepEqual, by which an int is no int64. */
bool value_deep_equal(struct run *run, const struct value *a, const struct value *b,
		      unsigned depth);
bool value_is_container(const struct value *value);
/* What `if` makes of it. */
bool value_truth(const struct value *value);
/* "a string", "a list" and so on, for messages. */
const char *value_noun(const struct value *value);
/* The length of a string, list or map, or 0. */
size_t value_len(const struct value *value);
/* A number as it is, or the one that a json.Number spells. False for anything else. */
bool value_to_number(const struct value *value, struct value *number);
/* The same, if it is whole and fits. */
bool value_to_int(const struct value *value, int64_t *integer);
/* Of what value_to_number() gave. Exact for 64-bit integers. */
long double value_real(const struct value *number);

/* NULL if absent. */
struct value *dict_get(const struct dict *dict, struct str key);
/* `key` is a string. One that is a json.Number stays one, for the integer keys of YAML. */
void dict_put(struct run *run, struct dict *dict, struct value key, struct value value);
void dict_put_all(struct run *run, struct dict *into, const struct dict *from);
/* In key order, then NULL. The caller frees the array. */
struct dict_entry **dict_entries(const struct dict *dict);
/* The value at `key`, or an absent one that remembers `key`. */
struct value dict_lookup(const struct dict *dict, const struct value *key);
/* The same, for a `key` that does not outlast the call. */
struct value dict_lookup_copying(struct run *run, const struct dict *dict, const struct value *key);
