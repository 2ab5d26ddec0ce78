/* From an offset in a template to its place in the user's file. */
#include "fs/template/tree.h"

int template_locate(const struct template *template, size_t at, struct err *err)
{
	const struct template_origin *origin = &template->options.origin;
	unsigned line = origin->line, column = origin->column;

	for (size_t i = 0; i < at;) {
		uint32_t rune = rune_next(template->source, &i);

		if (origin->one_line) {
			/* In a quoted string each of these was written with a backslash. */
			column += rune < 0x80 && str_has_byte("\n\r\t\"\\", (char)rune) ? 2 : 1;
		} else if (rune == '\n') {
			line++;
			column = 1 + origin->indent;
		} else {
			column++;
		}
	}
	return err_wrap(err, "%s:%u:%u", origin->file ? origin->file : "template", line, column);
}
