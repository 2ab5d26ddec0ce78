#include "mount/config/reader.h"

#include "backend/base/limits.h"
#include "backend/base/well_known.h"
#include "fs/task/spec.h"

#include <string.h>
#include <unistd.h>

#define FROM_NOMAD "this is Nomad's; a leasefs task takes only the job's template blocks"

struct draft {
	json_t *task, *blocks, *origins;
	json_t *places;   /* the paths of links and copies */
	struct map names; /* of the blocks, to the items that give them */
	size_t secret_count;
};

static const struct attribute attributes[] = {
	{ "user", account_user, "account", .host_only = AN_OWNER },
	{ "group", account_group, .host_only = AN_OWNER },
	{ "uid", .host_only = AN_OWNER, .refusal = "a task takes user, by name or number" },
	{ "gid", .host_only = AN_OWNER, .refusal = "a task takes group, by name or number" },
	{ "startup_timeout", convert_interval, .key = "startup_timeout_ms" },
	{ "max_stale", convert_duration, .key = "max_stale_ms" },
	{ "refresh_interval", convert_refresh_interval, .key = "refresh_interval_ms" },
	{ "kill_signal", .convert = convert_signal },
	{ "kill_timeout", convert_duration, .key = "kill_timeout_ms" },
	{ "linger", convert_delay, .key = "linger_ms" },
	{ "env", .repeats = true },
	{ "secret", .repeats = true },
	{ "template", .repeats = true },
	{ "token", .repeats = true },
	{ "driver", .refusal = FROM_NOMAD },
	{ "config", .refusal = FROM_NOMAD },
	{ "resources", .refusal = FROM_NOMAD },
	{ 0 },
};

/* Each value sees those before it. A null is kept, to tell templates that no value is meant. */
static int read_env(struct reader *reader, const struct item *body, UNUSED void *context)
{
	for (const struct item *member = body->first; member; member = member->next) {
		if (member->kind == ITEM_NULL && !json_object_get(reader->env, member->name) &&
		    !json_object_get(reader->inherited, member->name))
			json_object_set_new(reader->env, member->name, json_null());
		if (item_is_ignored(member))
			continue;
		if (!*member->name || strchr(member->name, '='))
			return reader_fail(reader, member->name_place,
					   "a variable's name cannot be empty or hold =");
		if (json_get_str(reader->env, member->name))
			return reader_fail(reader, member->name_place, "%.64s is already set",
					   member->name);
		if (json_object_set_new(reader->env, member->name, convert_string(reader, member)) <
		    0)
			return -1;
	}
	return 0;
}

static json_t *encode_env(json_t *env)
{
	json_t *encoded = json_object(), *value;
	const char *name;

	json_object_foreach(env, name, value)
		json_object_set_new(
			encoded, name,
			task_spec_bytes(json_string_value(value), json_string_length(value)));
	return encoded;
}

static void store_env(struct reader *reader, json_t *task)
{
	if (json_object_size(reader->env))
		json_object_set(task, "env", reader->env);
	if (!json_object_size(reader->inherited))
		return;
	if (!reader->inherited_spec)
		reader->inherited_spec = encode_env(reader->inherited);
	json_object_set(task, "inherited", reader->inherited_spec);
}

/* A sandbox's files are nobody's until the daemon names their owner. */
static void store_owner(const struct reader *reader, json_t *task)
{
	json_t *account = json_object_get(task, "account"), *group = json_object_get(task, "group");

	json_object_set_new(task, "uid", json_integer(reader->sandbox ? NOBODY : geteuid()));
	json_object_set_new(task, "gid", json_integer(reader->sandbox ? NOBODY : getegid()));
	if (account) {
		json_object_update(task, account);
		json_object_set(task, "has_user", json_true());
	}
	if (group) {
		json_object_set(task, "gid", group);
		json_object_set(task, "has_group", json_true());
	}
	json_object_del(task, "account");
	json_object_del(task, "group");
}

static void store_logins(json_t *task)
{
	AUTO_JSON json_t *auth = json_object();

	for (enum provider_kind kind = 0; kind < PROVIDER_KINDS; kind++) {
		json_object_set(auth, provider_name(kind),
				json_object_get(task, provider_name(kind)));
		json_object_del(task, provider_name(kind));
	}
	if (json_object_size(auth))
		json_object_set(task, "auth", auth);
}

static int add_block(struct reader *reader, struct draft *draft, json_t *block,
		     const struct item *item)
{
	const char *name = json_get_str(block, "name");
	const struct item *earlier = map_put_str(&draft->names, name, (void *)item);

	json_array_append(draft->blocks, block);
	if (!earlier)
		return places_claim(reader, item, block, draft->places);
	if (earlier->name_place.line > item->name_place.line) {
		const struct item *later = earlier;

		earlier = item;
		item = later;
	}
	return reader_fail(
		reader, item->name_place, "the block on line %u also makes \"%.200s\"%s",
		earlier->name_place.line, name,
		json_object_get(block, "written")
			? "; give writeToFile's another destination, in a write_to_file block"
			: "");
}

static int require_login(struct reader *reader, const struct item *body, const json_t *task,
			 const char *provider)
{
	enum provider_kind kind;
	const struct provider_type *type =
		provider_type(provider_parse(provider, &kind) ? kind : 0);
	AUTO_FREE char *example = login_token_example(type);

	if (type->anonymous_token || json_object_get(json_object_get(task, "auth"), provider))
		return 0;
	return reader_fail(reader, body->name_place,
			   "a sandbox acts under its own identity; add %s { %s }", provider,
			   type->hints.own_login ? type->hints.own_login : example);
}

static int read_secret(struct reader *reader, const struct item *body, void *context)
{
	struct draft *draft = context;
	AUTO_JSON json_t *block = block_read_secret(reader, body);
	const char *provider = json_get_str(block, "provider");

	if (!block)
		return -1;
	if (++draft->secret_count > LIMIT_SECRETS_PER_TASK)
		return reader_fail(reader, body->name_place,
				   "more than the limit of %d secrets in one task",
				   LIMIT_SECRETS_PER_TASK);
	provider = provider ? provider : json_get_str(draft->task, "provider");
	if (reader->sandbox && require_login(reader, body, draft->task, provider) < 0)
		return -1;
	return add_block(reader, draft, block, body);
}

static int read_template(struct reader *reader, const struct item *body, void *context)
{
	struct draft *draft = context;
	AUTO_JSON json_t *origin = NULL, *own = block_read_template(reader, body, &origin);
	AUTO_JSON json_t *blocks = own ? written_files_read(reader, body, own, origin) : NULL;
	json_t *block;
	size_t i;

	json_array_foreach(blocks, i, block) {
		json_array_append(draft->origins, origin);
		if (add_block(reader, draft, block, item_find(body, "destination")) < 0)
			return -1;
	}
	return blocks ? 0 : -1;
}

static int read_token(struct reader *reader, const struct item *body, void *context)
{
	struct draft *draft = context;
	AUTO_JSON json_t *block = block_read_token(reader, body);

	if (block &&
	    !json_object_get(json_object_get(draft->task, "auth"), provider_name(PROVIDER_VAULT)))
		return reader_fail(reader, body->name_place,
				   "token needs the task's own login, as the host's token is never "
				   "given out; add vault { auth \"METHOD\" { … } } to the task");
	return block ? add_block(reader, draft, block, body) : -1;
}

static int check_ancestors(struct reader *reader, const struct draft *draft)
{
	json_t *block;
	size_t i;

	json_array_foreach(draft->blocks, i, block) {
		const char *name = json_get_str(block, "name");

		for (const char *slash = name; (slash = strchr(slash + 1, '/'));) {
			const struct item *above =
				map_get(&draft->names, name, (size_t)(slash - name));
			const struct item *below = above ? map_get_str(&draft->names, name) : NULL;

			if (below)
				return reader_fail(
					reader, below->name_place,
					"\"%.200s\" would lie inside \"%.*s\", which the "
					"block on line %u makes",
					name, (int)(slash - name), name, above->name_place.line);
		}
	}
	return 0;
}

static int read_blocks(struct reader *reader, const struct item *body, json_t *task)
{
	AUTO_JSON json_t *blocks = json_array(), *origins = json_array(), *places = json_object();
	struct draft draft = {
		.task = task, .blocks = blocks, .origins = origins, .places = places
	};
	bool failed = reader_each(reader, body, "secret", true, read_secret, &draft) < 0 ||
		      reader_each(reader, body, "template", false, read_template, &draft) < 0 ||
		      reader_each(reader, body, "token", false, read_token, &draft) < 0 ||
		      check_ancestors(reader, &draft) < 0;

	map_clear(&draft.names, NULL);
	json_object_set(task, "blocks", blocks);
	if (json_array_size(origins))
		json_object_set(task, "origins", origins);
	return failed ? -1 : 0;
}

json_t *task_read(struct reader *reader, const struct item *body, const char *name,
		  const char *provider)
{
	struct attribute logins[PROVIDER_KINDS + 1];
	const struct schema schema = { "in task", { attributes, restart_attributes, logins } };
	AUTO_JSON json_t *task =
		json_pack("{s:i, s:s, s:s, s:b}", "format", TASK_SPEC_FORMAT, "name", name,
			  "provider", provider, "sandboxed", reader->sandbox != NULL);

	server_attributes(logins, server_task_login);
	json_decref(reader->env);
	reader->env = json_object();
	if (reader_each(reader, body, "env", false, read_env, NULL) < 0 ||
	    reader_body(reader, body, &schema, task) < 0 || restart_check(reader, body, task) < 0)
		return NULL;
	store_owner(reader, task);
	store_logins(task);
	if (read_blocks(reader, body, task) < 0 || reader->file_is_absent)
		return NULL;
	/* This parses the templates. It comes before the environment, which it would only copy. */
	if (task_spec_check(task, reader->err) < 0)
		return NULL;
	store_env(reader, task);
	return json_incref(task);
}
