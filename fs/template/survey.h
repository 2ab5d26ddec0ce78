/*
 * What can be told of a template without running it. It reads only tokens, so the template may use
 * functions that leasefs lacks. Any thread.
 */
#pragma once

#include "backend/base/json.h"
#include "fs/template/pool.h"

/* What a function reads from outside its template. */
enum survey_use {
	USES_VAULT = 1 << 0,
	USES_NOMAD = 1 << 1,
	USES_CONSUL = 1 << 2,
	USES_SECRET = 1 << 3, /* what it asks its server for is one */
	USES_ENV = 1 << 4,
};

struct survey_call {
	const char *function;
	unsigned uses;
	/* The first string from there to the end of its action, or else the last before it; or
	 * NULL. */
	const char *string;
	bool is_literal; /* that string is its first argument */
	bool has_more;   /* and is followed by another */
};

struct survey {
	struct survey_call *calls;
	size_t call_count;
	unsigned uses; /* of all the calls */
	/* Taking its output for an env file: */
	json_t *variables;       /* its keys are the names that its own text sets */
	bool computes_variables; /* an action prints names, or whole lines */
	struct pool memory;
};

/* The delimiters may be NULL or empty. It goes as far as the first fault. */
void survey_make(struct survey *survey, const char *text, size_t len, const char *left,
		 const char *right);
void survey_free(struct survey *survey);
