#include "tests/unit/template_rig.h"

#include <string.h>

struct session {
	struct rig *rig;
	json_t *secrets;
};

static enum template_answer look_up(void *context, const struct query *query, json_t **value)
{
	struct session *session = context;
	AUTO_BUF struct buf key = { 0 };

	buf_printf(&key, "%s %s %s", provider_name(query->provider), query_verb(query->kind),
		   query->path);
	if (query->params) {
		buf_add_char(&key, ' ');
		json_write(&key, query->params);
	}
	buf_printf(&session->rig->asked, "%s;", key.data);
	*value = json_object_get(session->secrets, key.data);
	if (!json_is_object(*value))
		return *value ? TEMPLATE_MISSING : TEMPLATE_UNKNOWN;
	return session->rig->withdrawn ? TEMPLATE_WITHDRAWN : TEMPLATE_VALUE;
}

static json_t *load_secrets(const struct rig *rig)
{
	AUTO_FREE char *text = xstrdup(rig->secrets ? rig->secrets : "{}");
	json_t *secrets;
	struct err err;

	for (char *quote = text; (quote = strchr(quote, '\''));)
		*quote = '"';
	secrets = json_parse(text, strlen(text), &err);
	if (!secrets)
		abort();
	if (rig->field)
		json_object_set_new(secrets, "vault read f",
				    json_pack("{s:{s:O}}", "data", "pw", rig->field));
	return secrets;
}

enum template_result rig_render_bytes(struct rig *rig, const char *text, size_t len)
{
	AUTO_JSON json_t *secrets = load_secrets(rig);
	AUTO_JSON json_t *env =
		json_pack("{s:s, s:s, s:s}", "SET", "yes", "EMPTY", "", "meta.empty", "");
	struct session session = { rig, secrets };
	struct template_input input = { .lookup = look_up,
					.context = &session,
					.provider = PROVIDER_VAULT,
					.env = env,
					.wall_ms = RIG_WALL_MS,
					.time_limit_ms = rig->time_limit_ms,
					.cancelled = &rig->cancelled };
	struct template *template;

	rig_free(rig);
	if (!rig->options.origin.file)
		rig->options.origin =
			(struct template_origin){ .file = "t", .line = 1, .column = 1 };
	rig->options.error_on_missing_key = !rig->lax;
	template = template_parse(text, len, &rig->options, &rig->err);
	rig->result = template ? template_render(template, &input, &rig->output, &rig->err)
			       : TEMPLATE_FAILED;
	template_free(template);
	return rig->result;
}

enum template_result rig_render(struct rig *rig, const char *text)
{
	return rig_render_bytes(rig, text, strlen(text));
}

void rig_free(struct rig *rig)
{
	buf_free(&rig->output.text);
	buf_free(&rig->output.variables);
	buf_free(&rig->asked);
	rig->output = (struct template_output){ 0 };
	rig->err = (struct err){ 0 };
}
