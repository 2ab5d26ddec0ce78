/* Matching, finding, splitting and replacing by regular expressions. */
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
			str_append(out, regex_group(regex,
						    number < SIZE_MAX ? (size_t)number : SIZE_MAX));
		} else {
			str_append(out, regex_named_group(regex, name));
		}
	}
	str_append(out, plain);
}

/* The matches of a regular expression, one after another. */
struct search {
	struct run *run;
	struct regex *regex;
	struct str text;
	size_t from;       /* where the next is sought */
	size_t start, end; /* of the last */
};

#define AUTO_SEARCH CLEANUP(search_end)

static struct search search_begin(struct run *run, struct str pattern, struct str text)
{
	return (struct search){ .run = run, .regex = regex_open(run, pattern, text), .text = text };
}

static void search_end(struct search *search)
{
	regex_cleanup(&search->regex);
}

static bool search_next(struct search *search)
{
	while (!search->run->failed && search->from <= search->text.len &&
	       regex_find(search->regex, search->from)) {
		struct str match = regex_group(search->regex, 0);
		size_t start = (size_t)(match.data - search->text.data), end = start + match.len;

		if (end > search->from)
			search->from = end;
		else if (search->from < search->text.len)
			rune_next(search->text, &search->from);
		else
			search->from++;
		/* An empty match right after another match does not count. */
		if (end > search->end || start == 0) {
			search->start = start;
			search->end = end;
			return true;
		}
	}
	return false;
}

/* Sprig has the text before its replacement. */
enum { TEXT_FIRST = 1, LITERAL = 2 };

static struct value fn_replace(struct run *run, const struct arguments *args)
{
	struct str text = args->at[args->variant & TEXT_FIRST ? 1 : 2].str;
	struct str new = args->at[args->variant & TEXT_FIRST ? 2 : 1].str;
	AUTO_SEARCH struct search search = search_begin(run, args->at[0].str, text);
	AUTO_BUF struct buf out = { 0 };
	size_t copied = 0;

	for (; run_fits(run, out.len) && search_next(&search); copied = search.end) {
		str_append(&out, str_slice(text, copied, search.start));
		if (args->variant & LITERAL)
			str_append(&out, new);
		else
			expand(run, &out, search.regex, new);
	}
	str_append(&out, str_from(text, copied));
	return value_from_buf(run, &out);
}

static struct value fn_find(struct run *run, const struct arguments *args)
{
	AUTO_SEARCH struct search search = search_begin(run, args->at[0].str, args->at[1].str);

	search_next(&search);
	return value_str(str_slice(search.text, search.start, search.end));
}

static void add_piece(struct run *run, struct value *list, const struct arguments *args,
		      size_t start, size_t end)
{
	struct value piece = value_str(str_slice(args->at[1].str, start, end));

	value_append(run, list, value_made_from(piece, args->at, args->count));
}

/* In these two a negative count is no limit. */
static struct value fn_find_all(struct run *run, const struct arguments *args)
{
	AUTO_SEARCH struct search search = search_begin(run, args->at[0].str, args->at[1].str);
	struct value list = value_zero(&type_list);

	while (value_len(&list) < args->at[2].natural && search_next(&search))
		add_piece(run, &list, args, search.start, search.end);
	list.type = &type_strings;
	return list;
}

static struct value fn_split(struct run *run, const struct arguments *args)
{
	AUTO_SEARCH struct search search = search_begin(run, args->at[0].str, args->at[1].str);
	struct value list = value_list(run, &type_list, 0);
	size_t start = 0;

	if (args->at[2].natural == 0)
		return value_zero(&type_strings);
	for (; value_len(&list) + 1 < args->at[2].natural && search_next(&search);
	     start = search.end)
		if (search.end > 0)
			add_piece(run, &list, args, start, search.start);
	if (search.text.len ? search.start < search.text.len : args->at[0].str.len > 0)
		add_piece(run, &list, args, start, search.text.len);
	list.type = &type_strings;
	return list;
}

static struct value fn_quote_meta(struct run *run, const struct arguments *args)
{
	struct str text = args->at[0].str;
	AUTO_BUF struct buf out = { 0 };

	for (size_t at = 0; at < text.len; at++) {
		buf_add_str(&out, str_has_byte("\\.+*?()|[]{}^$", text.data[at]) ? "\\" : "");
		buf_add_char(&out, text.data[at]);
	}
	return value_from_buf(run, &out);
}

const struct function functions_regex[] = {
	{ "regexMatch", "ss", fn_match, 0, 0 },
	{ "regexReplaceAll", "sss", fn_replace, 0, 0 },
	{ "sprig_regexMatch", "ss", fn_match, 0, 0 },
	{ "sprig_regexReplaceAll", "sss", fn_replace, TEXT_FIRST, 0 },
	{ "sprig_regexReplaceAllLiteral", "sss", fn_replace, TEXT_FIRST | LITERAL, 0 },
	{ "sprig_regexFind", "ss", fn_find, 0, 0 },
	{ "sprig_regexFindAll", "ssi", fn_find_all, 0, 0 },
	{ "sprig_regexSplit", "ssi", fn_split, 0, 0 },
	{ "sprig_regexQuoteMeta", "s", fn_quote_meta, 0, 0 },
	{ 0 },
};
