#include "fs/template/format.h"
#include "fs/template/number.h"
#include "fs/template/unicode.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

static bool verb_in(const struct format *format, const char *verbs)
{
	return format->verb < 0x80 && str_has_byte(verbs, (char)format->verb);
}

static size_t shortfall(int wanted, size_t len)
{
	return wanted > 0 && (size_t)wanted > len ? (size_t)wanted - len : 0;
}

void format_padded(struct buf *out, const struct format *format, struct str text)
{
	size_t padding = format->width > 0 ? shortfall(format->width, rune_count(text)) : 0;

	if (padding && !format->minus)
		str_repeat(out, format->zero ? '0' : ' ', padding);
	str_append(out, text);
	if (padding && format->minus)
		str_repeat(out, ' ', padding);
}

static void pad_with_spaces(struct buf *out, struct format format, const struct buf *text)
{
	format.zero = false;
	format_padded(out, &format, str_of_buf(text));
}

void format_quoted(struct buf *out, struct str text, char quote, bool ascii_only)
{
	static const char special[] = "\a\b\f\n\r\t\v\\", letters[] = "abfnrtv\\";

	buf_add_char(out, quote);
	for (size_t at = 0; at < text.len && out->len <= LIMIT_FILE_BYTES;) {
		size_t start = at;
		char byte = text.data[at];
		uint32_t rune = rune_next(text, &at);
		bool is_byte = at == start + 1;

		if (byte == quote || str_has_byte(special, byte))
			buf_printf(out, "\\%c",
				   byte == quote ? quote
						 : letters[strchr(special, byte) - special]);
		else if (is_byte && (rune < ' ' || rune >= 0x7f))
			buf_printf(out, "\\x%02x", (unsigned char)byte);
		else if (is_byte || (!ascii_only && rune_is(RUNE_PRINTABLE, rune)))
			str_append(out, str_slice(text, start, at));
		else
			buf_printf(out, rune < 0x10000 ? "\\u%04x" : "\\U%08x", rune);
	}
	buf_add_char(out, quote);
}

static bool can_backquote(struct str text)
{
	for (size_t at = 0; at < text.len;) {
		uint32_t rune = rune_next(text, &at);

		if ((rune < ' ' && rune != '\t') || rune == '`' || rune == 0x7f || rune == 0xfeff)
			return false;
	}
	return str_valid_utf8(text);
}

static void add_hex_bytes(struct buf *out, const struct format *format, struct str text)
{
	const char *digits = format->verb == 'x' ? "0123456789abcdef" : "0123456789ABCDEF";

	if (format->precision >= 0 && (size_t)format->precision < text.len)
		text.len = (size_t)format->precision;
	for (size_t i = 0; i < text.len && out->len <= LIMIT_FILE_BYTES; i++) {
		if (i > 0 && format->space)
			buf_add_char(out, ' ');
		if (format->sharp && (i == 0 || format->space))
			buf_add_str(out, format->verb == 'x' ? "0x" : "0X");
		buf_add_char(out, digits[(unsigned char)text.data[i] >> 4]);
		buf_add_char(out, digits[text.data[i] & 0xf]);
	}
}

static struct str first_runes(struct str text, int count)
{
	size_t at = 0;

	if (count < 0)
		return text;
	for (; count > 0 && at < text.len; count--)
		rune_next(text, &at);
	return str_slice(text, 0, at);
}

static bool format_string(struct buf *out, const struct format *format, struct str text)
{
	struct str shown = first_runes(text, format->precision);
	AUTO_BUF struct buf made = { 0 };

	if (verb_in(format, "sv") && !format->go_syntax) {
		format_padded(out, format, shown);
		return true;
	}
	if (verb_in(format, "xX"))
		add_hex_bytes(&made, format, text);
	else if (!verb_in(format, "qv"))
		return false;
	else if (format->sharp && can_backquote(shown))
		buf_printf(&made, "`%.*s`", (int)shown.len, shown.data);
	else
		format_quoted(&made, shown, '"', format->plus);
	format_padded(out, format, str_of_buf(&made));
	return true;
}

static void format_rune(struct buf *out, const struct format *format, uint64_t rune)
{
	AUTO_BUF struct buf encoded = { 0 }, made = { 0 };

	rune_append(&encoded, rune);
	if (format->verb == 'U') {
		buf_printf(&made, "U+%.*" PRIX64, format->precision > 4 ? format->precision : 4,
			   rune);
		if (format->sharp && rune_valid(rune) && rune_is(RUNE_PRINTABLE, (uint32_t)rune))
			buf_printf(&made, " '%s'", buf_str(&encoded));
		pad_with_spaces(out, *format, &made);
		return;
	}
	if (format->verb == 'q')
		format_quoted(&made, str_of_buf(&encoded), '\'', format->plus);
	format_padded(out, format, str_of_buf(format->verb == 'q' ? &made : &encoded));
}

static const char *sign_of(const struct format *format, bool negative)
{
	return negative ? "-" : format->plus ? "+" : format->space ? " " : "";
}

static void format_digits(struct buf *out, const struct format *format, bool negative,
			  struct str digits)
{
	const char *sign = sign_of(format, negative);
	size_t zeros = shortfall(format->precision, digits.len);
	AUTO_BUF struct buf made = { 0 };

	if (format->precision < 0 && format->zero && !format->minus)
		zeros = shortfall(format->width, strlen(sign) + digits.len);
	if (format->precision != 0 || !str_is(digits, "0")) {
		buf_add_str(&made, sign);
		buf_add_str(&made, format->verb == 'O' ? "0o" : "");
		if (format->sharp && verb_in(format, "bxX"))
			buf_printf(&made, "0%c", (char)format->verb);
		if (format->sharp && verb_in(format, "oO") && !zeros && digits.data[0] != '0')
			zeros = 1;
		str_repeat(&made, '0', zeros);
		str_append(&made, digits);
	}
	pad_with_spaces(out, *format, &made);
}

static bool format_integer(struct buf *out, struct format format, const struct value *value)
{
	bool negative = value->kind == KIND_INT && value->integer < 0;
	uint64_t rest = negative ? 0 - value->natural : value->natural;
	char digits[64];
	size_t at = sizeof(digits);
	unsigned base;

	if (verb_in(&format, "cqU")) {
		format_rune(out, &format, value->natural);
		return true;
	}
	if (!verb_in(&format, "vdboOxX"))
		return false;
	if (format.go_syntax && value->kind == KIND_UINT) {
		format.verb = 'x';
		format.sharp = true;
	}
	base = verb_in(&format, "vd")   ? 10
	       : verb_in(&format, "xX") ? 16
	       : format.verb == 'b'     ? 2
					: 8;
	do {
		digits[--at] =
			(format.verb == 'X' ? "0123456789ABCDEF" : "0123456789abcdef")[rest % base];
	} while (rest /= base);
	format_digits(out, &format, negative, (struct str){ digits + at, sizeof(digits) - at });
	explicit_bzero(digits, sizeof(digits));
	return true;
}

/* The # flag: always a point, and for %g all of the significant digits. */
static void keep_point(struct buf *number, const struct format *format)
{
	size_t end = strcspn(number->data, verb_in(format, "xX") ? "pP" : "eE"), seen = 0;
	AUTO_FREE char *exponent = xstrdup(number->data + end);
	int wanted = !verb_in(format, "vgGx") ? 0 : format->precision < 0 ? 6 : format->precision;

	buf_truncate(number, end);
	for (size_t i = strspn(number->data, "0."); i < end; i++)
		seen += number->data[i] != '.';
	seen += streq(number->data, "0");
	if (!strchr(number->data, '.'))
		buf_add_char(number, '.');
	str_repeat(number, '0', shortfall(wanted, seen));
	buf_add_str(number, exponent);
}

static void format_real(struct buf *out, const struct format *format, double real)
{
	char verb = (char)(format->verb == 'v' ? 'g' : format->verb == 'F' ? 'f' : format->verb);
	int precision = format->precision < 0 && verb_in(format, "eEfF") ? 6 : format->precision;
	const char *sign = sign_of(format, !isnan(real) && signbit(real));
	AUTO_BUF struct buf number = { 0 }, made = { 0 };

	buf_add_str(&made, !*sign && isinf(real) ? "+" : sign);
	if (isfinite(real)) {
		number_format_float(&number, fabs(real), verb, precision);
		if (format->sharp && verb != 'b')
			keep_point(&number, format);
		if (format->zero && !format->minus)
			str_repeat(&made, '0', shortfall(format->width, made.len + number.len));
	}
	buf_add_str(&made, isnan(real) ? "NaN" : isinf(real) ? "Inf" : buf_str(&number));
	pad_with_spaces(out, *format, &made);
}

static bool format_float(struct buf *out, struct format format, const struct value *value)
{
	if (value->kind == KIND_FLOAT && value->digits &&
	    (format.verb == 'd' || (format.verb == 'v' && format.precision < 0 && !format.sharp))) {
		bool negative = value->digits[0] == '-';

		format_digits(out, &format, negative, str_of(value->digits + negative));
		return true;
	}
	if (!verb_in(&format, "vbeEfFgGxX"))
		return false;
	if (value->kind == KIND_FLOAT) {
		format_real(out, &format, value->real);
		return true;
	}
	buf_add_char(out, '(');
	format_real(out, &format, value->real);
	format.plus = true;
	format_real(out, &format, value->imaginary);
	buf_add_str(out, "i)");
	return true;
}

/* Go has a secret's number as a string, and would answer %d with "%!d(json.Number=5432)". */
static bool format_spelled_number(struct buf *out, const struct format *format,
				  const struct value *value)
{
	bool negative = str_starts(value->str, str_of("-"));
	struct value number;

	if (!value_to_number(value, &number))
		return false;
	if (format->verb == 'd' && number_is_whole(value->str)) {
		format_digits(out, format, negative, str_from(value->str, negative));
		return true;
	}
	if (verb_in(format, "eEfFgG"))
		number = value_float((double)value_real(&number));
	return format_scalar(out, format, &number);
}

bool format_scalar(struct buf *out, const struct format *format, const struct value *value)
{
	switch (value->kind) {
	case KIND_BOOL:
		if (verb_in(format, "tv"))
			format_padded(out, format, str_of(value->boolean ? "true" : "false"));
		return verb_in(format, "tv");
	case KIND_INT:
	case KIND_UINT:
		return format_integer(out, *format, value);
	case KIND_FLOAT:
	case KIND_COMPLEX:
		return format_float(out, *format, value);
	case KIND_STRING:
		return format_string(out, format, value->str) ||
		       format_spelled_number(out, format, value);
	default:
		return false;
	}
}
