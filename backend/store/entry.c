#include "backend/store/store.h"

#include "backend/base/limits.h"
#include "backend/base/text.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#define ENTRY_FORMAT 1

void entry_free(struct entry *entry)
{
	json_decref(entry->fields);
	*entry = (struct entry){ 0 };
}

static bool is_name(const char *name, size_t len)
{
	return len && strlen(name) == len && text_is_utf8(name, len);
}

int entry_encode(const struct entry *entry, struct buf *out, struct err *err)
{
	json_t *fields = json_object(), *value;
	AUTO_JSON json_t *document = json_pack(
		"{s:i, s:o, s:I, s:I}", "format", ENTRY_FORMAT, "fields", fields, "ttl_ms",
		(json_int_t)entry->ttl_ms, "max_ttl_ms", (json_int_t)entry->max_ttl_ms);
	size_t name_len, total = 0;
	const char *name;

	json_object_keylen_foreach(entry->fields, name, name_len, value) {
		if (!is_name(name, name_len))
			return err_code(err, EINVAL, "a field's name is empty or not UTF-8");
		total += name_len + json_string_length(value);
		if (total > LIMIT_FILE_BYTES)
			return err_code(err, EINVAL, "larger than the limit of %lu MiB",
					LIMIT_FILE_BYTES / MIB);
		json_object_setn_new(
			fields, name, name_len,
			json_bytes(json_string_value(value), json_string_length(value)));
	}
	json_write(out, document);
	return 0;
}

static bool decode_fields(json_t *fields, struct entry *entry)
{
	const char *name;
	size_t name_len;
	json_t *value;

	entry->fields = json_object();
	json_object_keylen_foreach(fields, name, name_len, value) {
		AUTO_BUF struct buf bytes = { 0 };

		if (!is_name(name, name_len) || !json_to_bytes(value, &bytes))
			return false;
		json_object_setn_new(entry->fields, name, name_len,
				     json_stringn_nocheck(buf_str(&bytes), bytes.len));
	}
	return json_is_object(fields);
}

int entry_decode(const struct buf *plain, struct entry *entry, struct err *err)
{
	AUTO_JSON json_t *document = json_parse(buf_str(plain), plain->len, err);
	int64_t format = json_get_int(document, "format", 0);

	if (format > ENTRY_FORMAT)
		return err_code(err, EPROTONOSUPPORT,
				"has entry format %" PRId64
				", from a newer leasefs; this one reads format %d",
				format, ENTRY_FORMAT);
	entry->ttl_ms = json_get_int(document, "ttl_ms", 0);
	entry->max_ttl_ms = json_get_int(document, "max_ttl_ms", 0);
	if (format == ENTRY_FORMAT && entry->ttl_ms >= 0 && entry->ttl_ms <= entry->max_ttl_ms &&
	    entry->max_ttl_ms < NEVER && decode_fields(json_object_get(document, "fields"), entry))
		return 0;
	entry_free(entry);
	return err_code(err, EBADMSG, "damaged: not an entry");
}

json_t *entry_value(const struct entry *entry)
{
	json_t *data = json_object(), *value = json_pack("{s:o}", "data", data), *field;
	AUTO_JSON json_t *binary = json_array();
	const char *name;

	json_object_foreach(entry->fields, name, field) {
		const char *bytes = json_string_value(field);
		size_t len = json_string_length(field);

		if (text_is_utf8(bytes, len)) {
			json_object_set(data, name, field);
		} else {
			json_object_set_new(data, name, json_bytes(bytes, len));
			json_array_append_new(binary, json_string(name));
		}
	}
	if (json_array_size(binary))
		json_object_set(value, "binary", binary);
	return value;
}
