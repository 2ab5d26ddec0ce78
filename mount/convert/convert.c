#include "mount/convert/conversion.h"

#include <string.h>
#include <strings.h>

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"

enum { LONGEST_TASK_NAME = 64 };

bool convert_is_task_name(const char *name)
{
	size_t len = strspn(name, NAME_CHARACTERS);

	return len && len <= LONGEST_TASK_NAME && !name[len] && *name != '-';
}

static const char *name_task(struct conversion *conversion)
{
	const char *file = basename(conversion->options->file);
	const char *name = value_keep(conversion, xmemdup(file, strcspn(file, ".")));

	if (conversion->options->task)
		return conversion->options->task;
	return convert_is_task_name(name) ? name : "agent";
}

/* Each choice is the input's word and then leasefs's. Any other word is left. */
static void move_choice(struct conversion *conversion, const char *name,
			const char *const choices[][2])
{
	const struct item *item = keys_find(&conversion->top, name);
	const char *word = value_take(conversion, &conversion->top, name, VALUE_TEXT);

	for (; word && (*choices)[0]; choices++) {
		if (strcasecmp(word, (*choices)[0]) == 0) {
			hcl_string(&conversion->out, name, (*choices)[1]);
			return;
		}
	}
	if (word)
		left_note(conversion, item, "%s cannot move: leasefs knows no such value", name);
}

static void write_logging(struct conversion *conversion)
{
	static const char *const levels[][2] = { { "trace", "debug" },  { "debug", "debug" },
						 { "info", "info" },    { "warn", "warn" },
						 { "warning", "warn" }, { "err", "error" },
						 { "error", "error" },  { 0 } };
	static const char *const formats[][2] = { { "standard", "text" },
						  { "json", "json" },
						  { 0 } };

	move_choice(conversion, "log_level", levels);
	move_choice(conversion, "log_format", formats);
}

static void write_refresh_interval(struct conversion *conversion)
{
	struct keys *top = &conversion->top;
	const char *interval = value_take(
		conversion, top, "template_config.static_secret_render_interval", VALUE_INTERVAL);

	if (!interval)
		interval =
			value_take(conversion, top, "vault.default_lease_duration", VALUE_INTERVAL);
	hcl_string(&conversion->out, "refresh_interval", interval ? interval : "5m");
}

static void write_task(struct conversion *conversion, const char *name)
{
	hcl_open(&conversion->out, "task", name);
	write_refresh_interval(conversion);
	command_read_exec(conversion);
	template_read_defaults(conversion);
	left_note_rest(conversion, &conversion->top, "template_config.");
	left_note_rest(conversion, &conversion->top, "exec.");
	login_write(conversion);
	keys_each_block(conversion, "auto_auth.sink", files_write_sink);
	keys_each_block(conversion, "template", template_write);
	keys_each_block(conversion, "env_template", template_write_env);
	hcl_close(&conversion->out);
}

/* The task tells which other servers are needed and what to start, so it is made before them. */
static void write_all(struct conversion *conversion)
{
	enum { START, VAULT, OTHERS, TASK, PARTS };
	const char *name = name_task(conversion);
	struct buf *config = &conversion->result->config;
	struct hcl *out = &conversion->out;
	bool has_vault =
		keys_have(&conversion->top, "vault.") || keys_have(&conversion->top, "auto_auth.");
	char *parts[PARTS];

	write_logging(conversion);
	if (has_vault)
		servers_write_vault(conversion);
	parts[VAULT] = hcl_take(out);
	write_task(conversion, name);
	parts[TASK] = hcl_take(out);
	if (!has_vault && (conversion->uses & USES_VAULT))
		servers_write_vault(conversion);
	servers_write_other(conversion, "consul", conversion->uses & USES_CONSUL);
	servers_write_other(conversion, "nomad", conversion->uses & USES_NOMAD);
	hcl_gap(out);
	left_note_rest(conversion, &conversion->top, "");
	parts[OTHERS] = hcl_take(out);
	start_describe(conversion, name);
	parts[START] = hcl_take(out);
	for (size_t i = 0; i < PARTS; i++) {
		buf_printf(config, "%s%s", config->len && *parts[i] ? "\n" : "", parts[i]);
		free(parts[i]);
	}
}

int convert_config(const char *text, size_t len, const struct convert_options *options,
		   struct convert_result *result, struct err *err)
{
	AUTO_DOCUMENT struct document *document =
		document_parse_hcl1(options->file, text, len, err);
	struct conversion conversion = { options, result, document, .err = err };

	if (!document)
		return -1;
	comments_find(&conversion, text, len);
	keys_read(&conversion, &conversion.top, document->root);
	write_all(&conversion);
	keys_free(&conversion.top);
	json_decref(conversion.exec.argv);
	free(conversion.comments);
	map_clear(&conversion.names, NULL);
	map_clear(&conversion.destinations, NULL);
	return conversion.failed ? -1 : 0;
}
