/* The tokens of HCL, which include JSON's. */
#pragma once

#include "mount/config/syntax.h"

/* A punctuation token is its own character. */
enum { TOKEN_END = 256, TOKEN_WORD, TOKEN_STRING, TOKEN_HEREDOC };

struct scanner {
	const struct document *document;
	struct err *err;
	const char *at, *end; /* the text has LF line ends, and a NUL at `end` */
	struct place here;
	bool json, hcl1;

	/* The token in hand. */
	int token;
	struct place place;
	struct buf text;
	unsigned indent;
};

int scanner_next(struct scanner *scanner);
