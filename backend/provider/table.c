#include "backend/provider/table.h"

#include "backend/base/text.h"
#include "backend/http/pem.h"
#include "backend/provider/credential.h"

#include <limits.h>
#include <string.h>

static const struct provider_type *const types[PROVIDER_KINDS] = {
#define PROVIDER(kind, type) [kind] = &(type),
#include "backend/provider/list.h"
#undef PROVIDER
};

const struct provider_type *provider_type(enum provider_kind provider)
{
	return types[provider];
}

const char *provider_name(enum provider_kind provider)
{
	return types[provider]->name;
}

bool provider_parse(const char *name, enum provider_kind *provider)
{
	for (*provider = 0; *provider < PROVIDER_KINDS; (*provider)++)
		if (streq(name, provider_name(*provider)))
			return true;
	return false;
}

struct provider *provider_open(json_t *server)
{
	enum provider_kind kind;

	if (!provider_parse(json_get_str(server, "provider"), &kind))
		kind = PROVIDER_LOCAL;
	return types[kind]->open(server);
}

struct lifetime provider_lifetime(const struct query *query, const json_t *value)
{
	const struct provider_type *type = types[query->provider];

	return type->lifetime ? type->lifetime(query, value) : (struct lifetime){ 0 };
}

enum provider_kind provider_default(const json_t *sources)
{
	for (enum provider_kind kind = 0; kind < PROVIDER_KINDS; kind++)
		if (types[kind]->is_default &&
		    (!sources || json_object_get(sources, types[kind]->name)))
			return kind;
	return PROVIDER_LOCAL;
}

const struct login_method *provider_login_of(enum provider_kind provider, const json_t *auth)
{
	return provider_login(types[provider], json_get_str(auth, "method"));
}

json_t *provider_anonymous_login(enum provider_kind provider)
{
	static json_t *logins[PROVIDER_KINDS];
	const char *token = types[provider]->anonymous_token;

	if (token && !logins[provider])
		logins[provider] = json_pack("{s:s, s:s}", "method", "token", "value", token);
	return logins[provider];
}

static bool is_fit_for_sandbox(const struct setting *row, const json_t *value)
{
	const char *text = json_string_value(value);

	if (row->type == SETTING_BOOL)
		return json_is_boolean(value);
	return row->type != SETTING_FILE && row->type != SETTING_DIRECTORY && text &&
	       strlen(text) == json_string_length(value) && strlen(text) < PATH_MAX &&
	       text_is_printable(text) &&
	       (row->type != SETTING_SERVER_PATH || setting_is_server_path(text));
}

bool provider_sandbox_login_is_valid(enum provider_kind provider, const json_t *auth)
{
	const struct login_method *login = provider_login_of(provider, auth);
	const char *value = json_get_str(auth, "value");
	size_t known = 2; /* the method and the value */

	if (!login || !login->in_sandbox || !value || !credential_is_token(value))
		return false;
	for (const struct setting *row = login->settings; row && row->name; row++)
		known += is_fit_for_sandbox(row, json_object_get(auth, row->name));
	return known == json_object_size(auth);
}

const char *provider_address(const json_t *server)
{
	const char *first =
		json_string_value(json_array_get(json_object_get(server, "addresses"), 0));

	return first ? first : json_get_str(server, "state_dir");
}

char *provider_why_unconfigured(enum provider_kind provider)
{
	const struct provider_type *type = types[provider];

	if (!type->logins)
		return xasprintf("the %s store is not available to this task", type->name);
	return xasprintf("%s is not configured: add a %s block or set %s", type->name, type->name,
			 type->address_variable);
}

char *provider_variable_alias(const struct provider_type *type, const char *name)
{
	return type->variable_alias ? xasprintf("%s%s", type->variable_alias, strchrnul(name, '_'))
				    : NULL;
}

static bool is_called(const char *variable, const char *pattern)
{
	size_t len = pattern ? strcspn(pattern, "*") : 0;

	return len && strncmp(variable, pattern, len) == 0 &&
	       (pattern[len] || variable[len] == '=');
}

static bool is_called_either(const char *variable, const struct provider_type *type,
			     const char *pattern)
{
	AUTO_FREE char *alias = provider_variable_alias(type, pattern);

	return is_called(variable, pattern) || is_called(variable, alias);
}

bool provider_withholds(const json_t *sources, const char *variable)
{
	for (enum provider_kind kind = 0; kind < PROVIDER_KINDS; kind++) {
		const struct provider_type *type = types[kind];
		const json_t *source = json_object_get(sources, type->name);

		if (type->shares_variables && (!source || json_get_bool(source, "incidental")))
			continue;
		if (type->token_variable && is_called_either(variable, type, type->token_variable))
			return true;
		for (const char *const *name = type->secret_variables; name && *name; name++)
			if (is_called_either(variable, type, *name))
				return true;
	}
	return false;
}

bool provider_is_credential(const char *variable)
{
	return provider_withholds(NULL, variable);
}

static void each_file(const struct setting *table, const json_t *json, host_file_found *found,
		      void *context)
{
	for (const struct setting *row = table; row && row->name; row++) {
		const char *path = json_get_str(json, row->name);

		if (path && (row->type == SETTING_FILE || row->type == SETTING_DIRECTORY))
			found(context, path,
			      row->type == SETTING_FILE ? HOST_FILE : HOST_DIRECTORY);
	}
}

static void each_named_file(const char *const *variables, host_file_found *found, void *context)
{
	for (; variables && *variables; variables++) {
		const char *path = getenv(*variables);

		if (path && *path == '/')
			found(context, path, HOST_FILE);
	}
}

void provider_each_file(enum provider_kind provider, const json_t *server, const json_t *auth,
			host_file_found *found, void *context)
{
	const struct login_method *login = provider_login_of(provider, auth);
	const json_t *address;
	size_t i;

	json_array_foreach(json_object_get(server, "addresses"), i, address)
		if (json_is_string(address) && str_after(json_string_value(address), "unix://"))
			found(context, str_after(json_string_value(address), "unix://"),
			      HOST_SOCKET);
	each_file(tls_settings, server, found, context);
	each_file(types[provider]->settings, server, found, context);
	each_file(login ? login->settings : NULL, auth, found, context);
	each_named_file(login ? login->file_variables : NULL, found, context);
	if (json_object_get(server, "addresses"))
		http_pem_each_system_file(found, context);
}
