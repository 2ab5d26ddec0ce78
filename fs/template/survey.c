#include "fs/template/survey.h"

#include "backend/base/text.h"
#include "fs/template/lexer.h"

#include <string.h>

/* In the outline of the output, these stand for an action that prints and one that does not. */
#define PRINTS "\1"
#define SILENT "\2"

static const struct {
	unsigned uses;
	const char *functions;
} families[] = {
	{ USES_VAULT | USES_SECRET, " secret secretOrNil secrets pkiCert " },
	{ USES_NOMAD | USES_SECRET, " nomadVar nomadVarExists nomadVarList nomadVarListSafe " },
	{ USES_NOMAD, " nomadService nomadServices " },
	{ USES_CONSUL, " key keyOrDefault keyExists ls safeLs tree safeTree service services " },
	{ USES_ENV, " env envOrDefault mustEnv " },
};

static unsigned uses_of(const char *function)
{
	for (size_t i = 0; i < ARRAY_LEN(families); i++)
		if (text_has_word(families[i].functions, function))
			return families[i].uses;
	return 0;
}

static bool is_silent(struct lexer lexer)
{
	static const char *const keywords[] = { "if",  "else",   "with",  "range",
						"end", "define", "break", "continue" };
	struct token first = lexer_next(&lexer), second = lexer_next(&lexer);

	for (size_t i = 0; i < ARRAY_LEN(keywords); i++)
		if (first.kind == TOKEN_WORD && str_is(first.text, keywords[i]))
			return true;
	return first.kind == TOKEN_VARIABLE &&
	       (second.kind == TOKEN_DECLARE || second.kind == TOKEN_ASSIGN);
}

static const char *string_of(struct survey *survey, const struct token *token)
{
	struct value value;

	if (lexer_constant(token, &survey->memory, &value))
		return NULL;
	return pool_copy(&survey->memory, value.str.data, value.str.len);
}

static void add_call(struct survey *survey, struct str function, struct lexer lexer,
		     const char *last_string)
{
	struct survey_call *call = PUSH(survey->calls, survey->call_count);
	enum token_kind first = lexer_next(&lexer).kind, second = lexer_next(&lexer).kind;

	call->function = pool_copy(&survey->memory, function.data, function.len);
	call->uses = uses_of(call->function);
	survey->uses |= call->uses;
	call->string = last_string;
	call->is_literal = first == TOKEN_STRING;
	call->has_more =
		second != TOKEN_CLOSE && second != TOKEN_PIPE && second != TOKEN_RIGHT_PAREN;
}

/* Gives `string` to the calls from `*waiting` on. */
static void add_string(struct survey *survey, size_t *waiting, const char *string)
{
	for (; *waiting < survey->call_count; ++*waiting) {
		survey->calls[*waiting].string = string;
		survey->calls[*waiting].is_literal &= string != NULL;
	}
}

static void add_variable(struct survey *survey, const char *start)
{
	const char *name = start + strspn(start, " \t");
	size_t len;

	if (str_after(name, "export "))
		name += strlen("export") + strspn(name + strlen("export"), " \t");
	len = strcspn(name, "= \t" SILENT);
	if (name[len + strspn(name + len, " \t")] == '=' && template_is_variable_name(name, len))
		json_object_setn(survey->variables, name, len, json_true());
}

/* A name starts a line, or a branch within one. */
static void read_outline(struct survey *survey, char *outline)
{
	for (char *line; (line = strsep(&outline, "\n"));) {
		if (line[strspn(line, " \t")] == '#' && !strchr(line, *SILENT))
			continue;
		survey->computes_variables |= strcspn(line, PRINTS) < strcspn(line, "=");
		for (const char *start; (start = strsep(&line, SILENT));)
			add_variable(survey, start);
	}
}

void survey_make(struct survey *survey, const char *text, size_t len, const char *left,
		 const char *right)
{
	struct lexer lexer = lexer_start((struct str){ text, len }, left, right);
	AUTO_BUF struct buf outline = { 0 };
	const char *last_string = NULL;
	size_t waiting = 0;

	*survey = (struct survey){ .variables = json_object() };
	for (struct token token; (token = lexer_next(&lexer)).kind > TOKEN_END;) {
		if (token.kind == TOKEN_TEXT) {
			str_append(&outline, token.text);
		} else if (token.kind == TOKEN_OPEN) {
			buf_add_str(&outline, is_silent(lexer) ? SILENT : PRINTS);
			waiting = survey->call_count;
			last_string = NULL;
		} else if (token.kind == TOKEN_WORD) {
			add_call(survey, token.text, lexer, last_string);
		} else if (token.kind == TOKEN_STRING) {
			add_string(survey, &waiting, last_string = string_of(survey, &token));
		}
	}
	read_outline(survey, outline.data);
}

void survey_free(struct survey *survey)
{
	free(survey->calls);
	json_decref(survey->variables);
	pool_free(&survey->memory);
}
