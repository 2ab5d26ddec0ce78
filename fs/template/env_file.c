#include "fs/template/env_file.h"

#include "fs/template/unicode.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#define NAME_SHOWN 128
#define WORK_PER_NAME 1024

struct reader {
	struct run *run;
	struct str text;
	struct str rest;     /* the lines after this one */
	size_t line;         /* its number */
	size_t newline;      /* where it ends */
	size_t start, end;   /* of the line, trimmed */
	struct str name;     /* empty until it is known to be one */
	size_t value;        /* where the value starts */
	size_t first_span;   /* spans before this one end before the line */
	size_t next_span;    /* spans before this one end before the last byte of syntax */
	size_t next_foreign; /* foreign spans before this one end before the last name */
	bool is_dotenv;      /* no template made the text, and `run` only takes the error */
	bool looks_expanded; /* a shell would expand part of the value */
};

static size_t offset_of(const struct reader *reader, struct str part)
{
	return (size_t)(part.data - reader->text.data);
}

/* The first span on this line that ends after `at`, or NULL. */
static const struct span *span_after(const struct reader *reader, size_t *index, size_t at)
{
	const struct run *run = reader->run;

	while (*index < run->hidden.count && run->hidden.at[*index].end <= at)
		(*index)++;
	return *index < run->hidden.count && run->hidden.at[*index].start < reader->end
		       ? &run->hidden.at[*index]
		       : NULL;
}

static bool name_is_public(const struct reader *reader)
{
	size_t index = reader->first_span, start = offset_of(reader, reader->name);
	const struct span *span = span_after(reader, &index, start);

	return reader->name.len && (!span || span->start >= start + reader->name.len);
}

static struct reader reader_start(struct run *run, struct str text)
{
	struct str mark = str_of("\xef\xbb\xbf");

	return (struct reader){ .run = run,
				.text = text,
				.rest = str_from(text, str_starts(text, mark) ? mark.len : 0) };
}

static bool next_line(struct reader *reader)
{
	struct str line;

	if (!reader->rest.len)
		return false;
	str_cut(reader->rest, str_of("\n"), &line, &reader->rest);
	reader->newline = offset_of(reader, line) + line.len;
	line = str_trim_space(line);
	reader->line++;
	reader->start = offset_of(reader, line);
	reader->end = reader->start + line.len;
	span_after(reader, &reader->first_span, reader->start);
	return true;
}

/* Points at the action to blame, or else at the template's first line with this name. */
static bool fail(struct reader *reader, const struct span *span, const char *why)
{
	struct run *run = reader->run;
	size_t index = reader->first_span;
	struct str before, after;

	if (reader->is_dotenv) {
		err_set(run->err, "%s", why);
		return false;
	}
	if (!span)
		span = span_after(reader, &index, reader->start);
	run->at = span ? span->action : 0;
	if (!span && str_cut(run->template->source,
			     str_slice(reader->text, reader->start, reader->end), &before, &after))
		run->at = (uint32_t)before.len;
	if (name_is_public(reader))
		run_fail(run, "line %zu of the env file: variable %.*s: %s", reader->line,
			 (int)(reader->name.len < NAME_SHOWN ? reader->name.len : NAME_SHOWN),
			 reader->name.data, why);
	else
		run_fail(run, "line %zu of the env file: %s", reader->line, why);
	return false;
}

static bool fail_changed(struct reader *reader, const struct span *span)
{
	return fail(reader, span,
		    "parsing would change the secret that is printed here; print it with | toJSON, "
		    "and no quotes around it");
}

/* A field that starts a line may supply whole lines. */
static bool is_protected(const struct reader *reader, const struct span *span)
{
	return span && span->bare && span->start > reader->start;
}

/* The byte at `at` is not kept as it is, which must not happen to a secret. */
static bool take_as_syntax(struct reader *reader, size_t at)
{
	const struct span *span = span_after(reader, &reader->next_span, at);

	if (is_protected(reader, span) && span->start <= at)
		return fail_changed(reader, span);
	return true;
}

/* A secret may end the line with its own newline only if nothing more was meant for that line. */
static bool check_line_end(struct reader *reader)
{
	const struct run *run = reader->run;
	size_t index = reader->first_span, newline = reader->newline;
	const struct span *span;
	struct str rest, later;

	span_after(reader, &index, newline);
	span = index < run->hidden.count ? &run->hidden.at[index] : NULL;
	if (reader->start == reader->end || !is_protected(reader, span) || span->start > newline)
		return true;
	str_cut(str_from(reader->text, span->end), str_of("\n"), &rest, &later);
	rest = str_trim_space(rest);
	if (str_trim_space(str_slice(reader->text, newline, span->end)).len ||
	    (rest.len && rest.data[0] != '#'))
		return fail_changed(reader, span);
	return true;
}

/* A # stuck to the value, as in a URL, is hardly meant to drop the secrets after it. */
static bool check_comment(struct reader *reader, size_t at)
{
	size_t index = reader->next_span;
	const struct span *span;

	if (!take_as_syntax(reader, at))
		return false;
	if (rune_is_space((unsigned char)reader->text.data[at - 1]))
		return true;
	for (; (span = span_after(reader, &index, at)); index++)
		if (is_protected(reader, span))
			return fail_changed(reader, span);
	return true;
}

/* Reads what follows a backslash. */
static bool read_escape(struct reader *reader, size_t *at, struct buf *out)
{
	static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
	struct str line = str_slice(reader->text, 0, reader->end);
	size_t start = *at;
	char letter = (char)(*at < line.len ? line.data[(*at)++] : '\0');
	bool valid = true;
	uint32_t rune;

	if (str_has_byte(letters, letter))
		buf_add_char(out, meanings[strchr(letters, letter) - letters]);
	else if (reader->is_dotenv && str_has_byte("$`", letter))
		buf_add_char(out, letter);
	else if (letter == 'u' && str_read_utf16(line, at, &rune))
		rune_append(out, rune);
	else
		valid = false;
	for (size_t i = start; i < *at; i++)
		if (!take_as_syntax(reader, i))
			return false;
	return valid || fail(reader, NULL, "an escape that JSON does not have, in double quotes");
}

static bool read_value(struct reader *reader, struct buf *out)
{
	size_t significant = out->len;
	char quote = '\0';

	for (size_t at = reader->value; at < reader->end;) {
		char byte = reader->text.data[at++];
		bool is_quote = quote ? byte == quote : byte == '"' || byte == '\'';
		bool is_escape = quote == '"' && byte == '\\';
		bool is_control = (unsigned char)byte < ' ' && byte != '\t';

		if (!quote && byte == '#') {
			buf_truncate(out, significant);
			return check_comment(reader, at - 1);
		}
		if ((is_quote || is_escape || is_control) && !take_as_syntax(reader, at - 1))
			return false;
		if (is_control)
			return fail(reader, NULL, "a control character in the value");
		if (is_quote)
			quote = (char)(quote ? '\0' : byte);
		else if (!is_escape)
			buf_add_char(out, byte);
		else if (!read_escape(reader, &at, out))
			return false;
		if (quote || (byte != ' ' && byte != '\t'))
			significant = out->len;
	}
	return !quote || fail(reader, NULL, "a quote is not closed; no value spans lines");
}

static bool take_byte(struct reader *reader, char byte, char quote, struct buf *out)
{
	if ((unsigned char)byte < ' ' && byte != '\t' && byte != '\n')
		return fail(reader, NULL, "a control character in the value");
	reader->looks_expanded |= quote != '\'' && str_has_byte("$`", byte);
	buf_add_char(out, byte);
	return true;
}

/* Up to the closing quote, on whichever line that is. */
static bool read_dotenv_quoted(struct reader *reader, struct buf *out)
{
	const char *text = reader->text.data, quote = text[reader->value];
	size_t at = reader->value + 1;
	struct str after;

	while (at == reader->text.len || text[at] != quote) {
		char byte;

		at += str_starts(str_from(reader->text, at), str_of("\r\n"));
		if (at == reader->newline && !next_line(reader))
			return fail(reader, NULL, "a quote is not closed");
		byte = text[at++];
		if (byte == '\\' && quote == '"' ? !read_escape(reader, &at, out)
						 : !take_byte(reader, byte, quote, out))
			return false;
	}
	after = str_trim_space(str_slice(reader->text, at + 1, reader->end));
	return !after.len || after.data[0] == '#' ||
	       fail(reader, NULL, "a quote is not closed, or text follows the closing one");
}

/* A value is quoted whole or not at all, so a password or JSON keeps its quotes and its #. */
static bool read_dotenv_value(struct reader *reader, struct buf *out)
{
	const char *text = reader->text.data;
	size_t end = reader->value;
	struct str value;

	if (end < reader->end && str_has_byte("\"'", text[end]))
		return read_dotenv_quoted(reader, out);
	while (end < reader->end && !(text[end] == '#' && str_has_byte(" \t", text[end - 1])))
		end++;
	value = str_trim_space(str_slice(reader->text, reader->value, end));
	for (size_t i = 0; i < value.len; i++)
		if (!take_byte(reader, value.data[i], '\0', out))
			return false;
	return true;
}

static bool fits_name(struct str name, const char *marks)
{
	for (size_t i = 0; i < name.len; i++) {
		unsigned char byte = (unsigned char)name.data[i];

		if (!isalpha(byte) && byte != '_' &&
		    !(i > 0 && (isdigit(byte) || str_has_byte(marks, name.data[i]))))
			return false;
	}
	return name.len > 0;
}

bool template_is_variable_name(const char *name, size_t len)
{
	return fits_name((struct str){ name, len }, "./");
}

/* Leaves NAME=value in `variable`, or nothing for a line without one. */
static bool read_line(struct reader *reader, struct buf *variable)
{
	struct str line = str_slice(reader->text, reader->start, reader->end), name, value;
	bool has_value = str_cut(line, str_of("="), &name, &value), is_name;
	const char *carriage_return = memchr(line.data, '\r', line.len);

	name = str_trim_space(name);
	if (str_starts(name, str_of("export ")) || str_starts(name, str_of("export\t")))
		name = str_trim_space(str_from(name, strlen("export")));
	is_name = has_value && fits_name(name, reader->is_dotenv ? "./-" : "./");
	reader->name = str_slice(name, 0, is_name ? name.len : 0);
	if (!check_line_end(reader))
		return false;
	/* In a comment it would hide the lines that follow. */
	if (carriage_return)
		return take_as_syntax(reader, (size_t)(carriage_return - reader->text.data)) &&
		       fail(reader, NULL, "a CR without an LF; end the lines with LF or CRLF");
	if (line.len == 0 || line.data[0] == '#')
		return true;
	if (!has_value)
		return fail(reader, NULL, "no \"=\"; each line must be NAME=value");
	if (!is_name)
		return fail(reader, NULL, "a name must match [A-Za-z_][A-Za-z0-9_./]*");
	reader->value = offset_of(reader, str_trim_space(value));
	str_append(variable, name);
	buf_add_char(variable, '=');
	if (!(reader->is_dotenv ? read_dotenv_value : read_value)(reader, variable))
		return false;
	if (memchr(variable->data, '\0', variable->len))
		return fail(reader, NULL, "the value has a NUL, which no environment can hold");
	if (variable->len >= LIMIT_VARIABLE_BYTES)
		return fail(reader, NULL,
			    "the value is longer than the limit of 128 KiB, which no environment "
			    "can hold");
	return true;
}

/* Whether the author wrote the line's name, and all from there to its value. */
static bool name_is_written(struct reader *reader)
{
	const struct spans *foreign = &reader->run->foreign;
	size_t start = offset_of(reader, reader->name), *next = &reader->next_foreign;
	const char *equals = memchr(reader->name.data, '=', reader->end - start);

	while (*next < foreign->count && foreign->at[*next].end <= start)
		++*next;
	return *next == foreign->count || reader->text.data + foreign->at[*next].start > equals;
}

/* Adds `name` to a list with commas, once, and only if it fits. */
static void note_left_out(struct template_output *output, const char *name)
{
	AUTO_FREE char *list = xasprintf(" %s,", output->left_out), *item = xasprintf(" %s,", name);
	size_t len = strlen(output->left_out), room = sizeof(output->left_out) - len;

	if (!strstr(list, item) && strlen(item) < room)
		snprintf(output->left_out + len, room, "%s%s", len ? ", " : "", name);
}

/* Whoever can write a secret must not thereby choose the code that its task runs. */
static bool is_allowed(struct reader *reader)
{
	AUTO_FREE char *name = xmemdup(reader->name.data, reader->name.len);
	const char *pattern = name_is_written(reader) ? NULL : template_variable_steers(name);

	run_work(reader->run, WORK_PER_NAME);
	if (pattern)
		note_left_out(reader->run->output,
			      name_is_public(reader) && reader->name.len <= NAME_SHOWN ? name
										       : pattern);
	return !pattern;
}

void env_file_parse(struct run *run)
{
	struct reader reader = reader_start(run, str_of_buf(&run->output->text));
	struct value variables = value_map(run, &type_map);
	AUTO_FREE struct dict_entry **entries = NULL;

	while (next_line(&reader) && run_visit(run, 0)) {
		AUTO_BUF struct buf variable = { 0 };

		if (read_line(&reader, &variable) && variable.len && is_allowed(&reader))
			dict_put(run, variables.dict, value_str(reader.name),
				 value_copy_str(run, str_of_buf(&variable)));
	}
	entries = dict_entries(variables.dict);
	for (size_t i = 0; entries[i] && !run->failed; i++) {
		str_append(&run->output->variables, entries[i]->value.str);
		buf_add_char(&run->output->variables, '\0');
	}
}

int env_file_read_dotenv(const struct buf *text, env_file_found *found, void *context, size_t *line,
			 struct err *err)
{
	struct run run = { .err = err };
	struct reader reader = reader_start(&run, str_of_buf(text));

	reader.is_dotenv = true;
	while (next_line(&reader)) {
		AUTO_BUF struct buf variable = { 0 };
		bool is_read;

		*line = reader.line;
		reader.looks_expanded = false;
		is_read = read_line(&reader, &variable);
		/* UTF-16 fails in many ways, and this is the cause. */
		if (!str_valid_utf8(str_of_buf(&variable)) ||
		    (!is_read &&
		     (!str_valid_utf8(str_slice(reader.text, reader.start, reader.end)) ||
		      memchr(text->data, '\0', reader.newline))))
			return err_set(err, "not UTF-8 text");
		if (!is_read)
			return -1;
		if (variable.len)
			found(context, variable.data, reader.looks_expanded);
	}
	return 0;
}
