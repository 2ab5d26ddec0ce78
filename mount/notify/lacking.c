#include "mount/notify/lacking.h"

#include "backend/base/log.h"

#define NAMES_PER_LINE 3
#define LINES_PER_LIST 12

const json_t *lacking_file(const json_t *status, const char *state)
{
	json_t *file;
	size_t index;

	json_array_foreach(json_object_get(status, "files"), index, file)
		if (streq(json_get_str(file, "state"), state) &&
		    (!json_get_bool(file, "lazy") || streq(state, "withheld")))
			return file;
	return NULL;
}

static bool is_lacking(const json_t *entry)
{
	const char *state = json_get_str(entry, "state");

	return state && json_get_str(entry, "path") && !streq(state, "fresh") &&
	       !streq(state, "stale") && !json_get_bool(entry, "lazy");
}

bool lacking_any(const json_t *status)
{
	json_t *file;
	size_t index;

	json_array_foreach(json_object_get(status, "files"), index, file)
		if (is_lacking(file))
			return true;
	return false;
}

static void describe(struct buf *out, const json_t *entry)
{
	const char *provider = json_get_str(entry, "provider");
	const char *error = json_get_str(entry, "error");

	if (provider)
		buf_printf(out, "%s secret ", provider);
	else
		buf_add_str(out, "file ");
	buf_printf(out, "%s (%s%s%s)", json_get_str(entry, "path"), json_get_str(entry, "state"),
		   error ? ": " : "", error ? error : "");
}

static size_t describe_some(struct buf *out, const json_t *entries)
{
	size_t index, count = 0;
	json_t *entry;

	json_array_foreach(entries, index, entry) {
		if (!is_lacking(entry) || count++ >= NAMES_PER_LINE)
			continue;
		buf_add_str(out, count > 1 ? ", " : "");
		describe(out, entry);
	}
	if (count > NAMES_PER_LINE)
		buf_printf(out, " and %zu more", count - NAMES_PER_LINE);
	return count;
}

void lacking_log_waiting(struct dirwatch *dir)
{
	AUTO_BUF struct buf what = { 0 };

	if (dirwatch_trouble(dir)) {
		log_info("waiting for %s", dirwatch_trouble(dir));
		return;
	}
	if (!describe_some(&what, json_object_get(dir->status, "secrets")) &&
	    !describe_some(&what, json_object_get(dir->status, "files")))
		buf_add_str(&what, "its files");
	log_info("task %s: waiting for %s", dirwatch_name(dir), buf_str(&what));
}

void lacking_log_each(struct dirwatch *dir)
{
	static const char *const lists[] = { "secrets", "files" };
	json_t *entry;
	size_t index;

	if (dirwatch_trouble(dir))
		log_error("  cannot read %s", dirwatch_trouble(dir));
	for (size_t i = 0; i < ARRAY_LEN(lists); i++) {
		size_t count = 0;

		json_array_foreach(json_object_get(dir->status, lists[i]), index, entry) {
			AUTO_BUF struct buf line = { 0 };

			if (!is_lacking(entry) || count++ >= LINES_PER_LIST)
				continue;
			describe(&line, entry);
			log_error("  %s", buf_str(&line));
		}
		if (count > LINES_PER_LIST)
			log_error("  and %zu more %s", count - LINES_PER_LIST, lists[i]);
	}
}
