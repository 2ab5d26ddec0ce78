/* An untrusted spec. The tables refuse what is the host's; here its files come from its sender. */
#include "mount/config/reader.h"

#include "backend/base/limits.h"

#include <errno.h>

int sandbox_file(struct reader *reader, const struct node *node, const char *name,
		 const char *login, struct buf *out)
{
	AUTO_FREE char *key = xasprintf("%s:%s", login ? login : "", name);

	json_object_set_new(reader->files, key,
			    json_pack("{s:s, s:s*}", "name", name, "login", login));
	if (!reader->sandbox->read(reader->sandbox->context, name, out) &&
	    !reader->file_is_absent) {
		reader_fail(reader, node->name_place, "the sandbox did not supply %s", name);
		reader->err->code = ENOENT;
		reader->file_is_absent = true;
	}
	if (out->len > reader->limit)
		return reader_fail(reader, node->name_place,
				   "%s is larger than the limit of %zu MiB", name,
				   (size_t)(reader->limit / MIB));
	return reader_grow(reader, node, out->len);
}

static int take_only_task(struct reader *reader, const struct node *body, void *context)
{
	const struct node **task = context;

	if (*task)
		return reader_fail(reader, body->name_place, "a sandbox can have only one task");
	*task = body;
	return name_check_task(reader, body);
}

/* The one `task` block, or else the whole text. */
static const struct node *find_task(struct reader *reader, const struct node *root)
{
	bool has_block = node_find(root, "task");
	const struct node *task = NULL;

	for (const struct node *member = root->first; member; member = member->next) {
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
	const struct node *task;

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
			 provider_name(PROVIDER_VAULT));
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
