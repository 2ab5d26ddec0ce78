/* The `vault` and `nomad` blocks, and the variables that fill in what they leave out. */
#include "mount/config/reader.h"

#include "backend/base/file.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>
#include <sys/un.h>
#include <unistd.h>

#define ADDRESS_FORMS "http://HOST[:PORT], https://HOST[:PORT] or unix:///PATH"
#define NOMAD_DEFAULT_ADDRESS "http://127.0.0.1:4646"
#define A_SERVER "a server address"
#define TLS "a TLS setting"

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

static json_t *convert_addresses(struct reader *reader, const struct node *node)
{
	AUTO_JSON json_t *given = convert_strings(reader, node), *addresses = json_array();
	json_t *address;
	size_t i;

	if (!given)
		return NULL;
	json_array_foreach(given, i, address)
		json_array_append_new(addresses, clean_address(json_string_value(address)));
	if (!i || json_array_size(addresses) != i)
		return reader_expected(reader, node, ADDRESS_FORMS ", or a list of them");
	return json_incref(addresses);
}

/* "" is the root namespace, whatever the environment says. */
static json_t *convert_namespace(struct reader *reader, const struct node *node)
{
	return node_is_string(node) && !node->len ? json_string("") : convert_name(reader, node);
}

static json_t *convert_retry(struct reader *reader, const struct node *node)
{
	static const struct attribute attributes[] = {
		{ "backoff", convert_interval, .key = "backoff_ms" },
		{ "max_backoff", convert_interval, .key = "max_backoff_ms" },
		{ "attempts", .refusal = "leasefs never gives up; remove it" },
		{ "num_retries", .refusal = "leasefs never gives up; remove it" },
		{ 0 },
	};
	AUTO_JSON json_t *retry =
		reader_block(reader, node, &(struct schema){ "in retry", { attributes } });

	if (json_get_int(retry, "backoff_ms", 0) <=
	    json_get_int(retry, "max_backoff_ms", INT64_MAX))
		return json_incref(retry);
	reader_fail(reader, node->name_place, "backoff is longer than max_backoff");
	return NULL;
}

static const struct attribute server_attributes[] = {
	{ "address", convert_addresses, "addresses", .host_only = A_SERVER },
	{ "namespace", convert_namespace, .host_only = "a server's namespace" },
	{ "ca_cert", convert_path, .host_only = TLS },
	{ "ca_path", convert_path, .host_only = TLS },
	{ "client_cert", convert_path, .host_only = TLS },
	{ "client_key", convert_path, .host_only = TLS },
	{ "tls_server_name", convert_name, .host_only = TLS },
	{ "tls_skip_verify", convert_bool, .host_only = TLS },
	{ "retry", convert_retry, .host_only = "a server's retries" },
	{ 0 },
};

static const struct attribute vault_attributes[] = {
	{ .name = "auth" },
	{ "token", .refusal = "a token does not belong in the configuration; write auth \"token\" "
			      "{ file = \"PATH\" }, or set VAULT_TOKEN" },
	{ 0 },
};

static const struct attribute nomad_attributes[] = {
	{ .name = "token_file" },
	{ "region", convert_name, .host_only = "a server's region" },
	{ "token", .refusal = "a token does not belong in the configuration; write token_file = "
			      "\"PATH\", or set NOMAD_TOKEN" },
	{ 0 },
};

static const struct schema schemas[PROVIDER_KINDS] = {
	[PROVIDER_VAULT] = { "in vault", { vault_attributes, server_attributes } },
	[PROVIDER_NOMAD] = { "in nomad", { nomad_attributes, server_attributes } },
};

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

	return convert_parse_bool(text, &value) ? json_boolean(value) : NULL;
}

static const struct variable {
	const char *suffix, *key;
	json_t *(*parse)(const char *text);
	const char *wanted;
	enum provider_kind only; /* PROVIDER_LOCAL for both */
} variables[] = {
	{ "AGENT_ADDR", "addresses", parse_addresses, ADDRESS_FORMS, PROVIDER_VAULT },
	{ "ADDR", "addresses", parse_addresses, .wanted = ADDRESS_FORMS },
	{ "NAMESPACE", "namespace", parse_line, .wanted = "one line of UTF-8" },
	{ "REGION", "region", parse_line, "one line of UTF-8", PROVIDER_NOMAD },
	{ "CACERT", "ca_cert", parse_path, .wanted = "UTF-8" },
	{ "CAPATH", "ca_path", parse_path, .wanted = "UTF-8" },
	{ "CACERT_BYTES", "ca_cert_bytes", json_string, "PEM", PROVIDER_VAULT },
	{ "CLIENT_CERT", "client_cert", parse_path, .wanted = "UTF-8" },
	{ "CLIENT_KEY", "client_key", parse_path, .wanted = "UTF-8" },
	{ "TLS_SERVER_NAME", "tls_server_name", parse_line, .wanted = "one line of UTF-8" },
	{ "SKIP_VERIFY", "tls_skip_verify", parse_bool, .wanted = "true or false" },
};

struct setting {
	char name[32];
	const char *value; /* NULL if it is unset or empty */
};

/* BAO_X hides VAULT_X even when it is empty. */
static struct setting get_setting(char *const *environment, enum provider_kind provider,
				  const char *suffix)
{
	static const char *const prefixes[PROVIDER_KINDS][3] = {
		[PROVIDER_VAULT] = { "BAO", "VAULT" },
		[PROVIDER_NOMAD] = { "NOMAD" },
	};
	struct setting setting = { 0 };

	for (const char *const *prefix = prefixes[provider]; *prefix && !setting.value; prefix++) {
		snprintf(setting.name, sizeof(setting.name), "%s_%s", *prefix, suffix);
		setting.value = environment_get(environment, setting.name);
	}
	if (streq(setting.value, ""))
		setting.value = NULL;
	return setting;
}

static int fill_server(json_t *server, enum provider_kind provider, char *const *environment,
		       struct err *err)
{
	/* A variable must not widen the trust that the configuration sets. */
	bool has_ca = json_object_get(server, "ca_cert") || json_object_get(server, "ca_path");

	for (const struct variable *row = variables; row < variables + ARRAY_LEN(variables);
	     row++) {
		struct setting setting = get_setting(environment, provider, row->suffix);

		if (!setting.value || json_object_get(server, row->key) ||
		    (row->only && row->only != provider) || (has_ca && str_after(row->key, "ca_")))
			continue;
		if (json_object_set_new(server, row->key, row->parse(setting.value)) < 0)
			return err_set(err, "%s must be %s", setting.name, row->wanted);
	}
	if (streq(json_get_str(server, "namespace"), ""))
		json_object_del(server, "namespace");
	return 0;
}

static json_t *token_file(char *const *environment)
{
	const char *named = environment_get(environment, "BAO_TOKEN_PATH");
	const char *home = environment_get(environment, "HOME");
	AUTO_FREE char *usual = home && *home ? xasprintf("%s/.vault-token", home) : NULL;

	if (named && *named)
		return parse_path(named);
	return usual && access(usual, F_OK) == 0 ? parse_path(usual) : NULL;
}

/* With no credential at all Vault gets a bare token login, which fails saying what to set. */
static json_t *default_auth(enum provider_kind provider, char *const *environment, struct err *err)
{
	struct setting token = get_setting(environment, provider, "TOKEN");
	json_t *value = token.value ? json_string(token.value) : NULL;

	if (value)
		return json_pack("{s:s, s:o}", "method", "token", "value", value);
	if (token.value) {
		err_set(err, "%s does not hold a token", token.name);
		return NULL;
	}
	if (provider == PROVIDER_NOMAD)
		return json_pack("{s:s}", "method", "none");
	return json_pack("{s:s, s:o*}", "method", "token", "file", token_file(environment));
}

static bool lacks_token(const json_t *auth)
{
	return streq(json_get_str(auth, "method"), "token") && !json_object_get(auth, "file") &&
	       !json_object_get(auth, "value");
}

static int check_server(struct reader *reader, const struct node *body, const json_t *server,
			const json_t *auth)
{
	const char *problem = NULL;

	if (!json_object_get(server, "addresses"))
		problem = "needs an address, here or in VAULT_ADDR";
	else if (json_object_get(server, "client_key") && !json_object_get(server, "client_cert"))
		problem = "has a client_key but no client_cert";
	else if (streq(json_get_str(auth, "method"), "cert") &&
		 !json_object_get(server, "client_cert"))
		problem = "needs client_cert and client_key for auth \"cert\"";
	if (!problem)
		return 0;
	if (!body)
		return err_set(reader->err, "the environment's %s %s",
			       json_get_str(server, "provider"), problem);
	return reader_fail(reader, body->name_place, "%s %s", body->name, problem);
}

json_t *server_read(struct reader *reader, const struct node *block, enum provider_kind provider,
		    char *const *environment)
{
	const struct node *body = block ? reader_only_body(reader, block) : NULL;
	AUTO_JSON json_t *server = json_pack("{s:s}", "provider", provider_name(provider));
	AUTO_JSON json_t *auth = NULL;

	if (block && (!body || reader_body(reader, body, &schemas[provider], server) < 0 ||
		      login_read(reader, body, provider, &auth) < 0))
		return NULL;
	if ((!body || (!body->first && provider == PROVIDER_VAULT)) &&
	    !get_setting(environment, provider, "ADDR").value &&
	    !(provider == PROVIDER_VAULT && get_setting(environment, provider, "AGENT_ADDR").value))
		return json_null();
	json_object_update(server, json_object_get(server, "retry"));
	json_object_del(server, "retry");
	if (fill_server(server, provider, environment, reader->err) < 0)
		return NULL;
	if (provider == PROVIDER_NOMAD && !json_object_get(server, "addresses"))
		json_object_set_new(server, "addresses", parse_addresses(NOMAD_DEFAULT_ADDRESS));
	if (!auth || lacks_token(auth)) {
		json_decref(auth);
		auth = default_auth(provider, environment, reader->err);
	}
	if (!auth || check_server(reader, body, server, auth) < 0)
		return NULL;
	return json_pack("{s:O, s:O}", "server", server, "auth", auth);
}

json_t *server_task_login(struct reader *reader, const struct node *node)
{
	enum provider_kind provider = streq(node->name, "vault") ? PROVIDER_VAULT : PROVIDER_NOMAD;
	const struct node *body = reader_only_body(reader, node);
	AUTO_JSON json_t *server = json_object(), *auth = NULL;

	if (!body || reader_body(reader, body, &schemas[provider], server) < 0 ||
	    login_read(reader, body, provider, &auth) < 0)
		return NULL;
	if (json_object_size(server)) {
		reader_fail(reader, body->name_place,
			    "a task's %s block holds only its login; the server's settings go in "
			    "the top-level one",
			    node->name);
		return NULL;
	}
	if (lacks_token(auth)) {
		reader_fail(reader, body->name_place, "a task's auth \"token\" needs file");
		return NULL;
	}
	return auth ? json_incref(auth) : json_null();
}
