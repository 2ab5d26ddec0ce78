/* What the parts of mount/convert share. */
#pragma once

#include "backend/base/map.h"
#include "fs/template/survey.h"
#include "mount/config/syntax.h"
#include "mount/convert/convert.h"
#include "mount/convert/hcl.h"

#define METHOD "auto_auth.method."
#define METHOD_CONFIG METHOD "config."

/* A setting, by the names that lead to it, in lower case: "vault.ssl.ca_cert". */
struct key {
	char path[96];
	const struct item *item;
	enum { KEY_OPEN, KEY_TAKEN, KEY_OVERRIDDEN, KEY_PLACEHOLDER } state;
};

struct keys {
	struct key *at;
	size_t count;
};

#define AUTO_KEYS CLEANUP(keys_free)

/* What a change does to the program of a top-level `exec`. */
struct supervision {
	json_t *argv; /* NULL if there is none */
	bool for_env; /* the Agent's, which only an env_template concerns */
	bool restarts;
	const char *signal, *splay;
};

struct conversion {
	const struct convert_options *options;
	struct convert_result *result;
	struct document *document;
	struct err *err;
	bool failed; /* `err` has the first fault; the work goes on, and is thrown away */

	struct keys top;
	const char **comments; /* for each line of the input; NULL if it is no comment */
	size_t line_count;

	struct hcl out;
	struct supervision exec;
	const char *left_delimiter, *right_delimiter, *wait; /* for templates without their own */
	struct map names, destinations;                      /* in the task, and on the host */
	size_t renamed;
	unsigned uses; /* of all its templates: see survey.h */
	bool has_login, has_relative_path;
};

/* keys.c */

/* Adds the settings in `body`. A block's label is its "type". */
void keys_read(struct conversion *conversion, struct keys *keys, const struct item *body);
void keys_free(struct keys *keys);
/* The last of that path, or NULL. */
const struct item *keys_find(const struct keys *keys, const char *path);
struct key *keys_take(struct keys *keys, const char *path);
bool keys_have(const struct keys *keys, const char *prefix);
/* Calls `write` for each block of that path or its plural: a template, an env_template or a sink.
 */
typedef void block_writer(struct conversion *conversion, struct keys *keys,
			  const struct item *block);
void keys_each_block(struct conversion *conversion, const char *path, block_writer *write);

/* values.c */

enum value_type {
	VALUE_TEXT, /* one line */
	VALUE_PATH,
	VALUE_MOUNT,
	VALUE_BOOL,
	VALUE_NEGATED,
	VALUE_DURATION,
	VALUE_INTERVAL, /* zero leaves it unset */
	VALUE_SIGNAL,
};

/* A setting that only changes its name. Of adjacent rules with one `to`, the first that is set
 * wins. */
struct value_rule {
	const char *from, *to;
	enum value_type type;
};

/* As leasefs spells it. Notes whether it is relative. */
const char *value_path(struct conversion *conversion, const char *text);
/* Fails the conversion with "NAME must be `wanted`". */
void value_refuse(struct conversion *conversion, const struct item *item, const char *wanted);
/* Takes `text`, and returns a copy that lasts as long as the document. */
const char *value_keep(struct conversion *conversion, char *text);
/* As leasefs spells it, for as long as the document lasts. NULL if it is unset, empty or refused,
 * or a placeholder such as "${TTL}" where only text could take one.
 */
const char *value_take(struct conversion *conversion, struct keys *keys, const char *path,
		       enum value_type type);
bool value_take_true(struct conversion *conversion, struct keys *keys, const char *path);
/* Whether it is anything but unset, false or a duration of zero. */
bool value_take_any(struct conversion *conversion, struct keys *keys, const char *path);
/* A new array, from a list or one string. */
json_t *value_take_words(struct conversion *conversion, struct keys *keys, const char *path);
/* Writes those of `rules` that are set, whose `from` follows `prefix`. They end with an empty one.
 */
void value_move(struct conversion *conversion, struct keys *keys, const char *prefix,
		const struct value_rule *rules);

/* left.c */

/* A comment in place, and a line in the report. */
void left_note(struct conversion *conversion, const struct item *item, const char *format, ...)
	PRINTF(3, 4);
/* One for each setting under `prefix` that was not taken. */
void left_note_rest(struct conversion *conversion, struct keys *keys, const char *prefix);
/* Whether there is a reason to give for all of a block. */
bool left_has_reason(const char *path);
/* Counts the block written since `start`. With a `problem`, that is noted and the block commented
 * out. */
void left_settle(struct conversion *conversion, const struct item *block, size_t start,
		 const char *problem);

/* comments.c */
void comments_find(struct conversion *conversion, const char *text, size_t len);
/* As hcl_open(), after the comment that stood above `block`. */
size_t comments_open_block(struct conversion *conversion, const struct item *block,
			   const char *type);

/* servers.c and login.c */
void servers_write_vault(struct conversion *conversion);
/* "consul" or "nomad", if the input has that block or a template asks that server. */
void servers_write_other(struct conversion *conversion, const char *name, bool is_asked);
void login_write(struct conversion *conversion);

/* files.c */

/* Writes a `destination` that no other block has. */
void files_write_name(struct conversion *conversion, const char *wanted);
/* That, and the copy at `path` with its mode and owner. Returns why there can be none, or NULL. */
const char *files_write_copy(struct conversion *conversion, struct keys *keys, bool is_sink);
/* The same for a `path` that a template gives to writeToFile. */
const char *files_write_written(struct conversion *conversion, const char *path);
block_writer files_write_sink;

/* template.c */
void template_read_defaults(struct conversion *conversion);
block_writer template_write, template_write_env;

/* command.c */

/* Fills in `exec`, and writes what it means for the task. */
void command_read_exec(struct conversion *conversion);
/* Writes what a change of this template sets off. */
void command_write_change(struct conversion *conversion, struct keys *keys, bool is_env);
/* The wait in `keys` as "MIN[:MAX]", or NULL. */
const char *command_take_wait(struct conversion *conversion, struct keys *keys);

/* start.c: the comment at the head of the output. */
void start_describe(struct conversion *conversion, const char *task);
