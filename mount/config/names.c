/* The names that become files: tasks, `secret` blocks and destinations. */
#include "mount/config/reader.h"

#include "backend/base/limits.h"
#include "backend/base/text.h"
#include "fs/task/spec.h"

#include <limits.h>
#include <string.h>

int name_check_task(struct reader *reader, const struct item *body)
{
	const char *name = body->name, *problem = NULL;

	if (!*name)
		problem = "be empty";
	else if (*name == '.' || *name == '-')
		problem = "start with a dot or a dash";
	else if (strchr(name, '/') || !text_is_printable(name))
		problem = "hold a slash or a control character";
	else if (strlen(name) > NAME_MAX)
		problem = "be longer than the limit of 255 bytes";
	if (!problem)
		return 0;
	return reader_fail(reader, body->name_place,
			   "a task's name is a directory's, and cannot %s", problem);
}

/* Appends `path` without empty and "." parts. Returns what is wrong with it, or NULL. */
static const char *clean_path(const char *path, struct buf *out)
{
	if (strlen(path) > LIMIT_BLOCK_NAME_BYTES)
		return "is longer than the limit of 1024 bytes";
	if (!text_is_printable(path))
		return "holds a control character";
	if (*path && path[strlen(path) - 1] == '/')
		return "ends with a slash";
	for (size_t len; *path; path += len + (path[len] == '/')) {
		len = strcspn(path, "/");
		if (len > 1 || (len == 1 && *path != '.'))
			buf_printf(out, "%s%.*s", out->len ? "/" : "", (int)len, path);
	}
	return task_spec_path_problem(buf_str(out));
}

static json_t *clean_name(struct reader *reader, struct place place, const char *what,
			  const char *path)
{
	AUTO_BUF struct buf clean = { 0 };
	const char *problem = *path == '/' ? "cannot start with a slash" : clean_path(path, &clean);

	if (!problem)
		return json_string(buf_str(&clean));
	reader_fail(reader, place, "%s %s", what, problem);
	return NULL;
}

json_t *name_of_secret(struct reader *reader, const struct item *item)
{
	return clean_name(reader, item->name_place, "a secret's name", item->name);
}

/* Nomad's directories, as jobs spell them. Only the one that a group shares keeps its name. */
static const struct directory {
	const char *prefix, *becomes;
} directories[] = {
	{ "secrets/", "" },
	{ "local/", "" },
	{ "/secrets/", "" },
	{ "/local/", "" },
	{ "${NOMAD_SECRETS_DIR}/", "" },
	{ "${NOMAD_TASK_DIR}/", "" },
	{ "${NOMAD_ALLOC_DIR}/", "alloc/" },
};

/* Returns how much of the text `out` now stands for. */
static size_t take_directory(const char *text, struct buf *out)
{
	/* Nomad expands a destination when the task starts, so $${ there is ${. */
	size_t skipped = str_after(text, "./") ? 2 : str_after(text, "$${") ? 1 : 0;

	for (size_t i = 0; i < ARRAY_LEN(directories); i++) {
		const char *rest = str_after(text + skipped, directories[i].prefix);

		if (rest) {
			buf_add_str(out, directories[i].becomes);
			return (size_t)(rest - text) + strspn(rest, "/");
		}
	}
	return 0;
}

char *config_destination(const char *path)
{
	struct buf renamed = { 0 };

	buf_add_str(&renamed, path + take_directory(path, &renamed));
	return buf_take(&renamed);
}

json_t *name_of_written(struct reader *reader, struct place place, const char *path)
{
	AUTO_FREE char *renamed = config_destination(path);
	AUTO_FREE char *what = xasprintf("writeToFile's path \"%.200s\"", path);

	return clean_name(reader, place, text_is_printable(what) ? what : "writeToFile's path",
			  renamed + strspn(renamed, "/"));
}

json_t *name_of_destination(struct reader *reader, const struct item *item)
{
	AUTO_BUF struct buf path = { 0 };
	AUTO_JSON json_t *text = NULL;
	size_t start = take_directory(item_is_string(item) ? item->text : "", &path);
	const char *base;

	if (expand_strict(reader, item, start, &path) < 0 ||
	    !(text = convert_from_text(reader, item, &path)))
		return NULL;
	if (*buf_str(&path) != '/')
		return clean_name(reader, item->place, "destination", buf_str(&path));
	base = strrchr(buf_str(&path), '/') + 1;
	base = *base ? base : "NAME";
	reader_fail(reader, item->place,
		    "destination cannot be absolute: files appear in the task's directory. Write "
		    "destination = \"%.100s\" and read $LEASEFS_DIR/%.100s, or add "
		    "link = \"%.200s\"",
		    base, base, buf_str(&path));
	return NULL;
}
