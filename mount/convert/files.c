/* A file on the host becomes a file of the task, and a copy at the old path. */
#include "mount/convert/conversion.h"

#include "backend/base/text.h"
#include "fs/task/spec.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

enum { LONGEST_NAME = 200, PERMISSIONS = 0777 };

static const struct kind {
	const char *path, *mode;
	mode_t default_mode;
	bool keeps_mode; /* of the file that it replaces */
	struct value_rule user[3], group[3];
} template_kind = {
	"destination",
	"perms",
	0644,
	true,
	{ { "user", "user", VALUE_TEXT }, { "uid", "user", VALUE_TEXT } },
	{ { "group", "group", VALUE_TEXT }, { "gid", "group", VALUE_TEXT } },
}, sink_kind = {
	"config.path",
	"config.mode",
	0640,
	false,
	{ { "config.owner", "user", VALUE_TEXT }, { "config.uid", "user", VALUE_TEXT } },
	{ { "config.group", "group", VALUE_TEXT }, { "config.gid", "group", VALUE_TEXT } },
};

void files_write_name(struct conversion *conversion, const char *wanted)
{
	const char *name = strrchr(wanted, '/') ? strrchr(wanted, '/') + 1 : wanted;

	if (strlen(name) > LONGEST_NAME || streq(name, ".") || task_spec_path_problem(name))
		name = "file";
	for (const char *stem = name; map_get_str(&conversion->names, name);)
		name = value_keep(conversion, xasprintf("%s.%zu", stem, ++conversion->renamed));
	map_put_str(&conversion->names, name, conversion);
	hcl_string(&conversion->out, "destination", name);
}

/* A string is octal, but a number is Go's: 0644, and 420 too. Zero if it is unset. */
static mode_t take_mode(struct conversion *conversion, struct keys *keys, const char *path)
{
	const char *text = value_take(conversion, keys, path, VALUE_TEXT);
	const struct item *item = keys_find(keys, path);
	char *end;
	long mode;

	if (!text)
		return 0;
	mode = strtol(text, &end, item->kind == ITEM_NUMBER ? 0 : 8);
	if (*end || mode < 0 || mode > 07777)
		value_refuse(conversion, item, "a mode such as \"0640\"");
	else if (item->kind == ITEM_NUMBER && *text != '0' && !strpbrk(text, "89") &&
		 (mode & ~0644))
		left_note(conversion, item,
			  "%s has no leading zero, so the Agent reads it as decimal; check the "
			  "mode that this gives",
			  path);
	else if (mode & ~PERMISSIONS)
		left_note(conversion, item,
			  "%s cannot move whole: a copy is never setuid, setgid or sticky", path);
	return (mode_t)mode & PERMISSIONS;
}

/* Root needs no naming, as it is root that makes the copies unless the caller does. */
static void write_owner(struct conversion *conversion, struct keys *keys,
			const struct value_rule *rules, unsigned present)
{
	char number[16];

	snprintf(number, sizeof(number), "%u", present);
	if (keys_find(keys, rules[0].from) || keys_find(keys, rules[1].from))
		value_move(conversion, keys, "", rules);
	else if (present)
		hcl_literal(&conversion->out, rules->to, number);
}

static const char *claim(struct conversion *conversion, const char *path)
{
	const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;

	if (isalpha((unsigned char)*path) && path[1] == ':')
		return "its path is one of Windows";
	if (!*name || streq(name, ".") || streq(name, ".."))
		return "its path is a directory's";
	if (str_after(path, "/proc/") ||
	    (str_after(path, "/dev/") && !str_after(path, "/dev/shm/")))
		return "its path is not a regular file's";
	if (map_put_str(&conversion->destinations, str_after(path, "./") ? path + 2 : path,
			conversion))
		return "another block writes the same file";
	return NULL;
}

const char *files_write_copy(struct conversion *conversion, struct keys *keys, bool is_sink)
{
	const struct kind *kind = is_sink ? &sink_kind : &template_kind;
	const char *path = value_take(conversion, keys, kind->path, VALUE_PATH);
	mode_t mode = take_mode(conversion, keys, kind->mode);
	bool is_discarded = streq(path, "/dev/null");
	struct stat present;
	char octal[8];

	if (!path || conversion->options->stat(path, &present) < 0 || !S_ISREG(present.st_mode))
		present = (struct stat){ .st_mode = kind->default_mode };
	if (!mode)
		mode = kind->keeps_mode ? present.st_mode : kind->default_mode;
	snprintf(octal, sizeof(octal), "%04o", mode & PERMISSIONS);
	files_write_name(conversion, path ? path : "file");
	if (path && !is_discarded)
		hcl_string(&conversion->out, "copy_to", path);
	hcl_string(&conversion->out, "perms", octal);
	write_owner(conversion, keys, kind->user, present.st_uid);
	write_owner(conversion, keys, kind->group, present.st_gid);
	return !path ? "it names no file to write" : is_discarded ? NULL : claim(conversion, path);
}

const char *files_write_written(struct conversion *conversion, const char *path)
{
	if (!text_is_printable(path))
		return "a path of writeToFile holds a control character";
	hcl_gap(&conversion->out);
	hcl_open(&conversion->out, "write_to_file", NULL);
	hcl_string(&conversion->out, "path", path);
	files_write_name(conversion, path);
	hcl_string(&conversion->out, "copy_to", value_path(conversion, path));
	hcl_close(&conversion->out);
	return claim(conversion, path);
}

static const char *find_sink_problem(struct conversion *conversion, struct keys *keys)
{
	static const char *const guards[] = { "wrap_ttl",   "dh_type", "dh_path",
					      "derive_key", "aad",     "aad_env_var" };
	const char *type = value_take(conversion, keys, "type", VALUE_TEXT);
	bool is_guarded = false;

	for (size_t i = 0; i < ARRAY_LEN(guards); i++)
		is_guarded |= value_take_any(conversion, keys, guards[i]);
	if (!type || strcasecmp(type, "file") != 0)
		return "a sink's type must be \"file\"";
	if (is_guarded)
		return "the sink is wrapped or encrypted, and leasefs would write the bare token";
	return conversion->has_login ? NULL : "a sink needs a login that moves";
}

void files_write_sink(struct conversion *conversion, struct keys *keys, const struct item *block)
{
	const char *problem = find_sink_problem(conversion, keys), *path_problem;
	size_t start = comments_open_block(conversion, block, "token");

	path_problem = files_write_copy(conversion, keys, true);
	hcl_string(&conversion->out, "change_mode", "noop");
	left_note_rest(conversion, keys, "");
	hcl_close(&conversion->out);
	left_settle(conversion, block, start, problem ? problem : path_problem);
}
