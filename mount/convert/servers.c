/* The `vault`, `consul` and `nomad` blocks. */
#include "mount/convert/conversion.h"

#include <string.h>

static const struct value_rule vault_rules[] = {
	{ "vault.namespace", "namespace", VALUE_TEXT },
	{ METHOD "namespace", "namespace", VALUE_TEXT },
{ METHOD_CONFIG "ca_cert", "ca_cert", VALUE_PATH },
	{ "vault.ca_cert", "ca_cert", VALUE_PATH },
	{ "vault.ssl.ca_cert", "ca_cert", VALUE_PATH },
	{ "vault.ca_path", "ca_path", VALUE_PATH },
	{ "vault.ssl.ca_path", "ca_path", VALUE_PATH },
	{ METHOD_CONFIG "client_cert", "client_cert", VALUE_PATH },
	{ "vault.client_cert", "client_cert", VALUE_PATH },
	{ "vault.ssl.cert", "client_cert", VALUE_PATH },
	{ METHOD_CONFIG "client_key", "client_key", VALUE_PATH },
	{ "vault.client_key", "client_key", VALUE_PATH },
	{ "vault.ssl.key", "client_key", VALUE_PATH },
	{ "vault.tls_server_name", "tls_server_name", VALUE_TEXT },
	{ "vault.ssl.server_name", "tls_server_name", VALUE_TEXT },
	{ "vault.tls_skip_verify", "tls_skip_verify", VALUE_BOOL },
	{ "vault.ssl.verify", "tls_skip_verify", VALUE_NEGATED },
	{ 0 },
}, vault_retry_rules[] = {
	{ METHOD "min_backoff", "backoff", VALUE_INTERVAL },
	{ "vault.retry.backoff", "backoff", VALUE_INTERVAL },
	{ METHOD "max_backoff", "max_backoff", VALUE_INTERVAL },
	{ "vault.retry.max_backoff", "max_backoff", VALUE_INTERVAL },
	{ 0 },
};

/* Those of Consul and Nomad. */
static const struct value_rule rules[] = {
	{ "namespace", "namespace", VALUE_TEXT },
	{ "token_file", "token_file", VALUE_PATH },
	{ "ssl.ca_cert", "ca_cert", VALUE_PATH },
	{ "ssl.ca_path", "ca_path", VALUE_PATH },
	{ "ssl.cert", "client_cert", VALUE_PATH },
	{ "ssl.key", "client_key", VALUE_PATH },
	{ "ssl.server_name", "tls_server_name", VALUE_TEXT },
	{ "ssl.verify", "tls_skip_verify", VALUE_NEGATED },
	{ 0 },
}, retry_rules[] = {
	{ "retry.backoff", "backoff", VALUE_INTERVAL },
	{ "retry.max_backoff", "max_backoff", VALUE_INTERVAL },
	{ 0 },
};

/* A placeholder for some other tool to fill in is none, and nor is one with a password. */
static bool is_url(const char *text)
{
	const char *host = str_after(text, "https://");

	host = host ? host : str_after(text, "http://");
	return (host ? !strchr("/:", *host) : !!str_after(text, "unix:///")) &&
	       !strpbrk(text, " @?#,${}<>");
}

/* Returns whether there is one. `scheme` is for an address without. */
static bool write_address(struct conversion *conversion, const char *path, const char *scheme)
{
	const char *given = value_take(conversion, &conversion->top, path, VALUE_TEXT);
	AUTO_FREE char *address =
		given ? xasprintf("%s%s", strstr(given, "://") ? "" : scheme, given) : NULL;

	if (!address)
		return false;
	if (is_url(address))
		hcl_string(&conversion->out, "address", address);
	else
		left_note(conversion, keys_find(&conversion->top, path),
			  "%s cannot move: it is not a plain URL", path);
	return is_url(address);
}

static void write_retry(struct conversion *conversion, const char *prefix,
			const struct value_rule *retry)
{
	for (const struct value_rule *rule = retry; rule->from; rule++) {
		AUTO_FREE char *path = xasprintf("%s%s", prefix, rule->from);

		if (!keys_find(&conversion->top, path))
			continue;
		hcl_open(&conversion->out, "retry", NULL);
		value_move(conversion, &conversion->top, prefix, retry);
		hcl_close(&conversion->out);
		return;
	}
}

void servers_write_vault(struct conversion *conversion)
{
	struct keys *top = &conversion->top;
	struct hcl *out = &conversion->out;

	hcl_gap(out);
	hcl_open(out, "vault", NULL);
	/* Without an address, leasefs would ask its embedded store. */
	if (!write_address(conversion, "vault.address", "")) {
		hcl_comment(out, "The daemon takes its variables from /etc/default/leasefs.");
		hcl_literal(out, "address", "\"${VAULT_ADDR}\"");
	}
	keys_take(top, "vault.ssl.enabled");  /* the address says so */
	keys_take(top, "vault.unwrap_token"); /* leasefs asks Vault */
	value_move(conversion, top, "", vault_rules);
	write_retry(conversion, "", vault_retry_rules);
	hcl_close(out);
}

void servers_write_other(struct conversion *conversion, const char *name, bool is_asked)
{
	AUTO_FREE char *prefix = xasprintf("%s.", name), *ssl = xasprintf("%s.ssl.", name);
	AUTO_FREE char *address = xasprintf("%saddress", prefix),
		       *enabled = xasprintf("%senabled", ssl);
	struct keys *top = &conversion->top;
	bool has_tls = keys_find(top, enabled) ? value_take_true(conversion, top, enabled)
					       : keys_have(top, ssl);

	if (!is_asked && !keys_have(top, prefix) && !keys_find(top, name))
		return;
	hcl_gap(&conversion->out);
	hcl_open(&conversion->out, name, NULL);
	/* Once, the address stood for the block. */
	write_address(conversion, keys_find(top, name) ? name : address,
		      has_tls ? "https://" : "http://");
	value_move(conversion, top, prefix, rules);
	write_retry(conversion, prefix, retry_rules);
	left_note_rest(conversion, top, prefix);
	hcl_close(&conversion->out);
}
