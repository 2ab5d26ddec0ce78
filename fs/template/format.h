/* Printing values as Go's fmt does. Output past the limit for a file fails the run. */
#pragma once

#include "fs/template/run.h"

/* One conversion, such as %-8.2f. A negative width or precision was not given. */
struct format {
	uint32_t verb;
	int width, precision;
	bool plus, minus, sharp, space, zero;
	bool field_names; /* %+v */
	bool go_syntax;   /* %#v */
};

#define FORMAT_PLAIN ((struct format){ .verb = 'v', .width = -1, .precision = -1 })

void format_value(struct run *run, struct buf *out, const struct format *format,
		  const struct value *value);
/* As an action prints it: like %v, but nil is <no value> and a pointer is followed. */
void format_action(struct run *run, struct buf *out, const struct value *value);
void format_printf(struct run *run, struct buf *out, struct str text, const struct value *values,
		   size_t count);
/* What %v prints, as a string with the same origin. Nil fails, as printing it would. */
struct value format_as_string(struct run *run, struct value value);
/* A new list of the same for each item that is not nil. Any other value counts as its one item. */
struct value format_as_strings(struct run *run, const struct value *value);
/* A string as a message may show it. It lasts as long as the run. */
const char *format_shown(struct run *run, const struct value *string);
/* Fails the run for a mistake in a format. Without error_on_missing_key, prints Go's marker. */
void format_complain(struct run *run, struct buf *out, const char *marker, const char *mistake);

/* Prints a boolean, number or string. False if it has no such verb. */
bool format_scalar(struct buf *out, const struct format *format, const struct value *value);
void format_padded(struct buf *out, const struct format *format, struct str text);
/* Go's quoted form. `quote` is ' or ". */
void format_quoted(struct buf *out, struct str text, char quote, bool ascii_only);
