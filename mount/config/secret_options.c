#include "mount/config/secret_options.h"

#include "backend/base/text.h"

#include <string.h>

static json_t *as_text(const char *text)
{
	AUTO_BUF struct buf escaped = { 0 };

	config_escape(&escaped, text, strlen(text));
	return json_text(buf_str(&escaped));
}

/* With dashes for slashes, or the directory of app/db would lie among the fields of app. */
static char *name_of(const char *path)
{
	struct buf name = { 0 };

	for (path += strspn(path, "./-"); *path; path++)
		if (*path != '/')
			buf_add_char(&name, *path);
		else if (path[1])
			buf_add_char(&name, '-');
	if (!name.len)
		buf_add_str(&name, "secret");
	return buf_take(&name);
}

int secret_options_write(const struct secret_options *options, struct buf *out, struct err *err)
{
	AUTO_JSON json_t *blocks = json_object(), *document = NULL;
	const char *task = options->task;

	for (size_t i = 0; i < options->count; i++) {
		const char *path = options->paths[i];
		AUTO_FREE char *name = name_of(path);
		AUTO_JSON json_t *block = json_pack(
			"{s:o, s:b, s:o*}", "path", as_text(path), "env", true, "provider",
			options->provider ? as_text(options->provider) : NULL);
		const json_t *earlier = json_object_get(blocks, name);

		if (!text_is_printable(path))
			return err_set(
				err, "--secret: a path must be UTF-8, without control characters");
		if (earlier && !json_equal(earlier, block))
			return err_set(
				err,
				"--secret: two paths would share the directory %s; name their "
				"blocks in a configuration",
				name);
		json_object_set(blocks, name, block);
	}
	if (!task)
		task = json_object_iter_key(json_object_iter(blocks));
	document = json_pack("{s:{s:{s:O}}}", "task", task, "secret", blocks);
	if (!document)
		return err_set(err, "--task: a name must be UTF-8");
	json_write(out, document);
	return 0;
}
