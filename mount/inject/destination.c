/* Where Nomad puts a file that a job names. */
#include "mount/inject/task.h"

#include <string.h>

#define LONGEST_PATH 4096

/* A value in `env` may refer to Nomad's own variables, which are left for the next step. */
static void substitute_env(const struct job_task *task, const char *text, struct buf *out)
{
	size_t len;

	for (const char *at; out->len < LONGEST_PATH && (at = reference_find(text, &len));
	     text = at + len + 3) {
		AUTO_FREE char *name = xmemdup(at + 2, len);
		const char *value = json_get_str(json_object_get(task->json, "Env"), name);

		buf_add(out, text, (size_t)(at - text) + (value ? 0 : len + 3));
		buf_add_str(out, value ? value : "");
	}
	buf_add_str(out, text);
}

/* Even an absolute path starts at the task's directory. The result starts at the allocation's. */
static char *from_allocation(const struct job_task *task, const char *path)
{
	static const struct {
		const char *variable, *directory;
	} directories[] = {
		{ "${NOMAD_SECRETS_DIR}", "secrets" },
		{ "${NOMAD_TASK_DIR}", "local" },
		{ "${NOMAD_ALLOC_DIR}", "../alloc" },
	};

	for (size_t i = 0; i < ARRAY_LEN(directories); i++)
		if (str_after(path, directories[i].variable))
			return xasprintf("%s/%s%s", task->name, directories[i].directory,
					 str_after(path, directories[i].variable));
	return xasprintf("%s/%s", task->name, path);
}

/* False if it leads above its start. */
static bool clean(char *path, struct buf *out)
{
	for (const char *part; (part = strsep(&path, "/"));) {
		if (streq(part, "..") && !out->len)
			return false;
		if (streq(part, ".."))
			buf_truncate(out, (size_t)(strrchr(buf_str(out), '/') - buf_str(out)));
		else if (*part && !streq(part, "."))
			buf_printf(out, "/%s", part);
	}
	return true;
}

/* Metadata may hold anything, a leading slash or ".." too. */
static bool has_only_plain_references(const char *path)
{
	size_t len;

	for (const char *at = path; (at = reference_find(at, &len)); at += len + 3) {
		const char *name = at + 2;

		if (!reference_is_nomads(name) || str_after(name, "meta.") ||
		    str_after(name, "NOMAD_META_") || str_after(name, "secret.") ||
		    memmem(name, len + 1, "_DIR}", 5) || (at > path && at[-1] == '$'))
			return false;
	}
	return true;
}

char *destination_resolve(const struct job_task *task, const char *destination)
{
	AUTO_FREE char *own = xasprintf("/%s/", task->name), *whole = NULL;
	AUTO_BUF struct buf expanded = { 0 }, path = { 0 };
	const char *rest;

	substitute_env(task, destination, &expanded);
	whole = from_allocation(task, buf_str(&expanded));
	if (expanded.len >= LONGEST_PATH || !clean(whole, &path))
		return NULL;
	rest = str_after(buf_str(&path), "/alloc/") ? path.data + 1
						    : str_after(buf_str(&path), own);
	return rest && has_only_plain_references(rest) ? xstrdup(rest) : NULL;
}

char *destination_of_identity(const struct job_task *task, const char *name)
{
	const char *path = member_text(task_identity(task, name), "Filepath");
	AUTO_FREE char *resolved = destination_resolve(task, path);

	if (!*path)
		return name ? xasprintf("/secrets/nomad_%s.jwt", name)
			    : xstrdup("/secrets/nomad_token");
	if (!resolved || strchr(path, '$') ||
	    (task->driver != DRIVER_EXEC && !str_after(resolved, "secrets/") &&
	     !str_after(resolved, "local/")))
		return NULL;
	return xasprintf("/%s", resolved);
}
