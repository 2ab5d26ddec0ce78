/*
 * Each file that a template gives to writeToFile becomes a block over the same text. So its name,
 * its readers and its places are settled here, before any secret is known.
 */
#include "mount/config/reader.h"

#include "fs/task/spec.h"

#include <string.h>

struct writer {
	const struct item *destination; /* of the template, for errors */
	json_t *block, *writes;
	json_t *given; /* what `write_to_file` blocks say, by their path */
};

enum { PATH, USER, GROUP, MODE };

static const char *part(const json_t *file, size_t index)
{
	return json_string_value(json_array_get(file, index));
}

static json_t *plan_writes(struct reader *reader, const json_t *block, const json_t *origin)
{
	const json_t *text = json_object_get(block, "template");
	AUTO_JSON json_t *env = NULL;
	struct template *template;
	json_t *writes;

	if (json_is_string(text) && !memmem(json_string_value(text), json_string_length(text),
					    "writeToFile", strlen("writeToFile")))
		return json_array();
	template = task_spec_parse_template(block, origin, reader->sandbox, reader->err);
	if (!template)
		return NULL;
	env = json_object();
	json_object_update(env, reader->inherited);
	json_object_update(env, reader->env);
	writes = template_plan_writes(template, env, reader->err);
	template_free(template);
	return writes;
}

static int read_given(struct reader *reader, const struct item *body, void *context)
{
	static const struct attribute attributes[] = {
		{ "path", convert_name, .key = "written" },
		{ "destination", name_of_destination, .key = "name" },
		{ 0 },
	};
	static const struct schema schema = { "in write_to_file",
					      { attributes, owner_attributes, place_attributes } };
	AUTO_JSON json_t *given = json_object();
	const struct writer *writer = context;
	const json_t *file;
	const char *path;
	size_t i;

	if (reader_body(reader, body, &schema, given) < 0 ||
	    reader_require(reader, body, "path", "write_to_file") < 0 ||
	    change_finish(reader, body, given) < 0)
		return -1;
	/* An empty list too takes the place of the usual copy. */
	if (item_find(body, "copy_to") && !json_object_get(given, "places"))
		json_object_set_new(given, "places", json_object());
	path = json_get_str(given, "written");
	if (json_object_get(writer->given, path))
		return reader_fail(reader, body->name_place,
				   "%.200s already has a write_to_file block", path);
	json_array_foreach(writer->writes, i, file)
		if (streq(part(file, PATH), path))
			return json_object_set(writer->given, path, given);
	return reader_fail(reader, item_find(body, "path")->place,
			   "the template never gives \"%.200s\" to writeToFile", path);
}

/* An empty name leaves the task's owner. Root's number is the same in every sandbox. */
static int add_owner(struct reader *reader, const struct writer *writer, json_t *block,
		     const char *key, const char *name)
{
	bool is_user = streq(key, "uid");
	struct item item = { .name = is_user ? "writeToFile's user" : "writeToFile's group",
			     .text = streq(name, "root") ? "0" : name,
			     .place = writer->destination->name_place,
			     .kind = ITEM_STRING };
	AUTO_JSON json_t *id = NULL;

	if (!*name || json_object_get(block, key))
		return 0;
	item.len = (unsigned)strlen(item.text);
	id = (is_user ? account_uid : account_group)(reader, &item);
	if (json_is_integer(id))
		json_object_set(block, key, id);
	return id ? 0 : -1;
}

static json_t *block_of(struct reader *reader, const struct writer *writer, const json_t *file)
{
	static const char *const not_shared[] = { "name", "env", "uid", "gid", "places" };
	const char *path = part(file, PATH);
	AUTO_FREE char *renamed = config_destination(path);
	AUTO_JSON json_t *block = json_copy(writer->block);

	if (json_get_bool(block, "confined") && !json_object_get(writer->given, path)) {
		reader_fail(reader, writer->destination->name_place,
			    "a template that may not read the host's files needs a write_to_file "
			    "block for each path that it gives to writeToFile");
		return NULL;
	}
	for (size_t i = 0; i < ARRAY_LEN(not_shared); i++)
		json_object_del(block, not_shared[i]);
	json_object_set_new(block, "written", json_string(path));
	json_object_set_new(block, "perms", json_integer(strtol(part(file, MODE), NULL, 8) & 0777));
	if (*renamed == '/')
		json_object_set_new(block, "places", json_pack("{s:[s]}", "copy_to", path));
	json_object_update(block, json_object_get(writer->given, path));
	if (!json_object_size(json_object_get(block, "places")))
		json_object_del(block, "places");
	if (!json_object_get(block, "name") &&
	    json_object_set_new(block, "name",
				name_of_written(reader, writer->destination->name_place, path)) < 0)
		return NULL;
	if (add_owner(reader, writer, block, "uid", part(file, USER)) < 0 ||
	    add_owner(reader, writer, block, "gid", part(file, GROUP)) < 0)
		return NULL;
	return json_incref(block);
}

json_t *written_files_read(struct reader *reader, const struct item *body, json_t *block,
			   const json_t *origin)
{
	AUTO_JSON json_t *blocks = json_pack("[O]", block), *given = json_object(), *writes = NULL;
	struct writer writer = { item_find(body, "destination"), block, .given = given };
	const json_t *file;
	size_t i;

	/* Its text may be what is absent. */
	if (reader->file_is_absent)
		return json_incref(blocks);
	writer.writes = writes = plan_writes(reader, block, origin);
	if (!writes || reader_each(reader, body, "write_to_file", false, read_given, &writer) < 0)
		return NULL;
	if (json_array_size(writes))
		json_object_set(block, "writes", writes);
	json_array_foreach(writes, i, file)
		if (json_array_append_new(blocks, block_of(reader, &writer, file)) < 0 ||
		    reader_grow(reader, body,
				json_string_length(json_object_get(block, "template"))) < 0)
			return NULL;
	return json_incref(blocks);
}
