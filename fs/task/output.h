/* What one block rendered to: files and variables. Immutable once sealed. */
#pragma once

#include "backend/base/blob.h"
#include "backend/base/clock.h"

struct output_file {
	char *path; /* within the task */
	struct buf data;
	struct blob *blob;     /* whose bytes `data` are, if they are large; once it is sealed */
	struct digest version; /* covers the block's variables too */
	msec_t mtime;          /* wall clock */
};

struct output {
	unsigned refs; /* counted on one thread at a time */
	struct output_file *files;
	size_t file_count;
	struct buf variables; /* NAME=value, each ended by NUL */
	struct buf left_out;  /* follows those words in a warning about variables; not stored */
	size_t size;          /* see output_size() */
	msec_t rendered_at;   /* what `timestamp` gave */
};

struct output *output_new(msec_t wall);
struct output *output_ref(struct output *output);
/* NULL is fine. */
void output_unref(struct output *output);

/* Takes `path`. The buffer is valid until the next file is added. */
struct buf *output_add_file(struct output *output, char *path);
/*
 * Sorts the files, gives them versions, and shares the large ones within `scope` (see blob.h).
 * Those whose bytes `previous` has keep its mtime.
 */
void output_seal(struct output *output, const struct output *previous, const struct digest *salt,
		 const struct digest *scope);

/* A sealed copy to follow `previous`, whose files that differ from those are of now. */
struct output *output_restamp(const struct output *output, const struct output *previous,
			      const struct digest *salt);

/* The bytes of its files, their names and its variables, once it is sealed; 0 for NULL. */
size_t output_size(const struct output *output);
/* Either may be NULL. */
bool output_equal(const struct output *a, const struct output *b);
const struct output_file *output_find(const struct output *output, const char *path);

json_t *output_to_json(const struct output *output);
/* NULL if `json` is not what output_to_json() makes, or names a blob that is lost. */
struct output *output_from_json(const json_t *json, const struct digest *salt);

/* Why a variable cannot hold `bytes`, as the end of a sentence about them; or NULL. */
const char *output_variable_problem(const char *name, const struct buf *bytes);
/* Appends it, unless it returns such a problem. */
const char *output_add_variable(struct buf *variables, const char *name, const struct buf *bytes);
/* The NAME=value after `previous`, or the first for NULL; NULL after the last. */
const char *output_next_variable(const struct buf *variables, const char *previous);
/* What its variables take of the room that execve() has; 0 for NULL. */
size_t output_environment_size(const struct output *output);
