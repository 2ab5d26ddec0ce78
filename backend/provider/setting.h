/*
 * The settings of a server or a login, as tables. One row lets the configuration accept a setting,
 * tells the keeper of its file, and brings its value from JSON into a struct. Pure.
 */
#pragma once

#include "backend/base/json.h"
#include "backend/http/tls.h"

enum setting_type {
	SETTING_BOOL,        /* a bool; all others are a `const char *` */
	SETTING_NAME,        /* one line of text */
	SETTING_NAMESPACE,   /* the same, where "" stands for none whatever the environment says */
	SETTING_SERVER_PATH, /* a path on the server */
	SETTING_FILE,        /* a file of the host's, to be read through path.h */
	SETTING_DIRECTORY,   /* the same for each file in it */
	SETTING_PEM,         /* only a variable can give it */
};

/* A table ends with a row without a name. */
struct setting {
	const char *name; /* in the configuration and in JSON */
	enum setting_type type;
	size_t offset;
	const char *what; /* a server's: "a sandbox cannot name" this */

	/* A login's. */
	bool required;
	const char *fallback;
	const char *needs; /* for a bool: the setting that must be given if it is true */
};

/* Starts the row of `member` in the struct `holder`. */
#define SETTING(holder, member, its_type)                                                          \
	.name = #member, .type = (its_type), .offset = offsetof(holder, member)

/* What every server has, beside its addresses: these fill a `struct http_tls`. */
extern const struct setting tls_settings[];

/* Fills `holder`. Its strings are borrowed from `json`, and NULL if absent or empty. */
void settings_read(const struct setting *table, const json_t *json, void *holder);

/* Whether `path` names something, and has no "..". */
bool setting_is_server_path(const char *path);
