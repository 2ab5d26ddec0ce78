/* Users and groups. Each is looked up once a load, since the database may be across a network. */
#include "mount/config/reader.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <string.h>

enum { FIRST_SCRATCH = 4096, LAST_SCRATCH = 64 << 20 };

/* `id` is negative unless `name` is a number. Returns an errno. */
typedef int finder(const char *name, int64_t id, char *scratch, size_t size, json_t **found);

static int find_user(const char *name, int64_t id, char *scratch, size_t size, json_t **found)
{
	struct passwd storage, *user = NULL;
	int code = id < 0 ? getpwnam_r(name, &storage, scratch, size, &user)
			  : getpwuid_r((uid_t)id, &storage, scratch, size, &user);

	if (user)
		*found = json_pack("{s:I, s:I, s:o*}", "uid", (json_int_t)user->pw_uid, "gid",
				   (json_int_t)user->pw_gid, "user", json_string(user->pw_name));
	else if (id >= 0 && code != ERANGE)
		*found = json_pack("{s:I, s:I}", "uid", (json_int_t)id, "gid", (json_int_t)id);
	return code;
}

static int find_group(const char *name, int64_t id, char *scratch, size_t size, json_t **found)
{
	struct group storage, *group = NULL;
	int code = id < 0 ? getgrnam_r(name, &storage, scratch, size, &group) : 0;

	if (group || id >= 0)
		*found = json_integer(group ? group->gr_gid : id);
	return code;
}

static int64_t parse_id(const char *name)
{
	long long id = name[strspn(name, "0123456789")] ? -1 : strtoll(name, NULL, 10);

	return id < UINT32_MAX ? id : -1;
}

static json_t *look_up(struct reader *reader, const struct item *item, struct map *cache,
		       finder *find, const char *kind)
{
	AUTO_JSON json_t *text = convert_name(reader, item);
	const char *name = json_string_value(text);
	json_t *found = name ? map_get_str(cache, name) : NULL;
	int code = ERANGE;

	if (!name || found)
		return json_incref(found);
	/* Nomad's way to leave an owner unset. */
	if (streq(name, "-1"))
		return json_null();
	for (size_t size = FIRST_SCRATCH; code == ERANGE && size <= LAST_SCRATCH; size *= 4) {
		AUTO_FREE char *scratch = xcalloc(size, 1);

		code = find(name, parse_id(name), scratch, size, &found);
	}
	if (found)
		map_put_str(cache, name, found);
	else if (code && code != ENOENT)
		reader_fail(reader, item->place, "cannot look up %s \"%.64s\": %s", kind, name,
			    strerrordesc_np(code));
	else
		reader_fail(reader, item->place, "this host has no %s \"%.64s\"", kind, name);
	return json_incref(found);
}

json_t *account_user(struct reader *reader, const struct item *item)
{
	return look_up(reader, item, &reader->users, find_user, "user");
}

/* The number that the host knows for one of the sandbox's own. */
static json_t *map_id(struct reader *reader, const struct item *item, const char *map)
{
	AUTO_JSON json_t *text = convert_name(reader, item);
	const char *name = json_string_value(text);
	int64_t id = name ? parse_id(name) : -1;

	if (!name || streq(name, "-1"))
		return name ? json_null() : NULL;
	if (id < 0)
		return reader_expected(reader, item,
				       "a number: a sandbox cannot name the host's accounts");
	if (!map)
		return json_integer(id);
	for (char *end;; map = end) {
		int64_t inside = strtoll(map, &end, 10), outside = strtoll(end, &end, 10);
		int64_t count = strtoll(end, &end, 10);

		if (id >= inside && id - inside < count)
			return json_integer(outside + id - inside);
		if (!count)
			break;
	}
	reader_fail(reader, item->place,
		    "a sandbox cannot name %s %s, which its user namespace lacks", item->name,
		    name);
	return NULL;
}

json_t *account_uid(struct reader *reader, const struct item *item)
{
	AUTO_JSON json_t *user = reader->sandbox ? map_id(reader, item, reader->sandbox->uid_map)
						 : account_user(reader, item);

	return json_incref(json_is_object(user) ? json_object_get(user, "uid") : user);
}

json_t *account_group(struct reader *reader, const struct item *item)
{
	if (reader->sandbox)
		return map_id(reader, item, reader->sandbox->gid_map);
	return look_up(reader, item, &reader->groups, find_group, "group");
}
