#include "mount/register/spec.h"

#include "mount/register/spec_check.h"

#include <ctype.h>
#include <limits.h>
#include <string.h>

#define LONGEST_LABEL 48

static void put_id_map(struct channel *channel, const char *map)
{
	channel_put(channel, map != NULL);
	if (map)
		channel_put_text(channel, map);
}

void sandbox_spec_send(struct render_process *process, const struct protocol_message *request,
		       const struct sandbox_caller *caller)
{
	channel_put(&process->channel, RENDER_PARSE);
	channel_put_bytes(&process->channel, request->fields.data, request->fields.len);
	put_id_map(&process->channel, caller->uid_map);
	put_id_map(&process->channel, caller->gid_map);
}

static void get_needs(struct channel *channel, struct buf *needs)
{
	protocol_begin(needs, MESSAGE_NEED_FILES);
	for (int64_t left = channel_get(channel, 1, PROTOCOL_FILES); left; left--) {
		bool is_credential = channel_get(channel, false, true);
		AUTO_FREE char *name = channel_get_text(channel, PATH_MAX);

		protocol_add_str(needs, is_credential ? TAG_CREDENTIAL_NAME : TAG_FILE_NAME, name);
	}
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
	json_object_set_new(task, "sandboxed", json_true());
}

struct task_spec *sandbox_spec_receive(struct render_process *process,
				       const struct sandbox_caller *caller, struct buf *needs,
				       struct err *err)
{
	struct channel *channel = &process->channel;
	enum render_message type = render_process_next(process);
	AUTO_FREE char *refusal = NULL;
	AUTO_JSON json_t *task = NULL;

	if (type == RENDER_NEEDS)
		get_needs(channel, needs);
	else if (type == RENDER_REFUSED)
		refusal = channel_get_text(channel, sizeof(err->text));
	else if (channel_expect(channel, type == RENDER_SPEC))
		task = channel_get_json(channel, LIMIT_SANDBOX_HELD_BYTES, sandbox_spec_may_parse);
	if (channel->failed) {
		buf_free(needs);
		*err = channel->err;
	} else if (!task) {
		err_set(err, "%s", refusal ? refusal : "the spec names files that were not sent");
	} else if (sandbox_spec_check(task, caller->uid_map, caller->gid_map, err) == 0) {
		stamp(task, caller);
		return task_spec_decode(task, err);
	}
	return NULL;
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
