#include "backend/provider/vault_path.h"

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

bool vault_route(struct vault_route *route, const struct query *query, struct vault_mount mount)
{
	size_t len = name_len(query->path, mount);
	AUTO_FREE char *name = xmemdup(query->path, len - (len && query->path[len - 1] == '/'));
	const char *parameters = query->path + len, *rest = name + mount.len;
	bool kv2 = mount.engine == VAULT_ENGINE_KV2;
	struct buf target = { 0 };

	*route = (struct vault_route){ 0 };
	if (!http_path_is_plain(name))
		return false;
	route->path = xasprintf("%.*s%s%s", (int)mount.len, name,
				kv2 ? kv2_infix(rest, query->kind) : "", rest);
	route->shown = xasprintf("%s%s", route->path, parameters);
	route->versioned = kv2 && starts_with(route->path + mount.len, "/data", 5);
	route->may_mint = may_mint(rest, query->kind, mount.engine);
	http_add_encoded(&target, route->path, strlen(route->path), "/");
	if (query->kind == QUERY_LIST)
		buf_add_str(&target, "/?list=true");
	if (*parameters) {
		buf_add_char(&target, query->kind == QUERY_LIST ? '&' : '?');
		http_add_encoded(&target, parameters + 1, strlen(parameters + 1), "=&");
	}
	route->target = buf_take(&target);
	return true;
}

void vault_route_free(struct vault_route *route)
{
	free(route->path);
	free(route->shown);
	free(route->target);
	*route = (struct vault_route){ 0 };
}
