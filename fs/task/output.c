#include "fs/task/output.h"

#include "backend/base/limits.h"

#include <string.h>

struct output *output_new(msec_t wall)
{
	struct output *output = NEW(struct output);

	output->refs = 1;
	output->rendered_at = wall;
	return output;
}

struct output *output_ref(struct output *output)
{
	if (output)
		output->refs++;
	return output;
}

void output_unref(struct output *output)
{
	if (!output || --output->refs)
		return;
	for (size_t i = 0; i < output->file_count; i++) {
		free(output->files[i].path);
		if (output->files[i].blob)
			blob_unref(output->files[i].blob);
		else
			buf_free(&output->files[i].data);
	}
	free(output->files);
	buf_free(&output->variables);
	buf_free(&output->left_out);
	free(output);
}

struct buf *output_add_file(struct output *output, char *path)
{
	struct output_file *file = PUSH(output->files, output->file_count);

	file->path = path;
	file->mtime = output->rendered_at;
	return &file->data;
}

static int compare_paths(const void *left, const void *right)
{
	const struct output_file *a = left, *b = right;

	return strcmp(a->path, b->path);
}

const struct output_file *output_find(const struct output *output, const char *path)
{
	struct output_file wanted = { .path = (char *)path };

	if (!output || !output->file_count)
		return NULL;
	return bsearch(&wanted, output->files, output->file_count, sizeof(wanted), compare_paths);
}

/* Takes the reference. */
static void set_blob(struct output_file *file, struct blob *blob)
{
	buf_free(&file->data);
	file->blob = blob;
	file->data = blob->bytes;
}

void output_seal(struct output *output, const struct output *previous, const struct digest *salt,
		 const struct digest *scope)
{
	bool same_variables = previous && buf_equal(&previous->variables, &output->variables);
	struct digest key = digest_bytes(salt, buf_str(&output->variables), output->variables.len);

	if (output->file_count)
		qsort(output->files, output->file_count, sizeof(*output->files), compare_paths);
	output->size = output->variables.len;
	for (size_t i = 0; i < output->file_count; i++) {
		struct output_file *file = &output->files[i];
		const struct output_file *before = output_find(previous, file->path);
		bool is_same = before && buf_equal(&before->data, &file->data);

		output->size += sizeof(*file) + strlen(file->path) + file->data.len;
		if (!file->blob && file->data.len >= BLOB_SMALLEST)
			set_blob(file,
				 is_same ? blob_ref(before->blob) : blob_share(scope, &file->data));
		if (is_same)
			file->mtime = before->mtime;
		if (is_same && same_variables)
			file->version = before->version;
		else if (!file->version.hex[0])
			file->version = digest_bytes(&key, buf_str(&file->data), file->data.len);
	}
}

struct output *output_restamp(const struct output *output, const struct output *previous,
			      const struct digest *salt)
{
	struct output *copy = output_new(clock_wall());

	for (size_t i = 0; i < output->file_count; i++) {
		const struct output_file *file = &output->files[i];
		struct buf *data = output_add_file(copy, xstrdup(file->path));

		if (file->blob)
			set_blob(&copy->files[i], blob_ref(file->blob));
		else
			buf_add(data, file->data.data, file->data.len);
	}
	buf_add(&copy->variables, output->variables.data, output->variables.len);
	copy->rendered_at = output->rendered_at;
	output_seal(copy, previous, salt, salt);
	return copy;
}

size_t output_size(const struct output *output)
{
	return output ? output->size : 0;
}

bool output_equal(const struct output *a, const struct output *b)
{
	if (!a || !b || a == b)
		return a == b;
	if (a->file_count != b->file_count || !buf_equal(&a->variables, &b->variables))
		return false;
	for (size_t i = 0; i < a->file_count; i++)
		if (!streq(a->files[i].path, b->files[i].path) ||
		    !buf_equal(&a->files[i].data, &b->files[i].data))
			return false;
	return true;
}

/* A blob's version is stored, to spare each task that shares it the hashing. */
static json_t *file_to_json(const struct output_file *file)
{
	json_t *json = file->blob ? json_pack("{s:s, s:s}", BLOB_MEMBER, file->blob->name.hex,
					      "version", file->version.hex)
				  : json_pack("{s:o}", "data",
					      json_bytes(buf_str(&file->data), file->data.len));

	json_object_set_new(json, "path", json_text(file->path));
	json_object_set_new(json, "mtime", json_integer(file->mtime));
	return json;
}

static bool file_from_json(struct output_file *file, const json_t *json)
{
	struct blob *blob = blob_find(json_get_str(json, BLOB_MEMBER));

	file->mtime = json_get_int(json, "mtime", 0);
	if (!blob)
		return json_to_bytes(json_object_get(json, "data"), &file->data);
	set_blob(file, blob);
	file->version = digest_parse(json_get_str(json, "version"));
	return true;
}

json_t *output_to_json(const struct output *output)
{
	json_t *files = json_array();

	for (size_t i = 0; i < output->file_count; i++)
		json_array_append_new(files, file_to_json(&output->files[i]));
	return json_pack("{s:o, s:o, s:I}", "files", files, "variables",
			 json_bytes(buf_str(&output->variables), output->variables.len),
			 "rendered_at", (json_int_t)output->rendered_at);
}

struct output *output_from_json(const json_t *json, const struct digest *salt)
{
	struct output *output = output_new(json_get_int(json, "rendered_at", 0));
	bool valid = json_to_bytes(json_object_get(json, "variables"), &output->variables);
	const json_t *file;
	size_t index;

	json_array_foreach(json_object_get(json, "files"), index, file) {
		const char *path = json_get_str(file, "path");

		output_add_file(output, xstrdup(path));
		valid = valid && path && file_from_json(&output->files[index], file);
	}
	if (!valid) {
		output_unref(output);
		return NULL;
	}
	/* What an earlier release stored for each task has one scope: nobody can time a restore. */
	output_seal(output, NULL, salt, &(struct digest){ "restored" });
	return output;
}

const char *output_variable_problem(const char *name, const struct buf *bytes)
{
	if (memchr(buf_str(bytes), '\0', bytes->len))
		return "holds a NUL byte, which no environment can";
	if (strlen(name) + bytes->len + 2 > LIMIT_VARIABLE_BYTES)
		return "is larger than the limit of 128 KiB for a variable";
	return NULL;
}

const char *output_add_variable(struct buf *variables, const char *name, const struct buf *bytes)
{
	const char *problem = output_variable_problem(name, bytes);

	if (problem)
		return problem;
	buf_printf(variables, "%s=", name);
	buf_add(variables, buf_str(bytes), bytes->len + 1);
	return NULL;
}

const char *output_next_variable(const struct buf *variables, const char *previous)
{
	const char *next = previous ? previous + strlen(previous) + 1 : buf_str(variables);

	return next < buf_str(variables) + variables->len ? next : NULL;
}

size_t output_environment_size(const struct output *output)
{
	size_t size = output ? output->variables.len : 0;

	for (const char *at = NULL; output && (at = output_next_variable(&output->variables, at));)
		size += sizeof(at);
	return size;
}
