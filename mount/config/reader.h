/*
 * Turns a syntax tree into checked JSON, by tables of attributes. Internal to mount/config. A
 * function that returns -1 or NULL has set `reader->err`, with the place and never a value.
 */
#pragma once

#include "backend/base/address.h"
#include "backend/base/json.h"
#include "backend/base/map.h"
#include "mount/config/config.h"
#include "mount/config/syntax.h"

struct reader {
	struct err *err;
	const struct document *document; /* the one being read */
	const char *directory;           /* its own, absolute; NULL in a sandbox */
	json_t *inherited;               /* the environment that ${…} sees, or NULL */
	json_t *inherited_spec;          /* the same as a spec holds it, shared by all tasks */
	json_t *env;                     /* the task's `env` block, which comes first; or NULL */
	size_t limit;                    /* on the size of one file */
	size_t added;                    /* the bytes that files and ${…} have brought in */
	struct map users, groups;        /* look-ups made so far */

	/* For an untrusted spec; otherwise NULL. */
	const struct config_sandbox *sandbox;
	json_t *files;       /* those asked for, by their login and name */
	bool file_is_absent; /* `err` names one, but reading went on to find the rest */
};

#define AUTO_READER CLEANUP(reader_free)
void reader_free(struct reader *reader);

int reader_fail(const struct reader *reader, struct place place, const char *format, ...)
	PRINTF(3, 4);
/* "NAME must be `wanted`", at the value. Returns NULL. */
json_t *reader_expected(const struct reader *reader, const struct item *item, const char *wanted);
/* Counts `len` bytes that `item` brings in, so that a small file cannot grow without bound. */
int reader_grow(struct reader *reader, const struct item *item, size_t len);

/* Appends a file that the sandbox supplies. `login` is a provider's name, or NULL. */
int reader_sandbox_file(struct reader *reader, const struct item *item, const char *name,
			const char *login, struct buf *out);

/* Tables. */

typedef json_t *converter(struct reader *reader, const struct item *item);

struct attribute {
	const char *name;
	converter *convert;    /* NULL if the caller reads it */
	const char *key;       /* in the result, if not `name`; "" checks the value and drops it */
	bool repeats;          /* it may be given more than once */
	const char *host_only; /* what a sandbox would be naming with it, and so may not */
	const char *refusal;   /* it is never accepted: what to do instead */
};

/* The `host_only` of a user or a group. */
#define AN_OWNER "an owner"

/* Each table ends with a row without a name. Together they have fewer than this. */
#define MOST_ATTRIBUTES 64

struct schema {
	const char *where; /* "in template" */
	const struct attribute *tables[5];
};

/* Refuses what is unknown or repeated in `body`, and converts the rest into `out`. */
int reader_body(struct reader *reader, const struct item *body, const struct schema *schema,
		json_t *out);
/* The same for a block without a label that occurs once, into a new object. */
json_t *reader_block(struct reader *reader, const struct item *item, const struct schema *schema);
/* The body of such a block: JSON may put it in a list. */
const struct item *reader_only_body(struct reader *reader, const struct item *item);

/* Reads each body of the blocks of one type. A labelled body's `name` is its label. */
typedef int block_reader(struct reader *reader, const struct item *body, void *context);
int reader_each(struct reader *reader, const struct item *parent, const char *type, bool labelled,
		block_reader *read, void *context);

/* Fails unless `name`, and so `item_find()`, is in `body`. */
int reader_require(struct reader *reader, const struct item *body, const char *name,
		   const char *owner);
/* Fails if `body` has more than one of `names`, which end with NULL. */
int reader_exclusive(struct reader *reader, const struct item *body, const char *const *names);

/* convert.c: strings are expanded, and may stand for numbers and booleans. */
converter convert_string, convert_strings, convert_name, convert_bool, convert_duration,
	convert_interval, convert_refresh_interval, convert_signal, convert_path, convert_fields,
	convert_server_path;
/* A duration within LIMIT_DELAY_HOURS. A timeout is longer than zero. */
converter convert_delay, convert_timeout;
/* An array of `convert` on each element of a list, or on the one value that is no list. */
json_t *convert_each(struct reader *reader, const struct item *item, converter *convert);
/* What may go into a URL, a header or a log line. */
json_t *convert_line(struct reader *reader, const struct item *item, size_t limit);
/* A number from 1 to `most`. */
json_t *convert_count(struct reader *reader, const struct item *item, long most);
/* Text that `parse`, from address.h, turns into `*address`. */
json_t *convert_address(struct reader *reader, const struct item *item,
			int (*parse)(struct address *, const char *, struct err *),
			struct address *address);
/* A boolean that is left out of the result when false. */
converter convert_flag;
/* The index in `choices`, which end with NULL, or -1. Case does not matter. */
int convert_choice(struct reader *reader, const struct item *item, const char *const *choices);
/* The bytes as a string, unless they are no UTF-8 or hold a NUL. */
json_t *convert_from_text(struct reader *reader, const struct item *item, const struct buf *text);
/* `path` as seen from the file being read. A sandbox's paths stay as they are. */
json_t *convert_resolve(struct reader *reader, const struct item *item, const char *path);
/* `text` without its final slashes, or NULL unless it has one of these forms. Sets no error. */
json_t *convert_server_address(const char *text);
#define ADDRESS_FORMS "http://HOST[:PORT], https://HOST[:PORT] or unix:///PATH"
/* The row that reads one of a provider's settings. */
struct attribute convert_setting(const struct setting *setting);

/* expand.c: append the scalar `item` with ${NAME}, $${ and %%{ replaced. */

/* From byte `start` on. A name that is not set is an error. */
int expand_strict(struct reader *reader, const struct item *item, size_t start, struct buf *out);
/* A name that is not set stays, for a shell to expand. */
int expand_known(struct reader *reader, const struct item *item, struct buf *out);
/* Nomad leaves ${NAME} in a template alone, so outside its actions only `env` replaces one. */
int expand_template(struct reader *reader, const struct item *item, const char *left,
		    const char *right, struct buf *out);

/* account.c: by name or number. A user is {"uid", "gid", "user"}; the others give a number. */
converter account_user, account_uid, account_group;

/* environment.c */

/* NULL if `name` is not set. */
const char *environment_get(char *const *environment, const char *name);
/* An object of all but the credentials. */
json_t *environment_inherit(char *const *environment);

/* login.c: the login in a provider's block. `*auth` stays NULL if it has none. */
int login_read(struct reader *reader, const struct item *body, enum provider_kind provider,
	       json_t **auth);
/* What to write in that block for a token in a file. The caller frees it. */
char *login_token_example(const struct provider_type *type);

/* server.c: config.h's entry in "sources", or null if unconfigured. `block` may be NULL. */
json_t *server_read(struct reader *reader, const struct item *block, enum provider_kind provider,
		    char *const *environment);
/* The login in a task's own block for a provider, or null. */
converter server_task_login;
/* Makes `rows` a table of the providers' blocks. */
void server_attributes(struct attribute rows[PROVIDER_KINDS + 1], converter *convert);

/* server_variables.c: what the environment says of a provider. */
bool server_variables_have_address(const struct provider_type *type, char *const *environment);
/* Adds the settings that `server` lacks. */
int server_variables_fill(json_t *server, const struct provider_type *type,
			  char *const *environment, struct err *err);
/* The login where no block has one. */
json_t *server_variables_auth(const struct provider_type *type, char *const *environment,
			      struct err *err);

/* *_block.c: a block of the spec, and where a template came from. */
json_t *block_read_secret(struct reader *reader, const struct item *body);
json_t *block_read_token(struct reader *reader, const struct item *body);
json_t *block_read_template(struct reader *reader, const struct item *body, json_t **origin);

/* written_files.c: `block`, and then a block for each file that it gives to writeToFile. */
json_t *written_files_read(struct reader *reader, const struct item *body, json_t *block,
			   const json_t *origin);

/* places.c: `link` and the like, which every block has. */
extern const struct attribute place_attributes[];
/* Gathers them under "places". */
int places_finish(struct reader *reader, const struct item *body, json_t *block);
/* Adds the block's paths to the object `claimed`, and fails on one that is there. */
int places_claim(struct reader *reader, const struct item *body, const json_t *block,
		 json_t *claimed);

/* change.c: the other attributes that every block has. */
extern const struct attribute change_attributes[], owner_attributes[];
/* Checks them against each other, and brings them into the spec's form. */
int change_finish(struct reader *reader, const struct item *body, json_t *block);

/* command.c: a change_script block, a validate block, and a program with its arguments. */
converter convert_script, convert_validate, convert_argv;

/* restart.c: a task's `ready`, `listen` and the like. */
extern const struct attribute restart_attributes[];
/* Checks them against each other. */
int restart_check(struct reader *reader, const struct item *body, const json_t *task);

/* names.c */
int name_check_task(struct reader *reader, const struct item *body);
/* A secret's label or a template's `destination`, as a clean path within the task. */
converter name_of_secret, name_of_destination;
/* The same for a `path` that is not expanded. An absolute one loses its first slashes. */
json_t *name_of_written(struct reader *reader, struct place place, const char *path);

/* task.c: what task_spec_decode() takes. */
json_t *task_read(struct reader *reader, const struct item *body, const char *name,
		  const char *provider);

/* config.c: whether `name` is a top-level attribute. */
bool config_is_setting(const char *name);
