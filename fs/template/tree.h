/* A parsed template: what the parser makes and the evaluator walks. */
#pragma once

#include "fs/template/pool.h"
#include "fs/template/template.h"
#include "fs/template/value.h"

/* Each comment gives the node's children, in order. */
enum node_kind {
	NODE_LIST, /* statements */
	NODE_TEXT,
	NODE_ACTION,   /* a pipeline */
	NODE_IF,       /* a pipeline and a list, again for each `else if`; then perhaps a list */
	NODE_WITH,     /* likewise */
	NODE_RANGE,    /* a pipeline, a list and perhaps another */
	NODE_TEMPLATE, /* perhaps a pipeline */
	NODE_BREAK,
	NODE_CONTINUE,

	NODE_PIPELINE, /* commands */
	NODE_COMMAND,  /* an operand, then those that are its arguments */
	NODE_CHAIN,    /* an operand, then the names of its fields as constants */
	NODE_CONSTANT,
	NODE_DOT,
	NODE_VARIABLE,
	NODE_FUNCTION,
};

struct node {
	enum node_kind kind;
	uint32_t at; /* its offset in the source */
	struct node *child, *next;
	union {
		struct str text;
		const struct value *constant;
		const struct function *function;
		const struct definition *definition;
		bool piped;    /* a command follows a | */
		uint32_t slot; /* of a variable; `$` is 0 */
		struct {
			uint32_t slots[2]; /* the variables that a pipeline sets */
			uint32_t slot_count;
		};
	};
};

struct definition {
	struct str name;
	struct node *body; /* NULL if it is named but never defined */
	uint32_t slot_count;
};

struct literal_path {
	const char *path;
	const struct literal_path *next;
};

struct template
{
	struct pool pool; /* holds all that the rest points to */
	struct str source;
	struct template_options options;
	struct definition main;
	bool mutates; /* it names a function that changes a map */
	/* Each mention of a function that opens a file counts in one of these. */
	const struct literal_path *literal_paths;
	size_t computed_paths;
};

/* Fills in `template->main`. */
int template_build_tree(struct template *template, struct err *err);
/* Puts "FILE:LINE:COLUMN: " in front of `err` for an offset in the source, and returns -1. */
int template_locate(const struct template *template, size_t at, struct err *err);
