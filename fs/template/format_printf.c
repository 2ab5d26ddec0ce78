/* printf's format strings. */
#include "fs/template/format.h"
#include "fs/template/number.h"

#include <ctype.h>

#define LARGEST_WIDTH 1000000

struct scanner {
	struct run *run;
	struct buf *out;
	struct str text;
	size_t at;
	const struct value *values;
	size_t count, next;
	bool reordered;   /* some verb had an [index] */
	bool after_index; /* the last thing read was one */
	bool bad_index;
};

static bool accept(struct scanner *scanner, char byte)
{
	bool found = scanner->at < scanner->text.len && scanner->text.data[scanner->at] == byte;

	scanner->at += found;
	return found;
}

/* -1 if there is none. One that is too large swallows the rest of the format. */
static int read_number(struct scanner *scanner)
{
	int number = -1;

	for (; scanner->at < scanner->text.len; scanner->at++) {
		char byte = scanner->text.data[scanner->at];

		if (!isdigit((unsigned char)byte))
			break;
		if (number > LARGEST_WIDTH) {
			scanner->at = scanner->text.len;
			return -1;
		}
		number = (number < 0 ? 0 : 10 * number) + (byte - '0');
	}
	return number;
}

static void read_index(struct scanner *scanner)
{
	struct str inside, after;
	uint64_t index = 0;

	scanner->after_index = false;
	if (!accept(scanner, '['))
		return;
	scanner->reordered = true;
	if (scanner->at + 1 < scanner->text.len &&
	    str_cut(str_from(scanner->text, scanner->at), str_of("]"), &inside, &after)) {
		scanner->at += inside.len + 1;
		scanner->after_index = number_parse_uint(inside, 10, &index);
	}
	if (scanner->after_index && index >= 1 && index <= scanner->count)
		scanner->next = (size_t)index - 1;
	else
		scanner->bad_index = true;
}

/* The argument for a `*`. */
static bool take_number(struct scanner *scanner, int *number)
{
	const struct value *value;
	int64_t integer;

	scanner->after_index = false;
	if (scanner->next >= scanner->count)
		return false;
	value = &scanner->values[scanner->next++];
	if ((value->kind == KIND_FLOAT && !value->digits) || !value_to_int(value, &integer) ||
	    integer > LARGEST_WIDTH || integer < -LARGEST_WIDTH)
		return false;
	*number = (int)integer;
	return true;
}

static void read_flags(struct scanner *scanner, struct format *format)
{
	for (;;) {
		if (accept(scanner, '#'))
			format->sharp = true;
		else if (accept(scanner, '0'))
			format->zero = true;
		else if (accept(scanner, '+'))
			format->plus = true;
		else if (accept(scanner, '-'))
			format->minus = true;
		else if (accept(scanner, ' '))
			format->space = true;
		else
			return;
	}
}

static void read_width(struct scanner *scanner, struct format *format)
{
	read_index(scanner);
	if (!accept(scanner, '*')) {
		format->width = read_number(scanner);
		scanner->bad_index |= scanner->after_index && format->width >= 0;
	} else if (!take_number(scanner, &format->width)) {
		format_complain(scanner->run, scanner->out, "%!(BADWIDTH)",
				"a width is no integer");
	} else if (format->width < 0) {
		format->width = -format->width;
		format->minus = true;
	}
}

static void read_precision(struct scanner *scanner, struct format *format)
{
	if (scanner->at + 1 >= scanner->text.len || !accept(scanner, '.'))
		return;
	scanner->bad_index |= scanner->after_index;
	read_index(scanner);
	if (!accept(scanner, '*')) {
		format->precision = read_number(scanner);
		format->precision += format->precision < 0;
	} else if (!take_number(scanner, &format->precision) || format->precision < 0) {
		format->precision = -1;
		format_complain(scanner->run, scanner->out, "%!(BADPREC)",
				"a precision is no integer of 0 or more");
	}
}

static void convert(struct scanner *scanner)
{
	struct format format = FORMAT_PLAIN;

	scanner->bad_index = false;
	read_flags(scanner, &format);
	read_width(scanner, &format);
	read_precision(scanner, &format);
	if (!scanner->after_index)
		read_index(scanner);
	if (scanner->at >= scanner->text.len) {
		format_complain(scanner->run, scanner->out, "%!(NOVERB)",
				"a % has no verb; %% prints one");
		return;
	}
	format.verb = rune_next(scanner->text, &scanner->at);
	if (format.verb == 'v') {
		format.go_syntax = format.sharp;
		format.field_names = format.plus;
		format.sharp = format.plus = false;
	}
	if (format.verb == '%') {
		buf_add_char(scanner->out, '%');
	} else if (scanner->bad_index || scanner->next >= scanner->count) {
		format_complain(scanner->run, scanner->out, "%!",
				"a verb has no argument; %% prints a %");
		rune_append(scanner->out, format.verb);
		buf_add_str(scanner->out, scanner->bad_index ? "(BADINDEX)" : "(MISSING)");
	} else {
		format_value(scanner->run, scanner->out, &format,
			     &scanner->values[scanner->next++]);
	}
}

static void add_extras(const struct scanner *scanner)
{
	format_complain(scanner->run, scanner->out, "%!(EXTRA ", "an argument has no verb");
	for (size_t i = scanner->next; i < scanner->count && !scanner->run->failed; i++) {
		const struct value *value = &scanner->values[i];

		buf_add_str(scanner->out, i > scanner->next ? ", " : "");
		if (!value_is_nil(value))
			buf_printf(scanner->out, "%s=", value->type->name);
		format_value(scanner->run, scanner->out, &FORMAT_PLAIN, value);
	}
	buf_add_char(scanner->out, ')');
}

void format_printf(struct run *run, struct buf *out, struct str text, const struct value *values,
		   size_t count)
{
	struct scanner scanner = {
		.run = run, .out = out, .text = text, .values = values, .count = count
	};

	while (scanner.at < text.len && run_fits(run, out->len)) {
		struct str plain, after;
		bool has_verb = str_cut(str_from(text, scanner.at), str_of("%"), &plain, &after);

		str_append(out, plain);
		scanner.at += plain.len + has_verb;
		/* An unclosed index makes each verb read all that is left. */
		if (has_verb && run_work(run, 64 + (scanner.bad_index ? after.len : 0)))
			convert(&scanner);
	}
	if (!scanner.reordered && scanner.next < count)
		add_extras(&scanner);
}
