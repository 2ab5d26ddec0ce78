#include "mount/runtime/bundle.h"

#include "backend/base/text.h"
#include "mount/ipc/protocol.h"

#include <argz.h>
#include <string.h>

#define HOST_DIRECTORY BUNDLE_DIRECTORY "/host"
#define TASK_DIRECTORY BUNDLE_DIRECTORY "/task"

static json_t *of_process(const json_t *config, const char *member)
{
	return json_object_get(json_object_get(config, "process"), member);
}

static const char *word_at(const json_t *array, size_t index)
{
	const json_t *word = json_array_get(array, index);

	return json_is_string(word) && !json_digits(word) ? json_string_value(word) : "";
}

/* The last one counts. NULL if it is not set. */
static const char *variable(const json_t *environment, const char *name)
{
	for (size_t i = json_array_size(environment); i-- > 0;) {
		const char *rest = str_after(word_at(environment, i), name);

		if (rest && *rest == '=')
			return rest + 1;
	}
	return NULL;
}

static const char *setting(const json_t *config, const char *name)
{
	const char *value = variable(of_process(config, "env"), name);

	return value && *value ? value : NULL;
}

enum bundle_kind bundle_kind(const json_t *config)
{
	if (setting(config, "LEASEFS_SPEC"))
		return BUNDLE_REGISTERS;
	return setting(config, "LEASEFS_DIR") ? BUNDLE_BOUND : BUNDLE_OTHER;
}

/* The engine's own init stays the first process. */
static size_t command_start(const json_t *args)
{
	static const char *const inits[] = { "/sbin/docker-init", "/run/podman-init", "/dev/init" };

	for (size_t i = 0; i < ARRAY_LEN(inits); i++)
		if (streq(word_at(args, 0), inits[i]) && streq(word_at(args, 1), "--"))
			return 2;
	return 0;
}

bool bundle_has_notifier(const json_t *config)
{
	const json_t *args = of_process(config, "args");

	return streq(word_at(args, command_start(args)), BUNDLE_NOTIFIER);
}

static json_t *tmpfs(const char *destination, const char *mode, int64_t uid, int64_t gid)
{
	return json_pack("{s:s, s:s, s:s, s:[s, s, s, s, o, o]}", "destination", destination,
			 "type", "tmpfs", "source", "tmpfs", "options", "nosuid", "nodev",
			 "size=16k", mode, json_sprintf("uid=%lld", (long long)uid),
			 json_sprintf("gid=%lld", (long long)gid));
}

static json_t *bind(const char *destination, const char *source)
{
	return json_pack("{s:s, s:s, s:o, s:[s, s, s, s, s]}", "destination", destination, "type",
			 "bind", "source", json_text(source), "options", "bind", "ro", "nosuid",
			 "nodev", "private");
}

/* Last, and in a tmpfs of their own, so that nothing of the container's covers or redirects them.
 */
static void add_mounts(json_t *config, const char *notifier)
{
	json_t *mounts = json_object_get(config, "mounts");
	const json_t *user = of_process(config, "user");

	if (!json_is_array(mounts))
		json_object_set_new(config, "mounts", mounts = json_array());
	json_array_append_new(mounts, tmpfs(BUNDLE_DIRECTORY, "mode=755", 0, 0));
	json_array_append_new(mounts, bind(BUNDLE_NOTIFIER, notifier));
	if (bundle_kind(config) != BUNDLE_REGISTERS)
		return;
	json_array_append_new(mounts, bind(HOST_DIRECTORY, SANDBOX_DIRECTORY));
	json_array_append_new(mounts,
			      tmpfs(TASK_DIRECTORY, "mode=700", json_get_int(user, "uid", 0),
				    json_get_int(user, "gid", 0)));
}

/* An init, such as s6-overlay's or systemd, works only as the first process. */
static bool must_be_first(const json_t *config)
{
	const char *program = word_at(of_process(config, "args"), 0);

	return streq(program, "/init") || streq(program, "/sbin/init") ||
	       setting(config, "LEASEFS_KEEP_PID");
}

static json_t *notifier_words(const json_t *config)
{
	json_t *words;

	if (bundle_kind(config) == BUNDLE_REGISTERS)
		words = json_pack("[s, s, s, s, s, s, s]", BUNDLE_NOTIFIER, "--socket",
				  HOST_DIRECTORY "/" SANDBOX_SOCKET_NAME, "--at", TASK_DIRECTORY,
				  "--spec", setting(config, "LEASEFS_SPEC"));
	else
		words = json_pack("[s, s, s]", BUNDLE_NOTIFIER, "--dir",
				  setting(config, "LEASEFS_DIR"));
	if (must_be_first(config))
		json_array_append_new(words, json_string("--keep-pid"));
	if (setting(config, "LEASEFS_EXPAND"))
		json_array_append_new(words, json_string("--expand"));
	json_array_append_new(words, json_string("--share-variables"));
	json_array_append_new(words, json_string("--"));
	return words;
}

int bundle_add_notifier(json_t *config, const char *notifier, struct err *err)
{
	json_t *args = of_process(config, "args"), *word;
	AUTO_JSON json_t *words = notifier_words(config);
	size_t start = command_start(args), i;

	if (json_array_size(args) <= start)
		return err_set(err, "the container has no command");
	json_array_foreach(words, i, word)
		json_array_insert(args, start + i, word);
	add_mounts(config, notifier);
	return 0;
}

static void unset(json_t *environment, const char *name)
{
	for (size_t i = json_array_size(environment); i-- > 0;) {
		const char *rest = str_after(word_at(environment, i), name);

		if (rest && *rest == '=')
			json_array_remove(environment, i);
	}
}

void bundle_add_variables(json_t *process, const json_t *config, const struct buf *variables)
{
	AUTO_JSON json_t *given = json_copy(json_object_get(process, "env"));
	json_t *environment = json_is_array(given) ? json_copy(given) : json_array();

	for (const char *at = NULL; (at = argz_next(variables->data, variables->len, at));) {
		AUTO_FREE char *name = xmemdup(at, strcspn(at, "="));
		const char *own = variable(given, name);

		if (!*name || !at[strlen(name)] ||
		    (own && !streq(own, variable(of_process(config, "env"), name))))
			continue;
		unset(environment, name);
		/* JSON cannot carry other bytes, and no variable is better than an altered one. */
		if (text_is_utf8(at, strlen(at)))
			json_array_append_new(environment, json_string(at));
	}
	json_object_set_new(process, "env", environment);
}
