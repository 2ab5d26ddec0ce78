/* regexMatch and regexReplaceAll. */
#include "fs/template/regex.h"
#include "fs/template/functions.h"
#include "fs/template/number.h"
#include "fs/template/unicode.h"

static struct value fn_match(struct run *run, const struct arguments *args)
{
	return value_bool(regex_matches(run, args->at[0].str, args->at[1].str));
}

/* Takes `name` or `{name}` off `rest`. Without one, takes nothing and gives an empty name. */
static struct str take_name(struct str *rest)
{
	bool braced = str_starts(*rest, str_of("{"));
	size_t end = braced;
	struct str name;

	for (size_t at = end; at < rest->len && rune_is_name_part(rune_next(*rest, &at));)
		end = at;
	name = str_slice(*rest, braced, end);
	if (name.len == 0 || (braced && !str_starts(str_from(*rest, end), str_of("}"))))
		return str_of("");
	*rest = str_from(*rest, end + braced);
	return name;
}

static void expand(struct run *run, struct buf *out, const struct regex *regex, struct str rest)
{
	struct str plain;

	run_work(run, rest.len);
	while (str_cut(rest, str_of("$"), &plain, &rest) && run_fits(run, out->len)) {
		struct str name = take_name(&rest);
		uint64_t number;

		str_append(out, plain);
		if (name.len == 0) {
			buf_add_char(out, '$');
			rest = str_from(rest, str_starts(rest, str_of("$")));
		} else if ((name.len == 1 || name.data[0] != '0') &&
			   number_parse_uint(name, 10, &number)) {
			str_append(out, regex_group(regex, number));
		} else {
			str_append(out, regex_named_group(regex, name));
		}
	}
	str_append(out, plain);
}

static struct value fn_replace(struct run *run, const struct arguments *args)
{
	struct str text = args->at[2].str;
	AUTO_REGEX struct regex *regex = regex_open(run, args->at[0].str, text);
	AUTO_BUF struct buf out = { 0 };
	size_t copied = 0, from = 0;

	while (regex && run_fits(run, out.len) && regex_find(regex, from)) {
		struct str match = regex_group(regex, 0);
		size_t start = (size_t)(match.data - text.data), end = start + match.len;

		str_append(&out, str_slice(text, copied, start));
		/* An empty match right after another match does not count. */
		if (end > copied || start == 0)
			expand(run, &out, regex, args->at[1].str);
		copied = end;
		if (end > from)
			from = end;
		else if (from < text.len)
			rune_next(text, &from);
		else
			break;
	}
	str_append(&out, str_from(text, copied));
	return value_from_buf(run, &out);
}

const struct function functions_regex[] = {
	{ "regexMatch", "ss", fn_match, 0, 0 },
	{ "regexReplaceAll", "sss", fn_replace, 0, 0 },
	{ 0 },
};
