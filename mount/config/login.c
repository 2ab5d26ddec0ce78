/* `auth` blocks and Nomad's `token_file`, as provider.h's auth objects. */
#include "mount/config/reader.h"

#include <ctype.h>
#include <string.h>

#define KUBERNETES_TOKEN "/var/run/secrets/kubernetes.io/serviceaccount/token"

static const struct attribute mount_attribute[] = {
	{ "mount", .convert = convert_server_path },
	{ 0 },
};

static const struct attribute token_attributes[] = {
	{ "file", .convert = convert_path },
	{ 0 },
};

static const struct attribute approle_attributes[] = {
	{ "role_id_file", .convert = convert_path },
	{ "secret_id_file", .convert = convert_path },
	{ "secret_id_wrapped", .convert = convert_bool },
	{ 0 },
};

static const struct attribute jwt_attributes[] = {
	{ "role", .convert = convert_name },
	{ "file", .convert = convert_path },
	{ 0 },
};

static const struct attribute cert_attributes[] = {
	{ "name", .convert = convert_name },
	{ 0 },
};

static const struct method {
	const char *name;
	const struct attribute *attributes;
	const char *required;
	const char *default_file;
	bool in_sandbox;
} methods[] = {
	{ "token", token_attributes, .in_sandbox = true },
	{ "approle", approle_attributes, .required = "role_id_file" },
	{ "jwt", jwt_attributes, .required = "file", .in_sandbox = true },
	{ "kubernetes", jwt_attributes, "role", KUBERNETES_TOKEN, .in_sandbox = true },
	{ "cert", .attributes = cert_attributes },
};

/* The host must never open a path that a sandbox names, so the file's contents take its place. */
static int inline_credential(struct reader *reader, const struct node *node, json_t *auth,
			     enum provider_kind provider)
{
	AUTO_BUF struct buf text = { 0 };
	const char *file = json_get_str(auth, "file");

	if (!reader->sandbox || !file)
		return 0;
	if (sandbox_file(reader, node, file, provider_name(provider), &text) < 0)
		return -1;
	buf_consume(&text, strspn(buf_str(&text), " \t\r\n"));
	while (text.len && isspace((unsigned char)text.data[text.len - 1]))
		buf_truncate(&text, text.len - 1);
	for (size_t i = 0; i < text.len; i++)
		if (!isgraph((unsigned char)text.data[i]))
			return reader_fail(reader, node->name_place, "%s does not hold a token",
					   file);
	if (!text.len && !reader->file_is_absent)
		return reader_fail(reader, node->name_place, "%s is empty", file);
	json_object_del(auth, "file");
	return json_object_set_new(auth, "value", json_string(buf_str(&text)));
}

static const struct method *find_method(struct reader *reader, const struct node *body)
{
	AUTO_BUF struct buf known = { 0 };

	for (size_t i = 0; i < ARRAY_LEN(methods); i++) {
		if (reader->sandbox && !methods[i].in_sandbox)
			continue;
		if (streq(body->name, methods[i].name))
			return &methods[i];
		buf_printf(&known, "%s%s", known.len ? ", " : "", methods[i].name);
	}
	reader_fail(reader, body->name_place, "%s \"%.32s\"; use one of %s",
		    reader->sandbox ? "a sandbox cannot log in with" : "unknown auth method",
		    body->name, buf_str(&known));
	return NULL;
}

static int read_auth(struct reader *reader, const struct node *body, void *context)
{
	const struct method *method = find_method(reader, body);
	AUTO_FREE char *where = xasprintf("in auth \"%.32s\"", body->name);
	json_t **auth = context;

	if (!method)
		return -1;
	if (*auth)
		return reader_fail(reader, body->name_place, "only one auth block is allowed");
	*auth = json_pack("{s:s, s:s*}", "method", method->name, "file", method->default_file);
	if (reader_body(reader, body,
			&(struct schema){ where, { method->attributes, mount_attribute } },
			*auth) < 0)
		return -1;
	if (method->required &&
	    reader_require(reader, body, method->required, str_after(where, "in ")) < 0)
		return -1;
	if (json_get_bool(*auth, "secret_id_wrapped") &&
	    reader_require(reader, body, "secret_id_file", "secret_id_wrapped") < 0)
		return -1;
	return inline_credential(reader, body, *auth, PROVIDER_VAULT);
}

int login_read(struct reader *reader, const struct node *body, enum provider_kind provider,
	       json_t **auth)
{
	const struct node *token_file = node_find(body, "token_file");
	json_t *path;

	if (provider == PROVIDER_VAULT)
		return reader_each(reader, body, "auth", true, read_auth, auth);
	if (!token_file)
		return 0;
	path = convert_path(reader, token_file);
	if (!path)
		return -1;
	*auth = json_pack("{s:s, s:o}", "method", "token", "file", path);
	return inline_credential(reader, token_file, *auth, provider);
}
