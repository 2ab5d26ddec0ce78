/*
 * The spec of an injected task, and the templates by which Nomad delivers it: the spec itself, each
 * moved template's text as a `source`, and a placeholder at each destination.
 */
#include "backend/base/digest.h"
#include "mount/config/config.h"
#include "mount/inject/task.h"
#include "mount/ipc/placeholder.h"
#include "mount/ipc/protocol.h"

#include <ctype.h>
#include <string.h>

#define RIGHT "%>"
/* RIGHT, and what makes a value text in a spec, both for printf(). */
#define RIGHT_FORMAT "%%>"
#define ESCAPES "toJSON | replaceAll \"${\" \"$${\" | replaceAll \"%%{\" \"%%%%{\""

/* The spec's text. */

/* A left delimiter that `text` does not hold. No text holds its own digest. */
static char *delimiter_for(const char *text, size_t len)
{
	return xasprintf("<%%%s",
			 memmem(text, len, "<%", 2) ? digest_bytes(NULL, text, len).hex : "");
}

static void add_quoted(struct buf *out, const char *text)
{
	text_add_json_string(out, text, strlen(text));
}

static const char *sample_for(const struct job_task *task, const char *name)
{
	if (streq(name, "NOMAD_TASK_NAME"))
		return task->name;
	if (str_after(name, READY_ADDRESS_PREFIX))
		return "127.0.0.1:1";
	return str_after(name, READY_PORT_PREFIX) ? "1" : "x";
}

/* Nomad fills in each value, escaped for JSON and for the spec. Without `left`, a sample does. */
static void add_env_entry(struct buf *out, const struct job_task *task, const char *name,
			  bool even_if_empty, const char *left)
{
	AUTO_BUF struct buf quoted = { 0 }, sample = { 0 };

	add_quoted(&quoted, name);
	add_quoted(&sample, sample_for(task, name));
	if (!left)
		buf_printf(out, "%s: %s,\n", quoted.data, sample.data);
	else if (even_if_empty)
		buf_printf(out, "    %s: %s env %s | " ESCAPES " " RIGHT_FORMAT ",\n", quoted.data,
			   left, quoted.data);
	else
		buf_printf(out,
			   "    %s: %s with env %s " RIGHT_FORMAT "%s . | " ESCAPES " " RIGHT_FORMAT
			   "%s else " RIGHT_FORMAT "null%s end " RIGHT_FORMAT ",\n",
			   quoted.data, left, quoted.data, left, left, left);
}

static bool has_consul_login(const struct job_task *task, const struct job_template *only)
{
	return (task_uses(task, only) & USES_CONSUL) && task_may_log_in_to_consul(task);
}

/* Only the node knows whether Nomad has logged the task in. */
static void add_consul_login(struct buf *out, const char *left)
{
	static const char block[] = "\"consul\": {\"token_file\": \"/" CONSUL_TOKEN_PATH "\"},";

	if (left)
		buf_printf(out,
			   "\n  %s if env \"" CONSUL_TOKEN_VARIABLE "\" " RIGHT_FORMAT
			   "%s%s end " RIGHT_FORMAT,
			   left, block, left);
	else
		buf_add_str(out, block);
}

static char *label_of(const struct job_task *task)
{
	char *label = xasprintf("%.*s", LONGEST_SLUG, *task->name ? task->name : "task");

	for (char *at = label; *at; at++)
		if (!isalnum((unsigned char)*at) && (*at != '-' || at == label))
			*at = '_';
	return label;
}

static void write_spec(const struct job_task *task, const struct job_template *only,
		       const char *left, struct buf *out)
{
	AUTO_JSON json_t *names = json_object(), *body = body_of(task, only, names);
	AUTO_FREE char *members = json_dumps(body, JSON_INDENT(2) | JSON_EMBED),
		       *label = label_of(task);
	const char *name;
	json_t *even_if_empty;

	buf_printf(out, "{\"task\": {\"%s\": {\n  \"env\": {\n", label);
	json_object_foreach(names, name, even_if_empty)
		add_env_entry(out, task, name, json_is_true(even_if_empty), left);
	buf_add_str(out, "    \"//\": \"what only Nomad knows\"\n  },");
	if (has_consul_login(task, only))
		add_consul_login(out, left);
	buf_printf(out, "%s}}}\n", members ? members : "");
}

static bool read_sample(void *context, const char *name, struct buf *out)
{
	const struct job_task *task = context;

	EACH_TEMPLATE(template, task) {
		AUTO_FREE char *source = template->path ? body_source_path(task, template) : NULL;
		const json_t *text = json_object_get(template->json, "EmbeddedTmpl");

		if (streq(source, name + 1)) {
			buf_add(out, json_string_value(text), json_string_length(text));
			return true;
		}
	}
	buf_add_str(out, "a-credential");
	return true;
}

/* The user has seen neither the spec nor the names of its files. */
static void drop_our_place(struct err *err)
{
	AUTO_FREE char *text = xstrdup(err->text);
	const char *in_source = str_after(text, "/" INJECT_DIRECTORY "/"),
		   *place = strchr(text, ':');

	if (in_source && place)
		err_set(err, "line %s", place + 1);
	else if (strstr(text, ": "))
		err_set(err, "%s", strstr(text, ": ") + 2);
}

int spec_check(const struct job_task *task, const struct job_template *only, struct err *err)
{
	AUTO_BUF struct buf text = { 0 };
	AUTO_JSON json_t *files = NULL, *loaded = NULL;
	struct config_sandbox sandbox = { .name = "spec",
					  .read = read_sample,
					  .context = (void *)task };

	write_spec(task, only, NULL, &text);
	sandbox.text = text.data;
	sandbox.len = text.len;
	loaded = config_load_sandboxed(&sandbox, &files, err);
	if (!loaded)
		drop_our_place(err);
	else if (json_array_size(files) > PROTOCOL_FILES)
		return err_set(err, "the task has more templates than the limit of %d",
			       PROTOCOL_FILES);
	return loaded ? 0 : -1;
}

/* Nomad's templates. */

static json_t *for_nomad(json_t *path, const char *text, size_t len, const char *left)
{
	return json_pack("{s:o, s:s%, s:s, s:s, s:s, s:s}", "DestPath", path, "EmbeddedTmpl", text,
			 len, "LeftDelim", left, "RightDelim", RIGHT, "ChangeMode", "noop", "Perms",
			 "0644");
}

static json_t *placeholder(const char *destination_in_job, const char *path)
{
	AUTO_FREE char *left = delimiter_for(path, strlen(path));
	AUTO_BUF struct buf text = { 0 };
	size_t len;

	buf_add_str(&text, PLACEHOLDER_START);
	for (const char *at; (at = reference_find(path, &len)); path = at + len + 3)
		buf_printf(&text, "%.*s%s env \"%.*s\" " RIGHT_FORMAT, (int)(at - path), path, left,
			   (int)len, at + 2);
	buf_printf(&text, "%s" PLACEHOLDER_END, path);
	return for_nomad(json_string(destination_in_job), text.data, text.len, left);
}

static json_t *source(const struct job_task *task, const struct job_template *template)
{
	const json_t *text = json_object_get(template->json, "EmbeddedTmpl");
	AUTO_FREE char *left = delimiter_for(json_string_value(text), json_string_length(text));
	AUTO_FREE char *path = body_source_path(task, template);

	return for_nomad(json_string(path), json_string_value(text), json_string_length(text),
			 left);
}

/* Nomad's own secrets/consul_token is for root alone, but the task has the variable. */
static json_t *consul_token(void)
{
	static const char text[] = "<% env \"" CONSUL_TOKEN_VARIABLE "\" " RIGHT;

	return for_nomad(json_string(CONSUL_TOKEN_PATH), text, strlen(text), "<%");
}

static json_t *spec(const struct job_task *task)
{
	AUTO_BUF struct buf sample = { 0 }, text = { 0 };
	AUTO_FREE char *left = NULL;

	write_spec(task, NULL, NULL, &sample);
	left = delimiter_for(sample.data, sample.len);
	write_spec(task, NULL, left, &text);
	return for_nomad(json_string(INJECT_SPEC), text.data, text.len, left);
}

static void add_written_placeholders(json_t *templates, const struct job_template *template)
{
	const char *on_host;
	json_t *file;

	json_object_foreach(template->written, on_host, file) {
		const char *path = json_string_value(file);
		AUTO_FREE char *destination =
			xasprintf("%s%s", str_after(path, "alloc/") ? "../" : "", path);

		json_array_append_new(templates, placeholder(destination, path));
	}
}

json_t *spec_templates(const struct job_task *task)
{
	json_t *templates = json_array();

	EACH_TEMPLATE(template, task) {
		if (template->moves) {
			json_array_append_new(templates,
					      placeholder(template->destination, template->path));
			json_array_append_new(templates, source(task, template));
			add_written_placeholders(templates, template);
		} else {
			json_array_append(templates, template->json);
		}
	}
	if (body_has_token_file(task))
		json_array_append_new(templates, placeholder(TOKEN_PATH, TOKEN_PATH));
	if (has_consul_login(task, NULL))
		json_array_append_new(templates, consul_token());
	json_array_append_new(templates, spec(task));
	return templates;
}
