#include "mount/register/spec.h"

#include "mount/config/config.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#define LONGEST_SPEC_NAME 256
#define LONGEST_LABEL 48

static bool read_sent_file(void *request, const char *name, struct buf *out)
{
	struct protocol_bytes data = protocol_find_file(request, name);

	buf_add(out, data.data, data.len);
	return data.data != NULL;
}

/* Points into `text`. */
static char **split_variables(char *text, size_t len)
{
	char **variables = NULL;
	size_t count = 0;

	for (size_t at = 0; at < len; at += strlen(text + at) + 1)
		if (strchr(text + at, '='))
			*PUSH(variables, count) = text + at;
	*PUSH(variables, count) = NULL;
	return variables;
}

static void ask_for(const json_t *files, struct buf *needs, struct err *err)
{
	json_t *file;
	size_t index;

	if (json_array_size(files) > PROTOCOL_FILES) {
		err_set(err, "the spec names more than the limit of %d files", PROTOCOL_FILES);
		return;
	}
	protocol_begin(needs, MESSAGE_NEED_FILES);
	json_array_foreach(files, index, file)
		protocol_add_str(needs,
				 json_get_str(file, "login") ? TAG_CREDENTIAL_NAME : TAG_FILE_NAME,
				 json_get_str(file, "name"));
}

static void stamp(json_t *task, const struct sandbox_caller *caller)
{
	AUTO_FREE char *label = xasprintf("%.*s", LONGEST_LABEL, json_get_str(task, "name"));
	AUTO_FREE char *name = NULL;

	for (char *at = label; *at; at++)
		if (!isalnum((unsigned char)*at) && *at != '-')
			*at = '_';
	name = xasprintf("%s@%s", label, caller->name);
	json_object_set_new(task, "uid", json_integer(caller->uid));
	json_object_set_new(task, "gid", json_integer(caller->gid));
	json_object_set_new(task, "name", json_string(name));
}

struct task_spec *sandbox_spec_read(const struct protocol_message *request,
				    const struct sandbox_caller *caller, struct buf *needs,
				    struct err *err)
{
	struct protocol_bytes name = protocol_find(request, TAG_SPEC_NAME);
	struct protocol_bytes text = protocol_find(request, TAG_SPEC);
	struct protocol_bytes environment = protocol_find(request, TAG_ENVIRONMENT);
	AUTO_FREE char *spec_name =
		xmemdup(name.data, name.len < LONGEST_SPEC_NAME ? name.len : LONGEST_SPEC_NAME);
	AUTO_FREE char *spec_text = xmemdup(text.data, text.len);
	AUTO_FREE char *variable_text = xmemdup(environment.data, environment.len);
	AUTO_FREE char **variables = split_variables(variable_text, environment.len);
	struct config_sandbox sandbox = {
		.name = *spec_name ? spec_name : "spec",
		.text = spec_text,
		.len = text.len,
		.environment = variables,
		.uid_map = caller->uid_map,
		.gid_map = caller->gid_map,
		.read = read_sent_file,
		.context = (void *)request,
	};
	AUTO_JSON json_t *files = NULL;
	AUTO_JSON json_t *task = config_load_sandboxed(&sandbox, &files, err);

	if (!task && err->code == ENOENT)
		ask_for(files, needs, err);
	if (!task)
		return NULL;
	stamp(task, caller);
	return task_spec_decode(task, err);
}

static const char *placed_block(const struct task_spec *spec, struct protocol_bytes name)
{
	for (size_t i = 0; i < spec->block_count; i++) {
		const struct block_spec *block = &spec->blocks[i];

		if (name.data && block->places && strlen(block->name) == name.len &&
		    !memcmp(block->name, name.data, name.len))
			return block->name;
	}
	return NULL;
}

int sandbox_spec_links(const struct protocol_message *request, const struct task_spec *spec,
		       struct sandbox_link links[PROTOCOL_LINKS], struct err *err)
{
	struct protocol_bytes fields = request->fields, value, name = { 0 };
	int count = 0;

	for (unsigned tag; protocol_next(&fields, &tag, &value);) {
		if (tag == TAG_LINK_NAME)
			name = value;
		if (tag != TAG_LINK_OVER)
			continue;
		if (count == PROTOCOL_LINKS)
			return err_set(err, "more than the limit of %d links in a request",
				       PROTOCOL_LINKS);
		links[count] =
			(struct sandbox_link){ placed_block(spec, name), protocol_number(value) };
		if (!links[count++].name)
			return err_set(
				err,
				"a link can lead only to a block that has link or placeholder");
	}
	return count;
}
