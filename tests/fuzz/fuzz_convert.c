/* A configuration of Vault Agent. What convert prints always parses, and its report is printable.
 */
#include "backend/base/text.h"
#include "mount/config/syntax.h"
#include "mount/convert/convert.h"

#include <string.h>

/* A source's text is its path. */
static int read_source(const char *path, struct buf *out, struct err *err)
{
	buf_add_str(out, path);
	return *path == '/' ? err_set(err, "%s: absent", path) : 0;
}

static int stat_destination(const char *path, struct stat *status)
{
	*status = (struct stat){ .st_mode = S_IFREG | 04604, .st_uid = 33 };
	return *path == '/' ? -1 : 0;
}

/* No text of the input's may have become a block of its own. */
static void check(const struct convert_result *result)
{
	struct err err;
	AUTO_DOCUMENT struct document *document =
		document_parse("output", buf_str(&result->config), result->config.len, &err);
	const struct item *task = document ? item_find(document->root, "task") : NULL;
	size_t blocks = 0;

	if (!task || task->next)
		abort();
	for (const struct item *member = task->first->first; member; member = member->next)
		blocks += streq(member->name, "template") || streq(member->name, "token");
	if (blocks != result->moved)
		abort();
	for (size_t at = 0; at < result->report.len; at += strlen(result->report.data + at) + 1)
		if (!text_is_printable(result->report.data + at))
			abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct convert_options options = { "a\n.hcl", NULL, read_source, stat_destination };
	struct convert_result result = { 0 };
	struct err err;

	if (convert_config(size ? (const char *)data : "", size, &options, &result, &err) == 0)
		check(&result);
	buf_free(&result.config);
	buf_free(&result.report);
	return 0;
}
