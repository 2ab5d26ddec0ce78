/* The logins of a provider's table, as provider.h's auth objects. */
#include "mount/config/reader.h"

#include "backend/provider/credential.h"

#include <string.h>

struct login_draft {
	const struct provider_type *type;
	json_t **auth;
};

/* The host must never open a path that a sandbox names, so the file's contents take its place. */
static int inline_credential(struct reader *reader, const struct item *item,
			     const struct login_draft *draft)
{
	AUTO_BUF struct buf text = { 0 };
	const char *file = json_get_str(*draft->auth, "file");

	if (!reader->sandbox || !file)
		return 0;
	if (reader_sandbox_file(reader, item, file, draft->type->name, &text) < 0)
		return -1;
	credential_trim(&text);
	if (text.len && (strlen(text.data) != text.len || !credential_is_token(text.data)))
		return reader_fail(reader, item->name_place, "%s does not hold a token", file);
	if (!text.len && !reader->file_is_absent)
		return reader_fail(reader, item->name_place, "%s is empty", file);
	json_object_del(*draft->auth, "file");
	return json_object_set_new(*draft->auth, "value", json_string(buf_str(&text)));
}

static int begin(struct reader *reader, const struct item *item, const struct login_draft *draft,
		 const struct login_method *login)
{
	if (*draft->auth)
		return reader_fail(reader, item->name_place, "only one auth block is allowed");
	*draft->auth = json_pack("{s:s}", "method", login->name);
	return 0;
}

static const struct login_method *find_method(struct reader *reader, const struct item *body,
					      const struct provider_type *type)
{
	AUTO_BUF struct buf known = { 0 };

	for (const struct login_method *login = type->logins; login->name; login++) {
		if (login->shorthand || (reader->sandbox && !login->in_sandbox))
			continue;
		if (streq(body->name, login->name))
			return login;
		buf_printf(&known, "%s%s", known.len ? ", " : "", login->name);
	}
	reader_fail(reader, body->name_place, "%s \"%.32s\"; use one of %s",
		    reader->sandbox ? "a sandbox cannot log in with" : "unknown auth method",
		    body->name, buf_str(&known));
	return NULL;
}

static int read_auth(struct reader *reader, const struct item *body, void *context)
{
	const struct login_draft *draft = context;
	const struct login_method *login = find_method(reader, body, draft->type);
	AUTO_FREE char *where = xasprintf("in auth \"%.32s\"", body->name);
	struct attribute rows[MOST_ATTRIBUTES] = { 0 }, *next = rows;
	const struct setting *row;

	if (!login || begin(reader, body, draft, login) < 0)
		return -1;
	for (row = login->settings; row && row->name; row++) {
		*next++ = convert_setting(row);
		if (row->fallback)
			json_object_set_new(*draft->auth, row->name, json_string(row->fallback));
	}
	if (reader_body(reader, body, &(struct schema){ where, { rows } }, *draft->auth) < 0)
		return -1;
	for (row = login->settings; row && row->name; row++) {
		if (row->required &&
		    reader_require(reader, body, row->name, str_after(where, "in ")) < 0)
			return -1;
		if (row->needs && json_get_bool(*draft->auth, row->name) &&
		    reader_require(reader, body, row->needs, row->name) < 0)
			return -1;
	}
	return inline_credential(reader, body, draft);
}

int login_read(struct reader *reader, const struct item *body, enum provider_kind provider,
	       json_t **auth)
{
	struct login_draft draft = { provider_type(provider), auth };

	for (const struct login_method *login = draft.type->logins; login->name; login++) {
		const struct item *item =
			login->shorthand ? item_find(body, login->shorthand) : NULL;

		if (item && (begin(reader, item, &draft, login) < 0 ||
			     json_object_set_new(*auth, "file", convert_path(reader, item)) < 0 ||
			     inline_credential(reader, item, &draft) < 0))
			return -1;
	}
	return reader_each(reader, body, "auth", true, read_auth, &draft);
}

char *login_token_example(const struct provider_type *type)
{
	const struct login_method *login = provider_login(type, "token");

	return login && login->shorthand ? xasprintf("%s = \"PATH\"", login->shorthand)
					 : xstrdup("auth \"token\" { file = \"PATH\" }");
}
