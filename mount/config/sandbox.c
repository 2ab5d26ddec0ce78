/* An untrusted spec. The tables refuse what is the host's, and its files come from its sender. */
#include "mount/config/reader.h"

#include "backend/base/limits.h"

#include <errno.h>

static int take_only_task(struct reader *reader, const struct item *body, void *context)
{
	const struct item **task = context;

	if (*task)
		return reader_fail(reader, body->name_place, "a sandbox can have only one task");
	*task = body;
	return name_check_task(reader, body);
}

/* The one `task` block, or else the whole text. */
static const struct item *find_task(struct reader *reader, const struct item *root)
{
	bool has_block = item_find(root, "task");
	const struct item *task = NULL;

	for (const struct item *member = root->first; member; member = member->next) {
		if (config_is_setting(member->name) ||
		    (has_block && !streq(member->name, "task") && !streq(member->name, "//"))) {
			reader_fail(
				reader, member->name_place,
				"%.64s: a sandbox cannot name a top-level setting, only its task",
				member->name);
			return NULL;
		}
	}
	if (!has_block)
		return root;
	if (reader_each(reader, root, "task", true, take_only_task, &task) < 0)
		return NULL;
	if (!task)
		reader_fail(reader, root->place, "the spec has no task");
	return task;
}

static json_t *read_spec(struct reader *reader, const struct config_sandbox *sandbox)
{
	AUTO_DOCUMENT struct document *document = NULL;
	const struct item *task;

	if (sandbox->len > reader->limit) {
		err_code(reader->err, EFBIG, "%s: larger than the limit of %zu MiB", sandbox->name,
			 (size_t)(reader->limit / MIB));
		return NULL;
	}
	document = document_parse(sandbox->name, sandbox->text, sandbox->len, reader->err);
	reader->document = document;
	task = document ? find_task(reader, document->root) : NULL;
	if (!task)
		return NULL;
	return task_read(reader, task, *task->name ? task->name : "task",
			 provider_name(provider_default(NULL)));
}

json_t *config_load_sandboxed(const struct config_sandbox *sandbox, json_t **files, struct err *err)
{
	AUTO_READER struct reader reader = {
		.err = err,
		.inherited = environment_inherit(sandbox->environment),
		.limit = LIMIT_SANDBOX_CONFIG_BYTES,
		.sandbox = sandbox,
		.files = json_object(),
	};
	json_t *task = read_spec(&reader, sandbox), *file;
	const char *key;

	*files = json_array();
	json_object_foreach(reader.files, key, file)
		json_array_append(*files, file);
	return task;
}
