/* The providers' blocks, and the variables that fill in what they leave out. */
#include "mount/config/reader.h"

#include "backend/base/file.h"
#include "backend/base/log.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>
#include <sys/un.h>
#include <unistd.h>

#define ADDRESS_FORMS "http://HOST[:PORT], https://HOST[:PORT] or unix:///PATH"

/* The address without its final slashes, or NULL. A password in it would reach the logs. */
static json_t *clean_address(const char *text)
{
	const char *rest = str_after(text, "unix://");
	size_t len = strlen(text);

	if (rest)
		return *rest == '/' && strlen(rest) < sizeof((struct sockaddr_un){ 0 }.sun_path)
			       ? json_string(text)
			       : NULL;
	rest = str_after(text, "https://");
	rest = rest ? rest : str_after(text, "http://");
	if (!rest || strchr("/:", *rest) || strpbrk(rest, "@?#,"))
		return NULL;
	for (; *rest; rest++)
		if (!isgraph((unsigned char)*rest))
			return NULL;
	while (text[len - 1] == '/')
		len--;
	return json_stringn(text, len);
}

static json_t *convert_addresses(struct reader *reader, const struct item *item)
{
	AUTO_JSON json_t *given = convert_strings(reader, item), *addresses = json_array();
	json_t *address;
	size_t i;

	if (!given)
		return NULL;
	json_array_foreach(given, i, address)
		json_array_append_new(addresses, clean_address(json_string_value(address)));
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

static json_t *parse_addresses(const char *text)
{
	return json_pack("[o]", clean_address(text));
}

static json_t *parse_line(const char *text)
{
	return strpbrk(text, "\r\n") ? NULL : json_string(text);
}

static json_t *parse_path(const char *text)
{
	AUTO_FREE char *path = file_absolute(text);

	return json_string(path);
}

static json_t *parse_bool(const char *text)
{
	bool value;

	return config_parse_bool(text, &value) ? json_boolean(value) : NULL;
}

/* How a variable gives a setting of each type. */
static const struct parser {
	json_t *(*parse)(const char *text);
	const char *wanted;
} address_parser = { parse_addresses, ADDRESS_FORMS }, parsers[] = {
	[SETTING_BOOL] = { parse_bool, "true or false" },
	[SETTING_NAME] = { parse_line, "one line of UTF-8" },
	[SETTING_NAMESPACE] = { parse_line, "one line of UTF-8" },
	[SETTING_SERVER_PATH] = { parse_line, "one line of UTF-8" },
	[SETTING_FILE] = { parse_path, "UTF-8" },
	[SETTING_DIRECTORY] = { parse_path, "UTF-8" },
	[SETTING_PEM] = { json_string, "PEM" },
};

static const struct parser *parser_for(const struct provider_type *type, const char *name)
{
	const struct setting *const tables[] = { type->settings, tls_settings };

	for (size_t i = 0; i < ARRAY_LEN(tables); i++)
		for (const struct setting *row = tables[i]; row && row->name; row++)
			if (streq(row->name, name))
				return &parsers[row->type];
	return &address_parser;
}

struct variable {
	char name[64];
	const char *value; /* NULL if it is unset or empty */
};

static struct variable get_variable(char *const *environment, const struct provider_type *type,
				    const char *name)
{
	AUTO_FREE char *alias = provider_variable_alias(type, name);
	struct variable variable;

	if (alias && environment_get(environment, alias))
		name = alias;
	snprintf(variable.name, sizeof(variable.name), "%s", name);
	variable.value = environment_get(environment, name);
	if (streq(variable.value, ""))
		variable.value = NULL;
	return variable;
}

static bool has_address_variable(const struct provider_type *type, char *const *environment)
{
	for (const struct provider_variable *row = type->variables; row && row->name; row++)
		if (streq(row->setting, "addresses") &&
		    get_variable(environment, type, row->name).value)
			return true;
	return get_variable(environment, type, type->address_variable).value;
}

static int fill_setting(json_t *server, const struct provider_type *type,
			const struct provider_variable *row, char *const *environment,
			struct err *err)
{
	struct variable variable = get_variable(environment, type, row->name);
	const struct parser *parser = parser_for(type, row->setting);

	if (!variable.value || json_object_get(server, row->setting) ||
	    json_object_set_new(server, row->setting, parser->parse(variable.value)) == 0)
		return 0;
	return err_set(err, "%s must be %s", variable.name, parser->wanted);
}

/* Leaves `*value` as it is if the variable is unset. */
static int get_switch(char *const *environment, const char *name, bool *value, struct err *err)
{
	const char *text = name ? environment_get(environment, name) : NULL;

	if (text && *text && !config_parse_bool(text, value))
		return err_set(err, "%s must be true or false", name);
	return 0;
}

/* For a provider whose variables say apart from its address whether and how to use TLS. */
static int fill_switches(json_t *server, const struct provider_type *type, char *const *environment,
			 struct err *err)
{
	const char *address = get_variable(environment, type, type->address_variable).value;
	bool tls = false, verify = true;
	AUTO_FREE char *url = NULL;

	if (get_switch(environment, type->tls_variable, &tls, err) < 0 ||
	    get_switch(environment, type->verify_variable, &verify, err) < 0)
		return -1;
	if (!verify && !json_object_get(server, "tls_skip_verify"))
		json_object_set_new(server, "tls_skip_verify", json_true());
	if (!type->tls_variable || json_object_get(server, "addresses"))
		return 0;
	address = address ? address : type->default_address;
	if (str_after(address, "http://"))
		address = str_after(address, "http://");
	url = xasprintf("%s%s",
			strstr(address, "://") ? ""
			: tls                  ? "https://"
					       : "http://",
			address);
	if (json_object_set_new(server, "addresses", parse_addresses(url)) < 0)
		return err_set(err, "%s must be HOST:PORT, " ADDRESS_FORMS, type->address_variable);
	return 0;
}

static int fill_server(json_t *server, const struct provider_type *type, char *const *environment,
		       struct err *err)
{
	const struct provider_variable address = { type->address_variable, "addresses" };
	/* A variable must not widen the trust that the configuration sets. */
	bool has_ca = json_object_get(server, "ca_cert") || json_object_get(server, "ca_path");

	for (const struct provider_variable *row = type->variables; row && row->name; row++)
		if (!(has_ca && str_after(row->setting, "ca_")) &&
		    fill_setting(server, type, row, environment, err) < 0)
			return -1;
	if (fill_switches(server, type, environment, err) < 0 ||
	    fill_setting(server, type, &address, environment, err) < 0)
		return -1;
	if (type->default_address && !json_object_get(server, "addresses"))
		json_object_set_new(server, "addresses", parse_addresses(type->default_address));
	for (const struct setting *row = type->settings; row && row->name; row++)
		if (streq(json_get_str(server, row->name), ""))
			json_object_del(server, row->name);
	return 0;
}

static json_t *token_file(const struct provider_type *type, char *const *environment)
{
	const char *named = type->token_file_variable
				    ? environment_get(environment, type->token_file_variable)
				    : NULL;
	const char *home = type->home_token_file ? environment_get(environment, "HOME") : NULL;
	AUTO_FREE char *usual =
		home && *home ? xasprintf("%s/%s", home, type->home_token_file) : NULL;

	if (named && *named)
		return parse_path(named);
	return usual && access(usual, F_OK) == 0 ? parse_path(usual) : NULL;
}

static json_t *default_auth(const struct provider_type *type, char *const *environment,
			    struct err *err)
{
	struct variable token = get_variable(environment, type, type->token_variable);
	json_t *value = token.value ? json_string(token.value) : NULL, *file;

	if (value)
		return json_pack("{s:s, s:o}", "method", "token", "value", value);
	if (token.value) {
		err_set(err, "%s does not hold a token", token.name);
		return NULL;
	}
	file = token_file(type, environment);
	return json_pack("{s:s, s:o*}", "method", file || type->always_logs_in ? "token" : "none",
			 "file", file);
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
	    !has_address_variable(type, environment))
		return json_null();
	json_object_update(server, json_object_get(server, "retry"));
	json_object_del(server, "retry");
	if (fill_server(server, type, environment, reader->err) < 0)
		return NULL;
	if (!auth || lacks_token(auth)) {
		json_decref(auth);
		auth = default_auth(type, environment, reader->err);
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
