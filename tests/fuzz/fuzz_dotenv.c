/* Any bytes as a file to import, and as a value: what is exported comes back the same. */
#include "backend/base/log.h"
#include "backend/base/text.h"
#include "mount/cli/store_text.h"

#include <string.h>

static bool is_exported(const struct entry *entry)
{
	AUTO_JSON json_t *back = json_object();
	AUTO_BUF struct buf text = { 0 };
	struct err err;

	if (store_text_write(entry, &text, &err) < 0)
		return false;
	if (store_text_read(&text, "export", back, &err) < 0 || !json_equal(entry->fields, back))
		abort();
	return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_ENTRY struct entry file = { .fields = json_object() },
				value = { .fields = json_object() };
	AUTO_BUF struct buf text = { 0 };
	struct err err;

	log_configure(LOG_LEVEL_ERROR, LOG_FORMAT_TEXT);
	buf_add(&text, data, size);
	if (store_text_read(&text, "import", file.fields, &err) == 0)
		is_exported(&file);
	json_object_set_new(value.fields, "A", json_stringn_nocheck(buf_str(&text), size));
	json_object_set_new(value.fields, "B", json_string("after"));
	if (!is_exported(&value) && text_is_utf8(buf_str(&text), size) &&
	    strlen(buf_str(&text)) == size && size < LIMIT_VARIABLE_BYTES - 2)
		abort();
	return 0;
}
