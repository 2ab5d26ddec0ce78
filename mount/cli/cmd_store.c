#include "backend/base/file.h"
#include "backend/base/limits.h"
#include "backend/base/log.h"
#include "backend/base/path.h"
#include "backend/base/text.h"
#include "backend/provider/query.h"
#include "backend/store/store.h"
#include "mount/cli/command.h"
#include "mount/cli/keyring_option.h"
#include "mount/cli/store_edit.h"
#include "mount/cli/store_text.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define DEFAULT_TTL HOUR
#define DEFAULT_MAX_TTL DAY

/* An action fails with the code EINVAL for bad usage. No message repeats what may be a value. */
struct request {
	struct keyring *keyring;
	const char *path;
	struct names words; /* the operands after the path */
	const char *key_file, *ttl, *max_ttl;
	bool as_json, stdin_taken;
};

static int read_stdin(struct request *request, const char *name, struct buf *value, struct err *err)
{
	AUTO_FREE char *prompt = xasprintf("%s: ", name);
	char *typed;

	if (!isatty(STDIN_FILENO)) {
		if (request->stdin_taken)
			return err_code(err, EINVAL, "only one field can come from standard input");
		request->stdin_taken = true;
		return file_read_fd(STDIN_FILENO, "standard input", LIMIT_FILE_BYTES, value, err);
	}
	typed = getpass(prompt);
	if (!typed)
		return err_sys(err, "cannot read from the terminal");
	buf_add_str(value, typed);
	explicit_bzero(typed, value->len);
	return 0;
}

/* A name that opens nothing may be a password that starts with @, so it is not repeated. */
static int read_file(const char *path, struct buf *value, struct err *err)
{
	AUTO_CLOSE int fd = path_open(path, O_RDONLY, 0, err);

	if (fd < 0)
		return err_sys(err,
			       "cannot open the file named after the @ (\\@ is a literal one)");
	return file_read_fd(fd, path, LIMIT_FILE_BYTES, value, err);
}

static int read_value(struct request *request, const char *name, const char *source,
		      struct buf *value, struct err *err)
{
	if (streq(source, "-"))
		return read_stdin(request, name, value, err);
	if (source[0] == '@')
		return read_file(source + 1, value, err);
	buf_add_str(value, source + (str_after(source, "\\@") || streq(source, "\\-")));
	return 0;
}

static int add_field(struct entry *entry, const char *name, const struct buf *value,
		     struct err *err)
{
	if (json_object_get(entry->fields, name))
		return err_code(err, EINVAL, "the field %s is given twice", name);
	json_object_set_new_nocheck(entry->fields, name,
				    json_stringn_nocheck(buf_str(value), value->len));
	return 0;
}

static int read_fields(struct request *request, struct entry *entry, struct err *err)
{
	for (size_t i = 0; i < request->words.count; i++) {
		char *name = request->words.at[i], *equals = strchr(name, '=');
		AUTO_BUF struct buf value = { 0 };

		if (!equals)
			return err_code(err, EINVAL, "field %zu is not KEY=VALUE", i + 1);
		*equals = '\0';
		if (read_value(request, name, equals + 1, &value, err) < 0)
			return err_wrap(err, "field %s", name);
		if (add_field(entry, name, &value, err) < 0)
			return -1;
	}
	return 0;
}

static int replace(struct request *request, const struct entry *entry, struct err *err)
{
	AUTO_ENTRY struct entry old = { 0 };
	AUTO_BUF struct buf dropped = { 0 };
	const char *name;
	json_t *value;

	if (store_replace(request->keyring, request->path, entry, &old, err) < 0)
		return -1;
	json_object_foreach(old.fields, name, value)
		if (!json_object_get(entry->fields, name))
			buf_printf(&dropped, "%s%s", dropped.len ? ", " : "", name);
	if (dropped.len)
		log_warn("%s: dropped %s; `store patch` keeps the fields that it is not given",
			 request->path, dropped.data);
	return 0;
}

static int put(struct request *request, struct err *err)
{
	AUTO_ENTRY struct entry entry = { .fields = json_object() };

	return read_fields(request, &entry, err) < 0 ? -1 : replace(request, &entry, err);
}

static int import(struct request *request, struct err *err)
{
	AUTO_ENTRY struct entry entry = { .fields = json_object() };
	bool is_stdin = streq(request->words.at[0], "-");
	const char *file = is_stdin ? "standard input" : request->words.at[0];
	AUTO_BUF struct buf text = { 0 };

	if ((is_stdin ? file_read_fd(STDIN_FILENO, file, STORE_TEXT_BYTES, &text, err)
		      : path_read(file, STORE_TEXT_BYTES, &text, err)) < 0 ||
	    store_text_read(&text, file, entry.fields, err) < 0)
		return -1;
	return replace(request, &entry, err);
}

static int add_to_entry(void *fields, struct entry *entry, struct err *err)
{
	if (!json_object_size(entry->fields))
		return err_set(err, "no such secret in the embedded store; `store put` makes one");
	return store_text_check(entry, err) < 0 ? -1 : json_object_update(entry->fields, fields);
}

static int patch(struct request *request, struct err *err)
{
	AUTO_ENTRY struct entry given = { .fields = json_object() };

	if (read_fields(request, &given, err) < 0)
		return -1;
	return store_update(request->keyring, request->path, add_to_entry, given.fields, err);
}

static int edit(struct request *request, struct err *err)
{
	return store_edit(request->keyring, request->path, err);
}

static int parse_ttl(const char *option, const char *text, msec_t *ttl_ms, struct err *err)
{
	if (text && (!clock_parse_duration(text, ttl_ms) || *ttl_ms < SECOND))
		return err_code(err, EINVAL, "%s takes a duration of 1s or more, such as 30m",
				option);
	return 0;
}

static int generate(struct request *request, struct err *err)
{
	AUTO_ENTRY struct entry entry = { .fields = json_object() };

	if (parse_ttl("--ttl", request->ttl, &entry.ttl_ms, err) < 0 ||
	    parse_ttl("--max-ttl", request->max_ttl, &entry.max_ttl_ms, err) < 0)
		return -1;
	if (!entry.max_ttl_ms)
		entry.max_ttl_ms = msec_max(entry.ttl_ms, DEFAULT_MAX_TTL);
	if (!entry.ttl_ms)
		entry.ttl_ms = msec_min(entry.max_ttl_ms, DEFAULT_TTL);
	if (entry.ttl_ms > entry.max_ttl_ms)
		return err_code(err, EINVAL, "--ttl is longer than --max-ttl");
	for (size_t i = 0; i < request->words.count; i++) {
		if (strchr(request->words.at[i], '='))
			return err_code(err, EINVAL, "it takes field names without values");
		if (add_field(&entry, request->words.at[i], &(struct buf){ 0 }, err) < 0)
			return -1;
	}
	return replace(request, &entry, err);
}

static void print(const struct buf *text)
{
	fwrite(buf_str(text), 1, text->len, stdout);
}

static void print_json(const json_t *value)
{
	AUTO_BUF struct buf text = { 0 };

	json_write(&text, value);
	puts(buf_str(&text));
}

static json_t *field_names(const struct entry *entry)
{
	json_t *names = json_array(), *value;
	const char *name;

	json_object_foreach(entry->fields, name, value)
		json_array_append_new(names, json_string(name));
	return names;
}

/* A line for each field, for reading. Only `get PATH KEY` gives exact bytes. */
static void print_fields(const struct entry *entry)
{
	char ttl[CLOCK_TEXT_SIZE], max_ttl[CLOCK_TEXT_SIZE];
	AUTO_BUF struct buf text = { 0 };
	const char *name;
	json_t *value;

	json_object_foreach(entry->fields, name, value) {
		const char *at = json_string_value(value), *end = at + json_string_length(value);

		text_add_printable(&text, name);
		if (entry->ttl_ms) {
			buf_printf(&text, " is generated for each lease (ttl %s, max ttl %s)\n",
				   clock_format_duration(entry->ttl_ms, ttl),
				   clock_format_duration(entry->max_ttl_ms, max_ttl));
			continue;
		}
		buf_add_char(&text, '=');
		for (; at <= end; at += strlen(at) + 1) {
			text_add_printable(&text, at);
			buf_add_str(&text, at + strlen(at) < end ? "\\x00" : "\n");
		}
	}
	print(&text);
}

static int print_field(const struct entry *entry, const char *name, struct err *err)
{
	const json_t *value = json_object_get(entry->fields, name);
	AUTO_JSON json_t *names = field_names(entry);
	AUTO_BUF struct buf text = { 0 };

	if (!value) {
		json_write(&text, names);
		/* KEY=VALUE, with `get` typed for `put`. */
		return err_set(err, "no field \"%.*s%s\"; it has %s", (int)strcspn(name, "="), name,
			       strchr(name, '=') ? "=..." : "", buf_str(&text));
	}
	if (entry->ttl_ms)
		return err_set(err, "%s is generated for each lease, so only a task can read it",
			       name);
	buf_add(&text, json_string_value(value), json_string_length(value));
	if (isatty(STDOUT_FILENO) && (!text.len || text.data[text.len - 1] != '\n'))
		buf_add_char(&text, '\n');
	print(&text);
	return 0;
}

static int get(struct request *request, struct err *err)
{
	AUTO_ENTRY struct entry entry = { 0 };
	AUTO_JSON json_t *document = NULL;

	if (request->as_json && request->words.count)
		return err_code(err, EINVAL, "--json prints all fields, so it takes no KEY");
	if (store_get(request->keyring, request->path, &entry, err) < 0)
		return -1;
	if (request->words.count)
		return print_field(&entry, request->words.at[0], err);
	if (!request->as_json) {
		print_fields(&entry);
		return 0;
	}
	document = entry.ttl_ms ? json_pack("{s:o, s:I, s:I}", "generate", field_names(&entry),
					    "ttl_ms", (json_int_t)entry.ttl_ms, "max_ttl_ms",
					    (json_int_t)entry.max_ttl_ms)
				: entry_value(&entry);
	print_json(document);
	return 0;
}

static int export(struct request *request, struct err *err)
{
	AUTO_ENTRY struct entry entry = { 0 };
	AUTO_BUF struct buf text = { 0 };

	if (store_get(request->keyring, request->path, &entry, err) < 0 ||
	    store_text_write(&entry, &text, err) < 0)
		return -1;
	print(&text);
	return 0;
}

static int list(struct request *request, struct err *err)
{
	AUTO_NAMES struct names paths = { 0 };
	AUTO_JSON json_t *listed = json_array();

	if (store_list(request->keyring, &paths, err) < 0)
		return -1;
	for (size_t i = 0; i < paths.count; i++) {
		const char *rest = str_after(paths.at[i], request->path);

		if (!rest || (*request->path && *rest && *rest != '/'))
			continue;
		if (request->as_json)
			json_array_append_new(listed, json_string(paths.at[i]));
		else
			puts(paths.at[i]);
	}
	if (request->as_json)
		print_json(listed);
	return 0;
}

static int remove_entry(struct request *request, struct err *err)
{
	return store_remove(request->keyring, request->path, err);
}

static const struct action {
	const char *name, *operands;
	int fewest, most;
	int (*run)(struct request *request, struct err *err);
} actions[] = {
	{ "put", "PATH KEY=VALUE...", 2, INT_MAX, put },
	{ "patch", "PATH KEY=VALUE...", 2, INT_MAX, patch },
	{ "import", "PATH FILE", 2, 2, import },
	{ "export", "PATH", 1, 1, export },
	{ "edit", "PATH", 1, 1, edit },
	{ "get", "PATH [KEY]", 1, 2, get },
	{ "ls", "[PATH]", 0, 1, list },
	{ "rm", "PATH", 1, 1, remove_entry },
	{ "generate", "PATH KEY...", 2, INT_MAX, generate },
};

static void read_options(struct request *request, int argc, char **argv)
{
	static const struct option options[] = {
		{ "key-file", required_argument, NULL, 'k' },
		{ "ttl", required_argument, NULL, 't' },
		{ "max-ttl", required_argument, NULL, 'm' },
		{ "json", no_argument, NULL, 'j' },
		{ 0 },
	};

	for (int option; (option = command_option(argc, argv, NULL, options)) != -1;) {
		if (option == 'k')
			request->key_file = optarg;
		else if (option == 't')
			request->ttl = optarg;
		else if (option == 'm')
			request->max_ttl = optarg;
		else
			request->as_json = true;
	}
}

static int perform(const struct action *action, struct request *request, char **operands)
{
	AUTO_KEYRING struct keyring *keyring = keyring_from_option(request->key_file);
	AUTO_QUERY struct query query = { 0 };
	struct err err;
	int result;

	query_init(&query, PROVIDER_LOCAL, QUERY_READ, *operands ? *operands : "", NULL);
	/* Values leave the command line before anything can block. */
	for (char **word = operands + (*operands != NULL); *word; word++) {
		*PUSH(request->words.at, request->words.count) = xstrdup(*word);
		explicit_bzero(*word, strlen(*word));
	}
	request->keyring = keyring;
	request->path = query.path;
	result = action->run(request, &err);
	names_free(&request->words);
	if (result == 0)
		return EXIT_SUCCESS;
	/* What looks like KEY=VALUE may be one, with the path forgotten. */
	err_wrap(&err, "store %s%s%.*s", action->name, *query.path ? " " : "",
		 (int)msec_min((msec_t)strcspn(query.path, "="), NAME_MAX), query.path);
	if (err.code == EINVAL)
		return command_usage("%s", err.text);
	return command_fail(EXIT_FAILURE, &err);
}

static int run(int argc, char **argv)
{
	const struct action *action = NULL;
	struct request request = { 0 };
	int operands;

	read_options(&request, argc, argv);
	for (size_t i = 0; i < ARRAY_LEN(actions); i++)
		if (streq(argv[optind], actions[i].name))
			action = &actions[i];
	if (!action)
		return command_usage("store takes one of put, patch, import, export, edit, get, "
				     "ls, rm and generate");
	operands = argc - optind - 1;
	if (operands < action->fewest || operands > action->most ||
	    ((action->run == put || action->run == patch) && strchr(argv[optind + 1], '=')))
		return command_usage("expected `store %s %s`", action->name, action->operands);
	if ((request.ttl || request.max_ttl) && action->run != generate)
		return command_usage("--ttl and --max-ttl are for `store generate`");
	if (request.as_json && action->run != get && action->run != list)
		return command_usage("--json is for `store get` and `store ls`");
	return perform(action, &request, argv + optind + 1);
}

const struct command cmd_store = {
	.name = "store",
	.summary = "Keep secrets in the embedded store",
	.help = "Usage: leasefs store put PATH KEY=VALUE...\n"
		"       leasefs store patch PATH KEY=VALUE...\n"
		"       leasefs store import PATH FILE\n"
		"       leasefs store export PATH\n"
		"       leasefs store edit PATH\n"
		"       leasefs store get PATH [KEY]\n"
		"       leasefs store ls [PATH]\n"
		"       leasefs store rm PATH\n"
		"       leasefs store generate PATH KEY... [--ttl D] [--max-ttl D]\n\n"
		"The embedded store is the provider where no Vault is configured. `put` replaces\n"
		"all of a secret's fields, and running tasks get them at once. `import` does that\n"
		"from an env or JSON file, or from - for standard input. `patch` keeps the other\n"
		"fields. `export` prints an env file, and `edit` opens one in $EDITOR. `generate`\n"
		"defines a leased secret: each lease gets new random values.\n\n"
		"A VALUE can be seen in the process list for a moment, and stays in the shell's\n"
		"history. Prefer KEY=- for standard input (or a prompt), and KEY=@FILE for a "
		"file.\n"
		"Both take exact bytes. KEY=\\@text and KEY=\\- give a literal @text and -.\n\n"
		"Options:\n"
		"  --ttl D          how long a lease lasts unless renewed (default 1h)\n"
		"  --max-ttl D      how long renewals can keep it (default 24h)\n"
		"  --json           print `get` or `ls` as JSON\n" KEYRING_OPTIONS_HELP "\n"
		"Example:\n"
		"  leasefs store import app .env\n"
		"  leasefs store put app/db username=app password=-\n"
		"  leasefs store generate app/session key --ttl 10m --max-ttl 1h\n",
	.run = run,
};
