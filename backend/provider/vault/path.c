#include "backend/provider/vault/path.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>

/* Whether `path` starts with the whole segments in the `len` bytes of `prefix`. */
static bool starts_with(const char *path, const char *prefix, size_t len)
{
	return len && strncmp(path, prefix, len) == 0 && (path[len] == '/' || !path[len]);
}

static const char *next_segment(const char *path)
{
	const char *slash = strchr(path, '/');

	return slash ? slash + 1 : NULL;
}

/* Either of the two may carry a namespace in front that the other lacks. */
static size_t mount_len(const char *mount, const char *path)
{
	size_t len = strlen(mount);

	len -= len && mount[len - 1] == '/';
	for (const char *tail = mount; tail && tail < mount + len; tail = next_segment(tail))
		if (starts_with(path, tail, len - (size_t)(tail - mount)))
			return len - (size_t)(tail - mount);
	for (const char *tail = path; tail; tail = next_segment(tail))
		if (starts_with(tail, mount, len))
			return (size_t)(tail - path) + len;
	return 0;
}

struct vault_mount vault_mount_from(const json_t *body, const char *path)
{
	const json_t *data = json_object_get(body, "data");
	const char *mount = json_get_str(data, "path"), *type = json_get_str(data, "type");
	const char *version = json_get_str(json_object_get(data, "options"), "version");
	AUTO_FREE char *bare = xmemdup(path, vault_path_len(path));
	struct vault_mount found = { .len = mount && type ? mount_len(mount, bare) : 0 };

	if (!found.len)
		found.engine = VAULT_ENGINE_UNKNOWN;
	else if (streq(type, "kv") || streq(type, "generic") || streq(type, "cubbyhole"))
		found.engine = streq(version, "2") ? VAULT_ENGINE_KV2 : VAULT_ENGINE_KV1;
	else
		found.engine = VAULT_ENGINE_OTHER;
	return found;
}

size_t vault_path_len(const char *path)
{
	const char *mark = strrchr(path, '?');

	return mark && str_after(mark, "?version=") && !strchr(mark, '/') ? (size_t)(mark - path)
									  : strlen(path);
}

/* A stored secret's name may hold a '?'. Other engines take parameters there, as in "?ttl=1h". */
static size_t name_len(const char *path, struct vault_mount mount)
{
	const char *mark = strchr(path + mount.len, '?');

	if (mount.engine == VAULT_ENGINE_OTHER && mark && strchr(mark, '='))
		return (size_t)(mark - path);
	return vault_path_len(path);
}

/* What goes between a KV v2 mount and `rest`, which is empty or starts with a slash. */
static const char *kv2_infix(const char *rest, enum query_kind kind)
{
	if (kind == QUERY_LIST)
		return starts_with(rest, "/metadata", 9) ? "" : "/metadata";
	if (str_after(rest, "/data/") || str_after(rest, "/metadata/") ||
	    str_after(rest, "/subkeys/"))
		return "";
	return "/data";
}

static bool may_mint(const char *rest, enum query_kind kind, enum vault_engine engine)
{
	if (kind != QUERY_READ)
		return kind == QUERY_WRITE;
	return engine != VAULT_ENGINE_KV1 && engine != VAULT_ENGINE_KV2 &&
	       !(engine == VAULT_ENGINE_OTHER && str_after(rest, "/static-cred"));
}

/* What pki, ssh and identity give to anybody. */
static bool is_published(const char *path)
{
	static const char *const patterns[] = {
		"*/ca",           "*/ca/pem",        "*/ca_chain",
		"*/crl",          "*/crl/*",         "*/cert/*",
		"*/issuer/*/pem", "*/issuer/*/der",  "*/issuer/*/json",
		"*/public_key",   "*/.well-known/*",
	};

	for (size_t i = 0; i < ARRAY_LEN(patterns); i++)
		if (fnmatch(patterns[i], path, 0) == 0)
			return !strstr(path, "creds/") && !strstr(path, "/sts/");
	return false;
}

static enum vault_raw raw_at(const char *path, enum query_kind kind, enum vault_engine engine)
{
	if (kind == QUERY_LIST || engine == VAULT_ENGINE_KV1 || engine == VAULT_ENGINE_KV2)
		return VAULT_NEVER_RAW;
	return kind == QUERY_READ && is_published(path) ? VAULT_PUBLISHED : VAULT_RAW_BY_TYPE;
}

static bool route_to(struct vault_route *route, const char *name, const char *parameters,
		     enum query_kind kind, struct vault_mount mount)
{
	const char *rest = name + mount.len;
	bool kv2 = mount.engine == VAULT_ENGINE_KV2;
	struct buf target = { 0 };

	if (!http_path_is_plain(name))
		return false;
	route->path =
		xasprintf("%.*s%s%s", (int)mount.len, name, kv2 ? kv2_infix(rest, kind) : "", rest);
	route->shown = xasprintf("%s%s", route->path, parameters);
	route->versioned = kv2 && starts_with(route->path + mount.len, "/data", 5);
	route->may_mint = may_mint(rest, kind, mount.engine);
	route->raw = raw_at(name, kind, mount.engine);
	http_add_encoded(&target, route->path, strlen(route->path), "/");
	if (kind == QUERY_LIST)
		buf_add_str(&target, "/?list=true");
	if (*parameters) {
		buf_add_char(&target, kind == QUERY_LIST ? '&' : '?');
		http_add_encoded(&target, parameters + 1, strlen(parameters + 1), "=&");
	}
	route->target = buf_take(&target);
	return true;
}

bool vault_route(struct vault_route *route, const struct query *query, struct vault_mount mount)
{
	size_t len = name_len(query->path, mount);
	AUTO_FREE char *name = xmemdup(query->path, len - (len && query->path[len - 1] == '/'));

	*route = (struct vault_route){ 0 };
	return route_to(route, name, query->path + len, query->kind, mount);
}

bool vault_route_decoded(struct vault_route *route, const struct query *query,
			 struct vault_mount mount)
{
	size_t len = name_len(query->path, mount);
	AUTO_BUF struct buf name = { 0 };

	*route = (struct vault_route){ 0 };
	buf_add(&name, query->path, mount.len);
	for (const char *at = query->path + mount.len; at < query->path + len; at++) {
		char byte = *at;

		if (byte == '%') {
			if (!isxdigit((unsigned char)at[1]) || !isxdigit((unsigned char)at[2]))
				return false;
			byte = (char)strtol((char[]){ at[1], at[2], '\0' }, NULL, 16);
			at += 2;
		}
		buf_add_char(&name, byte);
	}
	return name.len < len && strlen(buf_str(&name)) == name.len &&
	       route_to(route, buf_str(&name), query->path + len, query->kind, mount);
}

void vault_route_free(struct vault_route *route)
{
	free(route->path);
	free(route->shown);
	free(route->target);
	*route = (struct vault_route){ 0 };
}
