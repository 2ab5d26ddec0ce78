#include "fs/template/yaml_scalar.h"

#include "fs/template/number.h"

#include <math.h>
#include <string.h>

/* `words` has a space after each. */
static bool is_among(struct str text, const char *words)
{
	for (struct str rest = str_of(words), word; str_cut(rest, str_of(" "), &word, &rest);)
		if (str_compare(word, text) == 0)
			return true;
	return false;
}

static struct value resolve_number(struct str text)
{
	AUTO_BUF struct buf digits = { 0 };
	struct str plain;
	int64_t integer;
	uint64_t natural;
	double real;

	for (size_t at = 0; at < text.len; at++)
		if (text.data[at] != '_' || text.data[0] == '.')
			buf_add_char(&digits, text.data[at]);
	plain = str_of_buf(&digits);
	if (number_parse_int(plain, 0, &integer))
		return value_int(&type_int, integer);
	if (number_parse_uint(plain, 0, &natural))
		return value_uint(&type_uint64, natural);
	if (strspn(plain.data, "0123456789+-.eE_") == plain.len && number_parse_float(plain, &real))
		return value_float(real);
	return value_str(text);
}

struct value yaml_scalar_resolve(struct str text)
{
	if (text.len == 0 || is_among(text, "~ null Null NULL "))
		return value_nil();
	if (is_among(text, "y Y yes Yes YES true True TRUE on On ON "))
		return value_bool(true);
	if (is_among(text, "n N no No NO false False FALSE off Off OFF "))
		return value_bool(false);
	if (is_among(text, ".nan .NaN .NAN "))
		return value_float(NAN);
	if (is_among(str_from(text, str_has_byte("+-", text.data[0])), ".inf .Inf .INF "))
		return value_float(text.data[0] == '-' ? -INFINITY : INFINITY);
	return str_has_byte("+-.0123456789", text.data[0]) ? resolve_number(text) : value_str(text);
}
