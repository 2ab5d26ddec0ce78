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

void output_seal(struct output *output, const struct output *previous, const struct digest *salt)
{
	struct digest key = digest_bytes(salt, buf_str(&output->variables), output->variables.len);

	if (output->file_count)
		qsort(output->files, output->file_count, sizeof(*output->files), compare_paths);
	output->size = output->variables.len;
	for (size_t i = 0; i < output->file_count; i++) {
		struct output_file *file = &output->files[i];
		const struct output_file *before = output_find(previous, file->path);

		output->size += sizeof(*file) + strlen(file->path) + file->data.len;
		file->version = digest_bytes(&key, buf_str(&file->data), file->data.len);
		if (before && buf_equal(&before->data, &file->data))
			file->mtime = before->mtime;
	}
}

struct output *output_restamp(const struct output *output, const struct output *previous,
			      const struct digest *salt)
{
	struct output *copy = output_new(clock_wall());

	for (size_t i = 0; i < output->file_count; i++)
		buf_add(output_add_file(copy, xstrdup(output->files[i].path)),
			output->files[i].data.data, output->files[i].data.len);
	buf_add(&copy->variables, output->variables.data, output->variables.len);
	copy->rendered_at = output->rendered_at;
	output_seal(copy, previous, salt);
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

json_t *output_to_json(const struct output *output)
{
	json_t *files = json_array();

	for (size_t i = 0; i < output->file_count; i++) {
		const struct output_file *file = &output->files[i];

		json_array_append_new(
			files, json_pack("{s:o, s:o, s:I}", "path", json_text(file->path), "data",
					 json_bytes(buf_str(&file->data), file->data.len), "mtime",
					 (json_int_t)file->mtime));
	}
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

		valid = valid && path &&
			json_to_bytes(json_object_get(file, "data"),
				      output_add_file(output, xstrdup(path)));
		if (valid)
			output->files[index].mtime = json_get_int(file, "mtime", 0);
	}
	if (!valid) {
		output_unref(output);
		return NULL;
	}
	output_seal(output, NULL, salt);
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
