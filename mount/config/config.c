/* Finds the files, and reads their top level. */
#include "mount/config/reader.h"

#include "backend/base/file.h"
#include "backend/base/limits.h"
#include "backend/base/log.h"
#include "backend/base/path.h"
#include "mount/config/secret_options.h"

#include <dirent.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <sys/un.h>

#define IN_A_TASK "this belongs inside a task \"NAME\" { … } block"
#define SECRET_OPTION "--secret"

struct input {
	struct document *document;
	char *directory;
};

struct load {
	struct reader reader;
	struct input *inputs;
	size_t input_count, bytes;
	const char *provider;
	json_t *tasks;
	struct map task_places; /* by name, as "FILE:LINE" */
};

static void load_free(struct load *load)
{
	for (size_t i = 0; i < load->input_count; i++) {
		document_free(load->inputs[i].document);
		free(load->inputs[i].directory);
	}
	free(load->inputs);
	json_decref(load->tasks);
	map_clear(&load->task_places, free);
	reader_free(&load->reader);
}

#define AUTO_LOAD CLEANUP(load_free)

static int add_file(struct load *load, const char *path)
{
	struct err *err = load->reader.err;
	AUTO_BUF struct buf text = { 0 };
	struct input *input;
	struct stat status;
	bool is_file = stat(path, &status) == 0 && S_ISREG(status.st_mode);

	if (path_read(path, LIMIT_CONFIG_BYTES, &text, err) < 0)
		return -1;
	load->bytes += text.len;
	if (load->bytes > LIMIT_CONFIG_BYTES)
		return err_set(err, "%s: the files together are larger than the limit of %lu MiB",
			       path, LIMIT_CONFIG_BYTES / MIB);
	input = PUSH(load->inputs, load->input_count);
	/* A pipe has no directory, so its paths start from the working one. */
	input->directory = file_absolute(is_file && !streq(path, "/dev/stdin") ? path : "-");
	if (strrchr(input->directory, '/'))
		*strrchr(input->directory, '/') = '\0';
	input->document = document_parse(path, buf_str(&text), text.len, err);
	return input->document ? 0 : -1;
}

/* Passes over editors' and package managers' leftovers. */
static int is_configuration(const struct dirent *entry)
{
	const char *suffix = strrchr(entry->d_name, '.');

	return entry->d_name[0] != '.' && suffix &&
	       (!strcasecmp(suffix, ".hcl") || !strcasecmp(suffix, ".json") ||
		!strcasecmp(suffix, ".conf"));
}

static int add_path(struct load *load, const char *path)
{
	AUTO_FREE struct dirent **entries = NULL;
	struct stat status;
	int count, result = 0;

	if (stat(path, &status) < 0 || !S_ISDIR(status.st_mode))
		return add_file(load, path);
	count = scandir(path, &entries, is_configuration, alphasort);
	if (count < 0)
		return err_sys(load->reader.err, "%s", path);
	for (int i = 0; i < count; i++) {
		AUTO_FREE char *file =
			xasprintf("%s%s%s", path, path[strlen(path) - 1] == '/' ? "" : "/",
				  entries[i]->d_name);

		if (result == 0 && (stat(file, &status) < 0 || S_ISREG(status.st_mode)))
			result = add_file(load, file);
		free(entries[i]);
	}
	return result;
}

static const struct item *select_input(struct load *load, size_t index)
{
	load->reader.document = load->inputs[index].document;
	load->reader.directory = load->inputs[index].directory;
	return load->reader.document->root;
}

static json_t *convert_log_level(struct reader *reader, const struct item *item)
{
	/* In the order of enum log_level. */
	static const char *const names[] = { "error", "warn", "info", "debug", NULL };
	int level = convert_choice(reader, item, names);

	return level < 0 ? NULL : json_integer(level);
}

static json_t *convert_log_format(struct reader *reader, const struct item *item)
{
	int format = convert_choice(reader, item, (const char *[]){ "text", "json", NULL });

	return format < 0 ? NULL : json_integer(format ? LOG_FORMAT_JSON : LOG_FORMAT_TEXT);
}

static json_t *convert_listen_address(struct reader *reader, const struct item *item)
{
	AUTO_JSON json_t *address = convert_name(reader, item);
	const char *colon = address ? strrchr(json_string_value(address), ':') : NULL;
	long port = colon ? strtol(colon + 1, NULL, 10) : 0;

	if (address &&
	    (port < 1 || port > UINT16_MAX || colon[1 + strspn(colon + 1, "0123456789")] ||
	     strchr(json_string_value(address), '/')))
		return reader_expected(reader, item, "HOST:PORT, such as \"127.0.0.1:9477\"");
	return json_incref(address);
}

static json_t *convert_task_count(struct reader *reader, const struct item *item)
{
	return convert_count(reader, item, LIMIT_TASKS);
}

static json_t *convert_mib(struct reader *reader, const struct item *item)
{
	return convert_count(reader, item, 1024L * 1024);
}

static json_t *convert_socket_path(struct reader *reader, const struct item *item)
{
	AUTO_JSON json_t *path = convert_path(reader, item);

	if (json_string_length(path) >= sizeof((struct sockaddr_un){ 0 }.sun_path))
		return reader_expected(reader, item, "within the kernel's limit of 107 bytes");
	return json_incref(path);
}

static json_t *convert_directories(struct reader *reader, const struct item *item)
{
	AUTO_JSON json_t *paths = json_array();

	if (item->kind != ITEM_LIST)
		return reader_expected(reader, item, "a list of absolute directories");
	for (item = item->first; item; item = item->next) {
		AUTO_JSON json_t *path = convert_name(reader, item);

		if (!path)
			return NULL;
		if (*json_string_value(path) != '/')
			return reader_expected(reader, item, "a list of absolute directories");
		json_array_append(paths, path);
	}
	return json_incref(paths);
}

static const struct attribute settings[] = {
	{ "log_level", .convert = convert_log_level },
	{ "log_format", .convert = convert_log_format },
	{ "audit_log", .convert = convert_path },
	{ "metrics_address", .convert = convert_listen_address },
	{ "key_file", .convert = convert_path },
	{ "file_roots", .convert = convert_directories },
	{ "persist", .convert = convert_bool },
	{ "sandbox_socket", .convert = convert_socket_path },
	{ "sandbox_max_tasks", .convert = convert_task_count },
	{ "sandbox_max_tasks_per_user", .convert = convert_task_count },
	{ "sandbox_max_mib_per_user", .convert = convert_mib },
	{ 0 },
};

static const struct attribute tasks[] = {
	{ "task", .repeats = true },
	{ "template", .refusal = IN_A_TASK },
	{ "secret", .refusal = IN_A_TASK },
	{ "job", .refusal = "this is a Nomad job; put its template blocks in a task block" },
	{ "auto_auth", .refusal = "this is Vault Agent's; write vault { auth \"METHOD\" { … } }" },
	{ 0 },
};

static bool is_in(const struct attribute *table, const char *name)
{
	while (table->name && !streq(table->name, name))
		table++;
	return table->name;
}

bool config_is_setting(const char *name)
{
	return is_in(settings, name);
}

/* Finds `name` in whichever file has it, and selects that file. Two files may not both. */
static int find_once(struct load *load, const char *name, const struct item **found)
{
	size_t holder = 0;

	*found = NULL;
	for (size_t i = 0; i < load->input_count; i++) {
		const struct item *item = item_find(select_input(load, i), name);

		if (item && *found)
			return reader_fail(
				&load->reader, item->name_place, "%s is already set at %s:%u", name,
				load->inputs[holder].document->name, (*found)->name_place.line);
		if (item) {
			*found = item;
			holder = i;
		}
	}
	if (*found)
		select_input(load, holder);
	return 0;
}

static int read_settings(struct load *load, json_t *config, char *const *environment)
{
	struct attribute servers[PROVIDER_KINDS + 1];
	const struct schema schema = { "at the top level", { settings, servers, tasks } };
	const char *key_file = environment_get(environment, "LEASEFS_KEY_FILE");
	const struct item *found;

	server_attributes(servers, NULL);
	if (key_file && *key_file) {
		AUTO_FREE char *path = file_absolute(key_file);

		if (json_object_set_new(config, "key_file", json_string(path)) < 0)
			return err_set(load->reader.err, "LEASEFS_KEY_FILE must be UTF-8");
	}
	for (size_t i = 0; i < load->input_count; i++)
		if (reader_body(&load->reader, select_input(load, i), &schema, config) < 0)
			return -1;
	for (const struct attribute *row = settings; row->name; row++)
		if (find_once(load, row->name, &found) < 0)
			return -1;
	return 0;
}

static int read_sources(struct load *load, json_t *config, char *const *environment)
{
	json_t *sources = json_object_get(config, "sources");

	for (enum provider_kind kind = 0; kind < PROVIDER_KINDS; kind++) {
		AUTO_JSON json_t *source = NULL;
		const struct item *block;

		if (!provider_type(kind)->logins)
			continue;
		if (find_once(load, provider_name(kind), &block) < 0 ||
		    !(source = server_read(&load->reader, block, kind, environment)))
			return -1;
		if (!json_is_null(source))
			json_object_set(sources, provider_name(kind), source);
	}
	load->provider = provider_name(provider_default(sources));
	return json_object_set_new(config, "provider", json_string(load->provider));
}

static int read_task(struct reader *reader, const struct item *body, void *context)
{
	struct load *load = context;
	const char *earlier = map_get_str(&load->task_places, body->name);

	if (name_check_task(reader, body) < 0)
		return -1;
	if (earlier)
		return reader_fail(reader, body->name_place, "task \"%s\" is already defined at %s",
				   body->name, earlier);
	if (load->task_places.count == LIMIT_TASKS)
		return reader_fail(reader, body->name_place, "more than the limit of %d tasks",
				   LIMIT_TASKS);
	map_put_str(&load->task_places, body->name,
		    xasprintf("%s:%u", reader->document->name, body->name_place.line));
	return json_array_append_new(load->tasks,
				     task_read(reader, body, body->name, load->provider));
}

static json_t *read_tasks(struct load *load)
{
	load->tasks = json_array();
	for (size_t i = 0; i < load->input_count; i++)
		if (reader_each(&load->reader, select_input(load, i), "task", true, read_task,
				load) < 0)
			return NULL;
	return json_incref(load->tasks);
}

static int add_secret_options(struct load *load, const struct secret_options *secrets)
{
	AUTO_BUF struct buf text = { 0 };
	struct input *input;

	for (size_t i = 0; i < load->input_count; i++) {
		const struct item *task = item_find(select_input(load, i), "task");

		if (task)
			return reader_fail(&load->reader, task->name_place,
					   SECRET_OPTION
					   " makes a task of its own; to add to this "
					   "one, give it a secret block with env = true");
	}
	if (secret_options_write(secrets, &text, load->reader.err) < 0)
		return -1;
	input = PUSH(load->inputs, load->input_count);
	input->directory = xstrdup("");
	input->document = document_parse(SECRET_OPTION, text.data, text.len, load->reader.err);
	return input->document ? 0 : -1;
}

/* A place in a text that the user has never seen would only mislead. */
static void drop_place_in_options(struct err *err)
{
	const char *place = str_after(err->text, SECRET_OPTION ":");

	if (place)
		err_set(err, SECRET_OPTION ":%s", place + strspn(place, "0123456789:"));
}

json_t *config_load_for_run(const char *const *paths, size_t count,
			    const struct config_context *context,
			    const struct secret_options *secrets, struct err *err)
{
	AUTO_LOAD struct load load = { .reader = { .err = err, .limit = LIMIT_CONFIG_BYTES } };
	AUTO_JSON json_t *config = json_pack("{s:i, s:b, s:{}}", "log_format", LOG_FORMAT_TEXT,
					     "persist", true, "sources");

	for (size_t i = 0; i < count; i++)
		if (add_path(&load, paths[i]) < 0)
			return NULL;
	if (secrets->count && add_secret_options(&load, secrets) < 0)
		return NULL;
	load.reader.inherited = environment_inherit(context->environment);
	if (read_settings(&load, config, context->environment) < 0 ||
	    read_sources(&load, config, context->environment) < 0)
		return NULL;
	if (!context->tasks_see_environment)
		json_object_clear(load.reader.inherited);
	if (json_object_set_new(config, "tasks", read_tasks(&load)) == 0)
		return json_incref(config);
	drop_place_in_options(err);
	return NULL;
}

json_t *config_load(const char *const *paths, size_t count, const struct config_context *context,
		    struct err *err)
{
	return config_load_for_run(paths, count, context, &(struct secret_options){ 0 }, err);
}

static int check_only_tasks(struct load *load, const struct item *root)
{
	struct attribute servers[PROVIDER_KINDS + 1];

	server_attributes(servers, NULL);
	for (const struct item *member = root->first; member; member = member->next)
		if (is_in(settings, member->name) || is_in(servers, member->name))
			return reader_fail(&load->reader, member->name_place,
					   "only tasks can be added; %s belongs in the daemon's "
					   "configuration",
					   member->name);
	return reader_body(&load->reader, root, &(struct schema){ "at the top level", { tasks } },
			   NULL);
}

json_t *config_load_tasks(const char *path, const char *default_provider, struct err *err)
{
	AUTO_LOAD struct load load = { .reader = { .err = err, .limit = LIMIT_CONFIG_BYTES },
				       .provider = default_provider };

	if (add_path(&load, path) < 0)
		return NULL;
	for (size_t i = 0; i < load.input_count; i++)
		if (check_only_tasks(&load, select_input(&load, i)) < 0)
			return NULL;
	return read_tasks(&load);
}

json_t *config_pick_task(const json_t *config, const char *name, struct err *err)
{
	enum { MOST_LISTED = 8 };
	json_t *all = json_object_get(config, "tasks"), *task;
	AUTO_BUF struct buf names = { 0 };
	size_t i;

	json_array_foreach(all, i, task) {
		if (name ? streq(json_get_str(task, "name"), name) : json_array_size(all) == 1)
			return task;
		if (i <= MOST_LISTED)
			buf_printf(&names, "%s%s", i ? ", " : "",
				   i < MOST_LISTED ? json_get_str(task, "name") : "…");
	}
	if (!names.len)
		err_set(err, "the configuration has no task");
	else if (name)
		err_set(err, "the configuration has no task \"%s\", only %s", name, names.data);
	else
		err_set(err, "choose a task with --task: the configuration has %s", names.data);
	return NULL;
}
