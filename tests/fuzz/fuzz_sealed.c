/* All that is read from the state directory: the envelope, an entry, and an entry's file name. */
#include "backend/store/store.h"

#include <sodium.h>

#define NAME "store/x"

static void require(bool holds)
{
	if (!holds)
		abort();
}

static bool opens(const struct buf *file, const char *name, struct buf *plain)
{
	char id[KEY_ID_LEN + 1];
	struct err err;

	return sealed_key_id(file, id, &err) == 0 && streq(id, key_none.id) &&
	       sealed_open(file, &key_none, name, plain, &err) == 0;
}

static void check_envelope(const struct buf *input)
{
	AUTO_BUF struct buf file = { 0 }, plain = { 0 };

	require(!opens(input, "nothing was sealed for this name", &plain));
	sealed_make(&file, &key_none, NAME, input);
	require(opens(&file, NAME, &plain) && buf_equal(&plain, input));
	file.data[(input->len * 31 + (unsigned char)buf_str(input)[0]) % file.len] ^= 1;
	require(!opens(&file, NAME, &plain));
}

static void check_entry(const struct buf *input)
{
	AUTO_ENTRY struct entry entry = { 0 }, again = { 0 };
	AUTO_BUF struct buf text = { 0 };
	struct err err;

	if (entry_decode(input, &entry, &err) < 0)
		return;
	json_decref(entry_value(&entry));
	if (entry_encode(&entry, &text, &err) < 0)
		return;
	require(entry_decode(&text, &again, &err) == 0 && again.ttl_ms == entry.ttl_ms &&
		json_equal(entry.fields, again.fields));
}

static void check_name(const char *input)
{
	struct err err;
	AUTO_FREE char *file_name = store_file_name(input, &err);
	AUTO_FREE char *path = store_path_of(file_name ? file_name : input);

	require(!file_name || (streq(path, input) && file_name[0] != '.'));
	free(store_path_of(input));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_BUF struct buf input = { 0 };

	require(sodium_init() >= 0);
	buf_add(&input, data, size);
	check_envelope(&input);
	check_entry(&input);
	check_name(buf_str(&input));
	return 0;
}
