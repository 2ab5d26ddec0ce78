#include "mount/ipc/protocol.h"

#include <errno.h>
#include <limits.h>
#include <string.h>

#define FIELD_HEADER_BYTES 6
#define MOST_FIELDS (2 * PROTOCOL_FILES + 2 * PROTOCOL_LINKS + 32)

static void put_number(char *at, size_t width, size_t number)
{
	for (; width--; number >>= 8)
		at[width] = (char)(number & 0xff);
}

static uint32_t get_number(const char *at, size_t width)
{
	uint32_t number = 0;

	while (width--)
		number = number << 8 | (unsigned char)*at++;
	return number;
}

static void add_number(struct buf *out, size_t width, size_t number)
{
	put_number(buf_reserve(out, width), width, number);
	buf_commit(out, width);
}

void protocol_begin(struct buf *out, enum protocol_type type)
{
	add_number(out, 2, PROTOCOL_VERSION);
	add_number(out, 2, type);
	add_number(out, 4, 0);
}

void protocol_add(struct buf *out, enum protocol_tag tag, const void *data, size_t len)
{
	add_number(out, 2, tag);
	add_number(out, 4, len);
	buf_add(out, data, len);
	put_number(out->data + 4, 4, out->len - PROTOCOL_HEADER_BYTES);
}

void protocol_add_str(struct buf *out, enum protocol_tag tag, const char *text)
{
	protocol_add(out, tag, text, strlen(text));
}

void protocol_add_number(struct buf *out, enum protocol_tag tag, uint32_t number)
{
	char bytes[4];

	put_number(bytes, sizeof(bytes), number);
	protocol_add(out, tag, bytes, sizeof(bytes));
}

bool protocol_next(struct protocol_bytes *fields, unsigned *tag, struct protocol_bytes *value)
{
	size_t len;

	if (fields->len < FIELD_HEADER_BYTES)
		return false;
	len = get_number(fields->data + 2, 4);
	if (len > fields->len - FIELD_HEADER_BYTES)
		return false;
	*tag = get_number(fields->data, 2);
	*value = (struct protocol_bytes){ fields->data + FIELD_HEADER_BYTES, len };
	fields->data += FIELD_HEADER_BYTES + len;
	fields->len -= FIELD_HEADER_BYTES + len;
	return true;
}

static int check_fields(struct protocol_bytes fields, struct err *err)
{
	struct protocol_bytes value;
	unsigned tag;

	for (size_t count = 1; protocol_next(&fields, &tag, &value); count++)
		if (count > MOST_FIELDS)
			return err_set(err, "more than the limit of %d files", PROTOCOL_FILES);
	return fields.len ? err_set(err, "a message of the sandbox protocol is malformed") : 0;
}

long protocol_decode(const struct buf *in, struct protocol_message *message, struct err *err)
{
	size_t len;

	if (in->len < PROTOCOL_HEADER_BYTES)
		return (long)(PROTOCOL_HEADER_BYTES - in->len);
	message->version = get_number(in->data, 2);
	message->type = get_number(in->data + 2, 2);
	len = get_number(in->data + 4, 4);
	if (message->version != PROTOCOL_VERSION && message->type != MESSAGE_REFUSED)
		return err_set(err,
			       "version %u of the sandbox protocol is not known, only %d; use the "
			       "leasefs-notify that came with the daemon",
			       message->version, PROTOCOL_VERSION);
	if (len > PROTOCOL_MESSAGE_BYTES)
		return err_code(err, EFBIG,
				"the spec, its files and the environment are larger than the limit "
				"of %lu MiB",
				PROTOCOL_MESSAGE_BYTES / MIB);
	if (in->len < PROTOCOL_HEADER_BYTES + len)
		return (long)(PROTOCOL_HEADER_BYTES + len - in->len);
	message->fields = (struct protocol_bytes){ in->data + PROTOCOL_HEADER_BYTES, len };
	return check_fields(message->fields, err);
}

struct protocol_bytes protocol_find(const struct protocol_message *message,
				    enum protocol_tag wanted)
{
	struct protocol_bytes fields = message->fields, value;

	for (unsigned tag; protocol_next(&fields, &tag, &value);)
		if (tag == wanted)
			return value;
	return (struct protocol_bytes){ 0 };
}

int protocol_number(struct protocol_bytes value)
{
	if (value.len != 4 || get_number(value.data, 4) > INT_MAX)
		return -1;
	return (int)get_number(value.data, 4);
}

int protocol_find_number(const struct protocol_message *message, enum protocol_tag tag)
{
	return protocol_number(protocol_find(message, tag));
}

struct protocol_bytes protocol_find_file(const struct protocol_message *message, const char *name)
{
	struct protocol_bytes fields = message->fields, value;
	size_t len = strlen(name);
	bool named = false;

	for (unsigned tag; protocol_next(&fields, &tag, &value);) {
		if (named && tag == TAG_FILE_DATA)
			return value;
		named = tag == TAG_FILE_NAME && value.len == len && !memcmp(value.data, name, len);
	}
	return (struct protocol_bytes){ 0 };
}
