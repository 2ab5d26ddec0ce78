#include "fs/template/number.h"

#include <ctype.h>
#include <errno.h>
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

static unsigned prefix_base(struct str text)
{
	int letter = text.len > 2 && text.data[0] == '0' ? text.data[1] | 0x20 : 0;

	return letter == 'x' ? 16 : letter == 'o' ? 8 : letter == 'b' ? 2 : 0;
}

/* An underscore may only part two digits, or a prefix from a digit. */
static bool underscore_allowed(struct str text, size_t at)
{
	unsigned prefix = prefix_base(text), base = prefix == 16 ? 16 : 10;

	return at > 0 && at + 1 < text.len && str_digit_value(text.data[at + 1]) < base &&
	       (str_digit_value(text.data[at - 1]) < base || (prefix && at == 2));
}

static struct str without_sign(struct str text)
{
	return str_from(text, text.len && str_has_byte("+-", text.data[0]));
}

bool number_parse_uint(struct str text, unsigned base, uint64_t *natural)
{
	bool literal = base == 0;
	size_t at = 0;

	if (text.len == 0)
		return false;
	if (literal) {
		base = prefix_base(text);
		at = base ? 2 : 0;
		if (!base)
			base = text.data[0] == '0' ? 8 : 10;
	}
	for (*natural = 0; at < text.len; at++) {
		unsigned digit = str_digit_value(text.data[at]);

		if (literal && text.data[at] == '_' && underscore_allowed(text, at))
			continue;
		if (digit >= base || __builtin_mul_overflow(*natural, base, natural) ||
		    __builtin_add_overflow(*natural, digit, natural))
			return false;
	}
	return true;
}

bool number_parse_int(struct str text, unsigned base, int64_t *integer)
{
	bool negative = text.len && text.data[0] == '-';
	uint64_t natural;

	if (!number_parse_uint(without_sign(text), base, &natural) ||
	    natural > (uint64_t)INT64_MAX + negative)
		return false;
	*integer = (int64_t)(negative ? 0 - natural : natural);
	return true;
}

bool number_parse_float(struct str text, double *real)
{
	struct str digits = without_sign(text);
	AUTO_BUF struct buf plain = { 0 };
	char *end;

	for (size_t at = 0; at < digits.len; at++) {
		char byte = digits.data[at];

		if (byte == '_' && underscore_allowed(digits, at))
			continue;
		if (!isalnum((unsigned char)byte) && !str_has_byte(at ? ".+-" : ".", byte))
			return false;
		buf_add_char(&plain, byte);
	}
	if (plain.len == 0 || (prefix_base(digits) == 16 && !strpbrk(plain.data, "pP")))
		return false;
	errno = 0;
	*real = strtod(plain.data, &end);
	if (text.data[0] == '-')
		*real = -*real;
	if (isnan(*real))
		return strcasecmp(plain.data, "nan") == 0 && digits.len == text.len;
	return !*end && !(errno == ERANGE && isinf(*real));
}

/* Sets `digits` to the significant ones, without final zeros, and returns the first's exponent. */
static int to_decimal(struct buf *digits, double real, int precision)
{
	AUTO_BUF struct buf text = { 0 };
	/* If DBL_DIG digits read back the same, then any shorter form is those less their zeros. */
	int count = precision >= 0 ? precision : real < DBL_MIN ? 1 : DBL_DIG;
	const char *at;

	do {
		buf_truncate(&text, 0);
		buf_printf(&text, "%.*e", count++ - 1, real);
	} while (precision < 0 && strtod(text.data, NULL) != real);
	for (at = text.data; *at != 'e'; at++)
		if (*at != '.')
			buf_add_char(digits, *at);
	while (digits->len > 1 && digits->data[digits->len - 1] == '0')
		buf_truncate(digits, digits->len - 1);
	return (int)strtol(at + 1, NULL, 10);
}

static void add_plain(struct buf *out, struct str digits, int exponent)
{
	size_t whole = exponent < 0 ? 0 : (size_t)exponent + 1;

	if (exponent < 0) {
		buf_add_str(out, "0.");
		str_repeat(out, '0', (size_t)(-exponent - 1));
		str_append(out, digits);
	} else if (digits.len <= whole) {
		str_append(out, digits);
		str_repeat(out, '0', whole - digits.len);
	} else {
		str_append(out, str_slice(digits, 0, whole));
		buf_add_char(out, '.');
		str_append(out, str_from(digits, whole));
	}
}

static void add_decimal(struct buf *out, double real, char verb, int precision)
{
	AUTO_BUF struct buf digits = { 0 };
	int exponent, plain_below;

	if (precision >= 0 && (verb == 'e' || verb == 'f')) {
		buf_printf(out, verb == 'e' ? "%.*e" : "%.*f", precision, real);
		return;
	}
	precision += precision == 0;
	plain_below = precision < 0 ? 6 : precision;
	exponent = to_decimal(&digits, real, precision);
	if (verb == 'f' || (verb == 'g' && exponent >= -4 && exponent < plain_below)) {
		add_plain(out, str_of_buf(&digits), exponent);
	} else {
		add_plain(out, str_of_buf(&digits), 0);
		buf_printf(out, "e%+03d", exponent);
	}
}

static void add_hexadecimal(struct buf *out, double real, int precision)
{
	AUTO_BUF struct buf text = { 0 };
	int exponent = 1;
	double mantissa = real == 0 ? 0 : 2 * frexp(real, &exponent);

	buf_printf(&text, "%.*a", precision, mantissa);
	/* Rounding can carry into the first digit, which Go keeps at 1. */
	if (text.data[2] == '2') {
		text.data[2] = '1';
		exponent++;
	}
	buf_add(out, text.data, strcspn(text.data, "p"));
	buf_printf(out, "p%+03d", exponent - 1);
}

static void add_binary(struct buf *out, double real)
{
	int exponent = (real < DBL_MIN ? DBL_MIN_EXP : ilogb(real) + 1) - DBL_MANT_DIG;

	buf_printf(out, "%" PRIu64 "p%+d", (uint64_t)ldexp(real, -exponent), exponent);
}

void number_format_float(struct buf *out, double real, char verb, int precision)
{
	size_t start = out->len;

	if (!isfinite(real)) {
		buf_add_str(out, isnan(real) ? "NaN" : real < 0 ? "-Inf" : "+Inf");
		return;
	}
	if (signbit(real))
		buf_add_char(out, '-');
	if (verb == 'b')
		add_binary(out, fabs(real));
	else if (tolower(verb) == 'x')
		add_hexadecimal(out, fabs(real), precision);
	else
		add_decimal(out, fabs(real), (char)tolower(verb), precision);
	for (size_t at = start; isupper(verb) && at < out->len; at++)
		out->data[at] = (char)toupper(out->data[at]);
}

bool number_is_whole(struct str text)
{
	text = without_sign(text);
	for (size_t at = 0; at < text.len; at++)
		if (!isdigit((unsigned char)text.data[at]))
			return false;
	return text.len > 0;
}
