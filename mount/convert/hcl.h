/* Writes HCL that mount/config reads back as it was given, laid out as a person would. */
#pragma once

#include "backend/base/json.h"

struct hcl_attribute {
	const char *name;
	char *value;
};

/* Zero-initialise it. */
struct hcl {
	struct buf text;
	unsigned depth;
	bool wants_gap;
	struct hcl_attribute *run; /* those whose = are to line up */
	size_t run_len;
};

/* Hands the text to the caller, who frees it, and starts afresh. */
char *hcl_take(struct hcl *hcl);
/* An empty line, if anything follows in this block. */
void hcl_gap(struct hcl *hcl);

/* `label` may be NULL. Returns where the block starts. */
size_t hcl_open(struct hcl *hcl, const char *type, const char *label);
void hcl_close(struct hcl *hcl);

/* `name` must last. This one takes HCL, and the others any text. */
void hcl_literal(struct hcl *hcl, const char *name, const char *value);
void hcl_string(struct hcl *hcl, const char *name, const char *text);
void hcl_strings(struct hcl *hcl, const char *name, const json_t *list);
/* A heredoc if it has whole lines. */
void hcl_text(struct hcl *hcl, const char *name, const struct buf *text);

/* One line, and as many as the words need. */
void hcl_comment(struct hcl *hcl, const char *text);
void hcl_paragraph(struct hcl *hcl, const char *text);
/* Turns all after the first `start` bytes into comments. */
void hcl_comment_out(struct hcl *hcl, size_t start);
