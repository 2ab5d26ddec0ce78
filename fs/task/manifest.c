/* The files that describe a generation: .manifest.json and .environ. */
#include "backend/base/text.h"
#include "fs/task/internal.h"

#include <inttypes.h>
#include <string.h>

#define MANIFEST_FORMAT 1

static json_t *file_entry(const struct block_spec *block, const struct output_file *file)
{
	const struct change_action *change = &block->change;

	return json_pack(
		"{s:o, s:o, s:s, s:b, s:b, s:s, s:i, s:O?, s:I, s:I, s:I}", "path",
		json_text(file->path), "block", json_text(block->name), "version",
		file->version.hex, "lazy", block->lazy, "env", block->sets_env, "change_mode",
		change_mode_name(change->mode), "change_signal", change->signal, "change_script",
		change->script, "splay_ms", (json_int_t)change->splay_ms, "wait_min_ms",
		(json_int_t)change->wait_min_ms, "wait_max_ms", (json_int_t)change->wait_max_ms);
}

static void write_entry(const struct block_spec *block, const struct output_file *file,
			const char **separator, struct buf *out)
{
	AUTO_JSON json_t *entry = file_entry(block, file);

	buf_add_str(out, *separator);
	json_write(out, entry);
	*separator = ",";
}

/* Variables have no entry but their block's files', so a block without files gets one. */
static void write_block(const struct task *task, const struct block *block,
			const struct output *output, const char **separator, struct buf *out)
{
	const struct buf *variables = &output->variables;

	for (size_t i = 0; i < output->file_count; i++)
		write_entry(block->spec, &output->files[i], separator, out);
	if (!output->file_count && variables->len)
		write_entry(
			block->spec,
			&(struct output_file){ .path = (char *)block->spec->name,
					       .version = digest_bytes(&task->salt, variables->data,
								       variables->len) },
			separator, out);
}

void manifest_add_settings(const struct task_spec *spec, json_t *object)
{
	static const char *const keys[] = { "ready",         "listen",     "overlap",
					    "restart_group", "restart_by", "shutdown_delay_ms" };

	for (size_t i = 0; i < ARRAY_LEN(keys); i++)
		json_object_set(object, keys[i], json_object_get(spec->json, keys[i]));
}

static const struct output *output_of(const struct block *block, bool of_candidate)
{
	return of_candidate ? candidate_output(block) : block->output;
}

static void set_unless_empty(json_t *object, const char *key, json_t *value)
{
	if (json_object_size(value) || json_array_size(value))
		json_object_set(object, key, value);
}

/* The members that most manifests lack. */
static json_t *optional_members(const struct task *task, bool of_candidate)
{
	AUTO_JSON json_t *places = json_object(), *validate = json_object(), *empty = json_array();
	json_t *members =
		json_pack("{s:o*}", "sandboxed", task->spec->sandboxed ? json_true() : NULL);

	EACH_BLOCK(task, block) {
		const struct block_spec *spec = block->spec;
		const struct output *output = output_of(block, of_candidate);

		json_object_set_nocheck(places, spec->name, spec->places);
		if (of_candidate && candidate_checks(block))
			json_object_set_nocheck(validate, spec->name, spec->validate);
		if (output && !output_size(output))
			json_array_append_new(
				empty, file_entry(spec, &(struct output_file){
								.path = (char *)spec->name }));
	}
	set_unless_empty(members, "places", places);
	set_unless_empty(members, "validate", validate);
	set_unless_empty(members, "empty", empty);
	manifest_add_settings(task->spec, members);
	return members;
}

/* An entry at a time: as one JSON value, a large task's would take megabytes. */
static void write_manifest(const struct task *task, bool of_candidate, struct buf *out)
{
	AUTO_JSON json_t *members = optional_members(task, of_candidate);
	const struct task_spec *spec = task->spec;
	const char *separator = "", *key;
	json_t *value;

	buf_printf(out, "{\"format\":%d,\"task\":", MANIFEST_FORMAT);
	text_add_json_string(out, spec->name, strlen(spec->name));
	buf_printf(out,
		   ",\"generation\":%" PRIu64 ",\"kill_signal\":%d,\"kill_timeout_ms\":%" PRId64
		   ",\"files\":[",
		   task_generation(task) + of_candidate, spec->kill_signal, spec->kill_timeout_ms);
	EACH_BLOCK(task, block)
		if (output_of(block, of_candidate))
			write_block(task, block, output_of(block, of_candidate), &separator, out);
	buf_add_char(out, ']');
	json_object_foreach(members, key, value) {
		buf_printf(out, ",\"%s\":", key);
		json_write(out, value);
	}
	buf_add_str(out, "}\n");
}

/* In name order; the last block to set a name wins. */
static void write_environ(const struct task *task, bool of_candidate, struct buf *out)
{
	AUTO_FREE void **variables = NULL;
	struct map by_name = { 0 };

	for (size_t i = 0; i < task->spec->block_count; i++) {
		const struct output *output = output_of(&task->blocks[i], of_candidate);

		for (const char *at = NULL;
		     output && (at = output_next_variable(&output->variables, at));)
			map_put(&by_name, at, strcspn(at, "="), (void *)at);
	}
	variables = map_values(&by_name);
	for (size_t i = 0; variables[i]; i++)
		buf_add(out, variables[i], strlen(variables[i]) + 1);
	map_clear(&by_name, NULL);
}

void task_write_manifest(const struct task *task, struct buf *out)
{
	write_manifest(task, false, out);
}

void task_write_environ(const struct task *task, struct buf *out)
{
	write_environ(task, false, out);
}

void task_write_candidate(const struct task *task, struct buf *manifest, struct buf *variables)
{
	write_manifest(task, true, manifest);
	write_environ(task, true, variables);
}
