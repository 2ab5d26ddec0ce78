/* A parsed template: what the parser makes and the evaluator walks. */
#pragma once

#include "fs/template/pool.h"
#include "fs/template/template.h"
#include "fs/template/value.h"

/* Each comment gives its children, in order. */
enum ast_kind {
	AST_LIST, /* statements */
	AST_TEXT,
	AST_ACTION,   /* a pipeline */
	AST_IF,       /* a pipeline and a list, again for each `else if`; then perhaps a list */
	AST_WITH,     /* likewise */
	AST_RANGE,    /* a pipeline, a list and perhaps another */
	AST_TEMPLATE, /* perhaps a pipeline */
	AST_BREAK,
	AST_CONTINUE,

	AST_PIPELINE, /* commands */
	AST_COMMAND,  /* an operand, then those that are its arguments */
	AST_CHAIN,    /* an operand, then the names of its fields as constants */
	AST_CONSTANT,
	AST_DOT,
	AST_VARIABLE,
	AST_FUNCTION,
};

struct ast {
	enum ast_kind kind;
	uint32_t at; /* its offset in the source */
	struct ast *child, *next;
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
	struct ast *body; /* NULL if it is named but never defined */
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
	const struct definition *const *definitions; /* in the order of their names */
	size_t definition_count;
	bool captures; /* it names executeTemplate */
	bool mutates;  /* it names a function that changes a map */
	/* Each mention of a function that opens a file counts in one of these. */
	const struct literal_path *literal_paths;
	size_t computed_paths;
};

/* Fills in `template->main`. */
int template_build_tree(struct template *template, struct err *err);
/* Puts "FILE:LINE:COLUMN: " in front of `err` for an offset in the source, and returns -1. */
int template_locate(const struct template *template, size_t at, struct err *err);
