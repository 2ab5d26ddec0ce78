/* A large plain value keeps its data in a blob, which every login that reads the same shares. */
#include "backend/lease/lease.h"

#include <string.h>

static json_t *with_data(json_t *value, json_t *data)
{
	json_t *copy = json_copy(value);

	json_object_set(copy, "data", data);
	return copy;
}

json_t *lease_share_value(const struct query *query, json_t *value, struct blob **blob)
{
	json_t *data = json_object_get(value, "data");
	AUTO_BUF struct buf text = { 0 };
	struct digest scope;

	*blob = NULL;
	json_write(&text, data);
	if (text.len < BLOB_SMALLEST)
		return json_incref(value);
	scope = digest_bytes(NULL, query->key, strlen(query->key));
	*blob = blob_share(&scope, &text);
	if (!(*blob)->json)
		(*blob)->json = json_incref(data);
	return with_data(value, (*blob)->json);
}

/* Not as "value", so that a release without blobs finds none, and reads the secret again. */
void lease_store_value(const struct lease *lease, json_t *stored)
{
	if (!lease->blob) {
		json_object_set(stored, "value", lease->value);
		return;
	}
	json_object_set_new(stored, "around_blob", with_data(lease->value, json_null()));
	json_object_set_new(stored, BLOB_MEMBER, json_string(lease->blob->name.hex));
}

json_t *lease_stored_value(const json_t *stored)
{
	struct blob *blob = blob_find(json_get_str(stored, BLOB_MEMBER));
	json_t *value;
	struct err err;

	if (!blob)
		return json_incref(json_object_get(stored, "value"));
	if (!blob->json)
		blob->json = json_parse(blob->bytes.data, blob->bytes.len, &err);
	value = with_data(json_object_get(stored, "around_blob"), blob->json);
	blob_unref(blob);
	return value;
}
