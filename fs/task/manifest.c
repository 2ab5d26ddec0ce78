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
static void write_block(const struct task *task, const struct block *block, const char **separator,
			struct buf *out)
{
	const struct output *output = block->output;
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

static void write_places(const struct task_spec *spec, struct buf *out)
{
	AUTO_JSON json_t *places = json_object();

	for (size_t i = 0; i < spec->block_count; i++)
		json_object_set_nocheck(places, spec->blocks[i].name, spec->blocks[i].places);
	if (!json_object_size(places))
		return;
	buf_add_str(out, ",\"places\":");
	json_write(out, places);
}

/* An entry at a time: as one JSON value, a large task's would take megabytes. */
void task_write_manifest(const struct task *task, struct buf *out)
{
	const struct task_spec *spec = task->spec;
	const char *separator = "";

	buf_printf(out, "{\"format\":%d,\"task\":", MANIFEST_FORMAT);
	text_add_json_string(out, spec->name, strlen(spec->name));
	buf_printf(out,
		   ",\"generation\":%" PRIu64 ",\"kill_signal\":%d,\"kill_timeout_ms\":%" PRId64
		   ",\"files\":[",
		   task_generation(task), spec->kill_signal, spec->kill_timeout_ms);
	for (size_t i = 0; i < spec->block_count; i++)
		if (task->blocks[i].output)
			write_block(task, &task->blocks[i], &separator, out);
	buf_add_char(out, ']');
	write_places(spec, out);
	buf_add_str(out, spec->sandboxed ? ",\"sandboxed\":true" : "");
	buf_add_str(out, "}\n");
}

/* In name order; the last block to set a name wins. */
void task_write_environ(const struct task *task, struct buf *out)
{
	AUTO_FREE void **variables = NULL;
	struct map by_name = { 0 };

	for (size_t i = 0; i < task->spec->block_count; i++) {
		const struct output *output = task->blocks[i].output;

		for (const char *at = NULL;
		     output && (at = output_next_variable(&output->variables, at));)
			map_put(&by_name, at, strcspn(at, "="), (void *)at);
	}
	variables = map_values(&by_name);
	for (size_t i = 0; variables[i]; i++)
		buf_add(out, variables[i], strlen(variables[i]) + 1);
	map_clear(&by_name, NULL);
}
