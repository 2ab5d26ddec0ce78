/* The values of Go's number, character and string literals. */
#include "fs/template/lexer.h"
#include "fs/template/number.h"

#include <string.h>

/* Reads what follows a backslash. `*is_byte` tells \xff, one byte, from \u00ff, one rune. */
static bool read_escape(struct str text, size_t *at, char quote, uint32_t *rune, bool *is_byte)
{
	static const char letters[] = "abfnrtv\\", meanings[] = "\a\b\f\n\r\t\v\\";
	char letter = text.data[(*at)++];

	*is_byte = letter != 'u' && letter != 'U';
	if (letter == quote || str_has_byte(letters, letter)) {
		*rune = (uint32_t)(letter == quote ? quote
						   : meanings[strchr(letters, letter) - letters]);
		return true;
	}
	if (letter == 'x')
		return str_read_digits(text, at, 2, 16, rune);
	if (!*is_byte)
		return str_read_digits(text, at, letter == 'u' ? 4 : 8, 16, rune) &&
		       rune_valid(*rune);
	(*at)--;
	return str_read_digits(text, at, 3, 8, rune) && *rune <= 0xff;
}

static bool read_character(struct str text, size_t *at, char quote, uint32_t *rune, bool *is_byte)
{
	*is_byte = false;
	*rune = rune_next(text, at);
	return *rune != '\\' || (*at < text.len && read_escape(text, at, quote, rune, is_byte));
}

static const char *string_constant(struct str text, char quote, struct pool *pool,
				   struct value *value)
{
	AUTO_BUF struct buf plain = { 0 };

	for (size_t at = 0; at < text.len;) {
		bool is_byte = true;
		uint32_t rune;

		if (quote == '`') {
			rune = (unsigned char)text.data[at++];
			if (rune == '\r')
				continue;
		} else if (!read_character(text, &at, quote, &rune, &is_byte)) {
			return "invalid escape in a string; write \\\\ for a backslash";
		}
		if (is_byte)
			buf_add_char(&plain, (char)rune);
		else
			rune_append(&plain, rune);
	}
	if (str_compare(text, str_of_buf(&plain)) != 0)
		text = (struct str){ pool_copy(pool, plain.data, plain.len), plain.len };
	*value = value_str(text);
	return NULL;
}

static const char *character_constant(struct str text, struct value *value)
{
	size_t at = 0;
	uint32_t rune;
	bool is_byte;

	if (!text.len || !read_character(text, &at, '\'', &rune, &is_byte) || at < text.len)
		return "malformed character constant; a string takes double quotes";
	*value = value_int(&type_int, rune);
	return NULL;
}

/* `text` is without its final i. */
static bool complex_constant(struct str text, struct value *value)
{
	*value = value_zero(&type_complex);
	for (size_t at = 1; at < text.len; at++)
		if (str_has_byte("+-", text.data[at]) && !str_has_byte("eEpP", text.data[at - 1]))
			return number_parse_float(str_slice(text, 0, at), &value->real) &&
			       number_parse_float(str_from(text, at), &value->imaginary);
	return number_parse_float(text, &value->imaginary);
}

static const char *number_constant(struct str text, struct value *value)
{
	int64_t integer;
	double real;

	if (number_parse_int(text, 0, &integer)) {
		*value = value_int(&type_int, integer);
		return NULL;
	}
	if (str_ends(text, str_of("i")) &&
	    complex_constant(str_slice(text, 0, text.len - 1), value))
		return NULL;
	if (!number_parse_float(text, &real))
		return "bad number syntax";
	*value = value_float(real);
	for (size_t at = 0; at < text.len; at++)
		if (str_has_byte(".eEpP", text.data[at]))
			return NULL;
	return "not an integer that fits in 64 bits";
}

const char *lexer_constant(const struct token *token, struct pool *pool, struct value *value)
{
	struct str text = token->text;

	if (token->kind == TOKEN_NUMBER)
		return number_constant(text, value);
	if (token->kind == TOKEN_CHARACTER)
		return character_constant(str_slice(text, 1, text.len - 1), value);
	return string_constant(str_slice(text, 1, text.len - 1), text.data[0], pool, value);
}
