/*
 * Template functions and methods. To add one, write it in its family's file in fn/ and give it a
 * row in that file's table; survey.c also lists those that ask a server. The evaluator checks the
 * arguments, and never calls with an unknown one.
 */
#pragma once

#include "fs/template/run.h"

enum function_flag {
	/* The result comes from outside the template, so is not public whatever the arguments. */
	FUNCTION_SOURCE = 1 << 0,
	FUNCTION_HOST = 1 << 1,    /* it looks at the host */
	FUNCTION_MUTATES = 1 << 2, /* it changes a map, or gives the means to */
	FUNCTION_SELECTS = 1 << 3, /* the result knows its own origin, as an element does */
	FUNCTION_LAZY = 1 << 4,    /* `and` and `or`: it stops at the truth value in `variant` */
	FUNCTION_TRUE = 1 << 5,    /* whatever it gives is true */
	FUNCTION_OPENS = 1 << 6,   /* its one argument is the path of a file that it opens */
	FUNCTION_PLANNED = 1 << 7, /* a plan calls it even with unknown arguments */
};

struct arguments {
	const struct value *self; /* of a method */
	struct value *at;
	size_t count;
	int variant;
};

struct function {
	const char *name;
	/*
	 * A letter for each: s string, i integer, b boolean, l list, m map, v any value, t any
	 * value or an absent one, which it only tests. Then ? makes the last optional, and * lets
	 * it repeat as well.
	 */
	const char *parameters;
	struct value (*call)(struct run *run, const struct arguments *args);
	int variant; /* for rows that share a C function */
	unsigned flags;
};

/* Each ends with a row that has no name. */
extern const struct function functions_logic[], functions_print[], functions_collection[],
	functions_text[], functions_regex[], functions_encoding[], functions_json[],
	functions_yaml[], functions_math[], functions_time[], functions_scratch[],
	functions_secret[], functions_pki[], functions_nomad[], functions_host[],
	functions_sockaddr[], functions_consul[], functions_service[], functions_write[],
	functions_list[], functions_dict[], functions_toml[], functions_yaml_parse[],
	functions_execute[];
/* executeTemplate as the last command of an action: it prints, and gives an empty string. */
extern const struct function function_execute_in_place;

/* NULL if absent. `table` may be NULL. */
const struct function *function_in(const struct function *table, struct str name);
/* The error says why this template cannot have it, and what to do instead. */
const struct function *function_find(struct str name, bool confined, struct err *err);
/* Checks the arguments, which it may convert, and calls. */
struct value function_call(struct run *run, const struct function *function,
			   struct arguments *args);
