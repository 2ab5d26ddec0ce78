/* The comment above a template or a sink goes with it. The parser keeps none, so these are lines.
 */
#include "mount/convert/conversion.h"

#include "mount/config/encoding.h"

#include <string.h>

void comments_find(struct conversion *conversion, const char *text, size_t len)
{
	AUTO_BUF struct buf clean = { 0 };
	char *rest;

	encoding_normalise(text, len, &clean);
	rest = pool_copy(&conversion->document->memory, buf_str(&clean), clean.len);
	for (char *tab = rest; (tab = strchr(tab, '\t'));)
		*tab = ' ';
	for (const char *line; (line = strsep(&rest, "\n"));) {
		const char *start = line + strspn(line, " ");
		const char *words = *start == '#' ? start + 1 : str_after(start, "//");

		*PUSH(conversion->comments, conversion->line_count) =
			words && *words == ' ' ? words + 1 : words;
	}
}

size_t comments_open_block(struct conversion *conversion, const struct item *block,
			   const char *type)
{
	size_t end = block->name_place.line - 1, at = end;

	hcl_gap(&conversion->out);
	while (at && at < conversion->line_count && conversion->comments[at - 1])
		at--;
	for (; at < end; at++) {
		hcl_comment(&conversion->out, conversion->comments[at]);
		conversion->comments[at] = NULL;
	}
	return hcl_open(&conversion->out, type, NULL);
}
