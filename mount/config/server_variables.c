/* The variables that fill in what a provider's block leaves out. */
#include "mount/config/reader.h"

#include "backend/base/file.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

static json_t *parse_addresses(const char *text)
{
	return json_pack("[o]", convert_server_address(text));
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

bool server_variables_have_address(const struct provider_type *type, char *const *environment)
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

int server_variables_fill(json_t *server, const struct provider_type *type,
			  char *const *environment, struct err *err)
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

json_t *server_variables_auth(const struct provider_type *type, char *const *environment,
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
