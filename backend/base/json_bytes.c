/* Apart from json.c so that the notifier links without libsodium. */
#include "backend/base/json.h"

#include <sodium.h>

json_t *json_bytes(const void *data, size_t len)
{
	size_t size = sodium_base64_encoded_len(len, sodium_base64_VARIANT_ORIGINAL);
	AUTO_FREE char *text = xcalloc(size, 1);

	return json_string_nocheck(
		sodium_bin2base64(text, size, data, len, sodium_base64_VARIANT_ORIGINAL));
}

bool json_to_bytes(const json_t *value, struct buf *out)
{
	size_t len = json_string_length(value), decoded;

	if (!json_is_string(value) ||
	    sodium_base642bin((unsigned char *)buf_reserve(out, len), len, json_string_value(value),
			      len, NULL, &decoded, NULL, sodium_base64_VARIANT_ORIGINAL) != 0)
		return false;
	buf_commit(out, decoded);
	return true;
}
