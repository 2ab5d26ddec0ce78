/*
 * HCL and JSON as one tree, in which every item knows its place. A block is read as its JSON form:
 * `task "web" { a = 1 }` is {"task": {"web": {"a": 1}}}, and a name may repeat. No error quotes
 * the text, which may hold a secret. Any thread.
 */
#pragma once

#include "backend/base/buf.h"
#include "backend/base/err.h"
#include "fs/template/pool.h"

/* From 1. A column counts characters. */
struct place {
	unsigned line, column;
};

enum item_kind {
	ITEM_NULL,
	ITEM_BOOL,
	ITEM_NUMBER,
	ITEM_STRING,  /* backslash escapes are decoded; ${…} and $${ are not */
	ITEM_HEREDOC, /* likewise a string; its place is that of its first byte */
	ITEM_FILE,    /* file("text") */
	ITEM_LIST,
	ITEM_MAP,    /* {…} as a value */
	ITEM_BODY,   /* {…} as a block's body, or the whole file */
	ITEM_LABELS, /* a block's label, as a map of one member */
};

struct item {
	const char *name; /* an element of a list has the list's */
	union {
		const char *text;   /* up to ITEM_FILE; followed by a NUL */
		struct item *first; /* from ITEM_LIST on */
	};
	struct item *next;
	struct place name_place, place;
	unsigned len;
	unsigned indent : 24; /* the columns that <<- stripped */
	unsigned kind : 8;
};

struct document {
	char *name; /* for errors */
	struct item *root;
	struct pool memory;
};

#define AUTO_DOCUMENT CLEANUP(document_cleanup)

/* Text that starts with a brace is JSON. It may have a byte-order mark and any line ends. */
struct document *document_parse(const char *name, const char *text, size_t len, struct err *err);
/*
 * The same for a file of Vault Agent or consul-template. Their HCL 1 has byte escapes, takes all
 * that is between ${ and } as it stands, and has another rule for a heredoc's indent.
 */
struct document *document_parse_hcl1(const char *name, const char *text, size_t len,
				     struct err *err);
void document_free(struct document *document);
void document_cleanup(struct document **document);

/* Sets "NAME:LINE:COLUMN: message", and returns -1. */
int document_fail(const struct document *document, struct place place, struct err *err,
		  const char *format, ...) PRINTF(4, 5);

bool item_is_object(const struct item *item);
bool item_is_string(const struct item *item);
/* It is null, or called "//", which is how HCL's JSON form writes a comment. */
bool item_is_ignored(const struct item *member);
/* The first member called `name` that is not null, or NULL. */
const struct item *item_find(const struct item *object, const char *name);
