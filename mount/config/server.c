/* The providers' blocks. */
#include "mount/config/reader.h"

#include "backend/base/log.h"

static json_t *convert_addresses(struct reader *reader, const struct item *item)
{
	AUTO_JSON json_t *given = convert_strings(reader, item), *addresses = json_array();
	json_t *address;
	size_t i;

	if (!given)
		return NULL;
	json_array_foreach(given, i, address)
		json_array_append_new(addresses,
				      convert_server_address(json_string_value(address)));
	if (!i || json_array_size(addresses) != i)
		return reader_expected(reader, item, ADDRESS_FORMS ", or a list of them");
	return json_incref(addresses);
}

static json_t *convert_retry(struct reader *reader, const struct item *item)
{
	static const struct attribute attributes[] = {
		{ "backoff", convert_interval, .key = "backoff_ms" },
		{ "max_backoff", convert_interval, .key = "max_backoff_ms" },
		{ "attempts", .refusal = "leasefs never gives up; remove it" },
		{ "num_retries", .refusal = "leasefs never gives up; remove it" },
		{ 0 },
	};
	AUTO_JSON json_t *retry =
		reader_block(reader, item, &(struct schema){ "in retry", { attributes } });

	if (json_get_int(retry, "backoff_ms", 0) <=
	    json_get_int(retry, "max_backoff_ms", INT64_MAX))
		return json_incref(retry);
	reader_fail(reader, item->name_place, "backoff is longer than max_backoff");
	return NULL;
}

void server_attributes(struct attribute rows[PROVIDER_KINDS + 1], converter *convert)
{
	for (enum provider_kind kind = 0; kind < PROVIDER_KINDS; kind++)
		if (provider_type(kind)->logins)
			*rows++ = (struct attribute){ provider_name(kind), .convert = convert };
	*rows = (struct attribute){ 0 };
}

static struct attribute *add_settings(struct attribute *next, const struct setting *table)
{
	for (const struct setting *row = table; row && row->name; row++) {
		if (row->type == SETTING_PEM)
			continue;
		*next = convert_setting(row);
		next++->host_only = row->what ? row->what : "a server's setting";
	}
	return next;
}

static int read_block(struct reader *reader, const struct item *body, enum provider_kind provider,
		      json_t *server, json_t **auth)
{
	static const struct attribute common[] = {
		{ "address", convert_addresses, "addresses", .host_only = "a server address" },
		{ "retry", convert_retry, .host_only = "a server's retries" },
		{ 0 },
	};
	const struct provider_type *type = provider_type(provider);
	AUTO_FREE char *where = xasprintf("in %s", type->name),
		       *example = login_token_example(type);
	AUTO_FREE char *refusal =
		xasprintf("a token does not belong in the configuration; write %s, or set %s",
			  example, type->token_variable);
	struct attribute rows[MOST_ATTRIBUTES] = { { "token", .refusal = refusal } },
			 *next = rows + 1;

	/* Of rows with one name, such as "auth", the first counts. */
	for (const struct login_method *login = type->logins; login->name; login++)
		next++->name = login->shorthand ? login->shorthand : "auth";
	add_settings(add_settings(next, type->settings), tls_settings);
	if (reader_body(reader, body, &(struct schema){ where, { rows, common } }, server) < 0)
		return -1;
	return login_read(reader, body, provider, auth);
}

static bool lacks_token(const json_t *auth)
{
	return streq(json_get_str(auth, "method"), "token") && !json_object_get(auth, "file") &&
	       !json_object_get(auth, "value");
}

static int check_server(struct reader *reader, const struct item *body, enum provider_kind provider,
			const json_t *server, const json_t *auth)
{
	const struct provider_type *type = provider_type(provider);
	const struct login_method *login = provider_login_of(provider, auth);
	bool has_cert = json_object_get(server, "client_cert");
	AUTO_FREE char *problem = NULL;

	if (!json_object_get(server, "addresses"))
		problem = xasprintf("needs an address, here or in %s", type->address_variable);
	else if (json_object_get(server, "client_key") && !has_cert)
		problem = xstrdup("has a client_key but no client_cert");
	else if (login && login->needs_client_cert && !has_cert)
		problem =
			xasprintf("needs client_cert and client_key for auth \"%s\"", login->name);
	if (!problem)
		return 0;
	if (!body)
		return err_set(reader->err, "the environment's %s %s", type->name, problem);
	return reader_fail(reader, body->name_place, "%s %s", type->name, problem);
}

static json_t *read_source(struct reader *reader, const struct item *block,
			   enum provider_kind provider, char *const *environment)
{
	const struct provider_type *type = provider_type(provider);
	const struct item *body = block ? reader_only_body(reader, block) : NULL;
	AUTO_JSON json_t *server = json_pack("{s:s}", "provider", type->name);
	AUTO_JSON json_t *auth = NULL;

	if (block && (!body || read_block(reader, body, provider, server, &auth) < 0))
		return NULL;
	if ((!body || (!body->first && !type->default_address)) &&
	    !server_variables_have_address(type, environment))
		return json_null();
	json_object_update(server, json_object_get(server, "retry"));
	json_object_del(server, "retry");
	if (server_variables_fill(server, type, environment, reader->err) < 0)
		return NULL;
	if (!auth || lacks_token(auth)) {
		json_decref(auth);
		auth = server_variables_auth(type, environment, reader->err);
	}
	if (!auth || check_server(reader, body, provider, server, auth) < 0)
		return NULL;
	return json_pack("{s:O, s:O}", "server", server, "auth", auth);
}

json_t *server_read(struct reader *reader, const struct item *block, enum provider_kind provider,
		    char *const *environment)
{
	json_t *source = read_source(reader, block, provider, environment);

	if (block || !provider_type(provider)->shares_variables)
		return source;
	if (!source)
		log_warn("%s is not available: %s", provider_name(provider), reader->err->text);
	json_object_set_new(source, "incidental", json_true());
	return source ? source : json_null();
}

json_t *server_task_login(struct reader *reader, const struct item *item)
{
	const struct item *body = reader_only_body(reader, item);
	AUTO_JSON json_t *server = json_object(), *auth = NULL;
	enum provider_kind provider;

	if (!body || !provider_parse(item->name, &provider) ||
	    read_block(reader, body, provider, server, &auth) < 0)
		return NULL;
	if (json_object_size(server)) {
		reader_fail(reader, body->name_place,
			    "a task's %s block holds only its login; the server's settings go in "
			    "the top-level one",
			    item->name);
		return NULL;
	}
	if (lacks_token(auth)) {
		reader_fail(reader, body->name_place, "a task's auth \"token\" needs file");
		return NULL;
	}
	return auth ? json_incref(auth) : json_null();
}
