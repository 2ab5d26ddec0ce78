/* Case, trimming, cutting, splitting, joining and indenting. */
#include "fs/template/format.h"
#include "fs/template/functions.h"
#include "fs/template/unicode.h"

/* What one rune costs in run_work()'s terms, since most need a look at Unicode's tables. */
#define WORK_PER_RUNE 16

static struct value fn_change_case(struct run *run, const struct arguments *args)
{
	struct str text = args->at[0].str;
	AUTO_BUF struct buf out = { 0 };

	for (size_t at = 0; at < text.len && run_work(run, WORK_PER_RUNE);) {
		uint32_t rune = rune_next(text, &at);

		rune_append(&out, args->variant ? rune_upper(rune) : rune_lower(rune));
	}
	return value_from_buf(run, &out);
}

static void add_title(struct buf *out, uint32_t rune)
{
	static const char *const ligatures[] = { "Ff", "Fi", "Fl", "Ffi", "Ffl", "St", "St" };

	if (rune == 0xdf)
		buf_add_str(out, "Ss");
	else if (rune >= 0xfb00 && rune - 0xfb00 < ARRAY_LEN(ligatures))
		buf_add_str(out, ligatures[rune - 0xfb00]);
	else
		rune_append(out, rune_title(rune));
}

/* Capitalises the first cased letter of each word, and leaves the others alone. */
static struct value fn_title(struct run *run, const struct arguments *args)
{
	struct str text = args->at[0].str;
	AUTO_BUF struct buf out = { 0 };
	bool in_word = false, after_mid = false;

	for (size_t at = 0; at < text.len && run_work(run, WORK_PER_RUNE);) {
		size_t start = at;
		uint32_t rune = rune_next(text, &at);
		bool cased = rune_is(RUNE_CASED, rune), mid = rune_is(RUNE_MID_WORD, rune);

		if (cased && !in_word)
			add_title(&out, rune);
		else
			str_append(&out, str_slice(text, start, at));
		in_word = cased || (in_word && (mid ? !after_mid : rune_is(RUNE_IN_WORD, rune)));
		after_mid = mid;
	}
	return value_from_buf(run, &out);
}

/* Go's older rule, in which an apostrophe or any other ASCII mark but _ starts a word. */
static struct value fn_simple_title(struct run *run, const struct arguments *args)
{
	struct str text = args->at[0].str;
	AUTO_BUF struct buf out = { 0 };
	bool in_word = false;

	for (size_t at = 0; at < text.len && run_work(run, WORK_PER_RUNE);) {
		uint32_t rune = rune_next(text, &at);

		rune_append(&out, in_word ? rune : rune_title(rune));
		in_word = rune < 0x80 ? rune_is_name_part(rune) : !rune_is_space(rune);
	}
	return value_from_buf(run, &out);
}

static bool in_cutset(struct run *run, struct str cutset, uint32_t rune)
{
	for (size_t at = 0; at < cutset.len && run_work(run, 1);)
		if (rune_next(cutset, &at) == rune)
			return true;
	return false;
}

static struct value fn_trim(struct run *run, const struct arguments *args)
{
	struct str cutset = args->at[0].str, text = args->at[1].str;
	size_t start = 0, end = text.len;

	for (size_t at = end; at > 0 && in_cutset(run, cutset, rune_previous(text, &at));)
		end = at;
	text.len = end;
	for (size_t at = 0; at < end && in_cutset(run, cutset, rune_next(text, &at));)
		start = at;
	return value_str(str_from(text, start));
}

static struct value fn_trim_prefix(struct run *run UNUSED, const struct arguments *args)
{
	struct str prefix = args->at[0].str, text = args->at[1].str;

	return value_str(str_from(text, str_starts(text, prefix) ? prefix.len : 0));
}

static struct value fn_trim_suffix(struct run *run UNUSED, const struct arguments *args)
{
	struct str suffix = args->at[0].str, text = args->at[1].str;

	return value_str(str_slice(text, 0, text.len - (str_ends(text, suffix) ? suffix.len : 0)));
}

static struct value fn_trim_space(struct run *run UNUSED, const struct arguments *args)
{
	return value_str(str_trim_space(args->at[0].str));
}

enum { AT_START, AT_END, ANYWHERE };

static struct value fn_has_part(struct run *run UNUSED, const struct arguments *args)
{
	struct str part = args->at[0].str, text = args->at[1].str, before, after;

	return value_bool(
		args->variant == ANYWHERE
			? str_cut(text, part, &before, &after)
			: (args->variant == AT_START ? str_starts : str_ends)(text, part));
}

/* The first bytes, or with a negative count the last. */
static struct value fn_truncate(struct run *run UNUSED, const struct arguments *args)
{
	struct str text = args->at[1].str;
	int64_t count = args->at[0].integer, len = (int64_t)text.len;

	if (count >= len || count <= -len)
		return value_str(text);
	return value_str(count < 0 ? str_from(text, (size_t)(len + count))
				   : str_slice(text, 0, (size_t)count));
}

static struct value fn_substring(struct run *run, const struct arguments *args)
{
	struct str text = args->at[2].str;
	int64_t start = args->at[0].integer, end = args->at[1].integer, len = (int64_t)text.len;

	if (start < 0)
		start = 0;
	else if (end < 0 || end > len)
		end = len;
	if (start > end || end > len)
		return run_fail(run, "an index is out of range");
	return value_str(str_slice(text, (size_t)start, (size_t)end));
}

static struct value fn_repeat(struct run *run, const struct arguments *args)
{
	struct str text = args->at[1].str;
	AUTO_BUF struct buf out = { 0 };

	if (args->at[0].integer < 0)
		return run_fail(run, "the count is negative");
	for (int64_t left = args->at[0].integer;
	     left && text.len && run_fits(run, out.len) && run_work(run, 8); left--)
		str_append(&out, text);
	return value_from_buf(run, &out);
}

/* Takes the first piece off `rest`, and says whether more follow. "" separates runes. */
static bool next_piece(struct str *rest, struct str separator, struct str *piece)
{
	size_t at = 0;

	if (separator.len)
		return str_cut(*rest, separator, piece, rest);
	if (rest->len)
		rune_next(*rest, &at);
	*piece = str_slice(*rest, 0, at);
	*rest = str_from(*rest, at);
	return rest->len;
}

static struct value piece_of(const struct value *whole, struct str piece)
{
	return value_made_from(value_str(piece), whole, 1);
}

/* Into `most` pieces at most, of which the last is all the rest. */
static struct value split(struct run *run, struct str separator, struct value whole, uint64_t most)
{
	struct str text = whole.str, piece;
	size_t count = most > 0 && (text.len || separator.len);
	struct value list;

	for (struct str rest = text; count < most && next_piece(&rest, separator, &piece);)
		count++;
	list = value_list(run, &type_strings, count);
	for (size_t i = 0; i < value_len(&list); i++) {
		piece = text;
		if (i + 1 < count)
			next_piece(&text, separator, &piece);
		list.items[i] = piece_of(&whole, piece);
	}
	return list;
}

/* consul-template's trims the text, and finds no piece in an empty one. */
static struct value fn_split(struct run *run, const struct arguments *args)
{
	struct value whole = args->at[1];

	if (args->variant)
		whole.str = str_trim_space(whole.str);
	return split(run, args->at[0].str, whole, args->variant && !whole.str.len ? 0 : UINT64_MAX);
}

/* A map with the keys _0, _1 and so on. A negative count is no limit. */
static struct value fn_split_numbered(struct run *run, const struct arguments *args)
{
	struct value list = split(run, args->at[0].str, args->at[args->count - 1],
				  args->count > 2 ? args->at[1].natural : UINT64_MAX);
	struct value map = value_map(run, &type_string_map);

	map.dict->of_strings = true;
	for (size_t i = 0; i < value_len(&list) && !run->failed; i++) {
		AUTO_FREE char *key = xasprintf("_%zu", i);

		/* Their number tells of the text. */
		dict_put(run, map.dict,
			 value_made_from(value_copy_str(run, str_of(key)), &list.items[i], 1),
			 list.items[i]);
	}
	return map;
}

static struct value fn_split_to_map(struct run *run, const struct arguments *args)
{
	struct str rest = str_trim_space(args->at[2].str), piece, key, value;
	struct value map = value_map(run, &type_string_map);

	map.dict->of_strings = true;
	for (bool more = rest.len; more && run_visit(run, 0);) {
		more = next_piece(&rest, args->at[0].str, &piece);
		if (str_cut(piece, args->at[1].str, &key, &value))
			dict_put(run, map.dict, piece_of(&args->at[2], key),
				 piece_of(&args->at[2], value));
	}
	return map;
}

/* Sprig's takes items of any kind. */
static struct value fn_join(struct run *run, const struct arguments *args)
{
	struct value list = args->variant ? format_as_strings(run, &args->at[1]) : args->at[1];
	AUTO_BUF struct buf out = { 0 };

	for (size_t i = 0; i < value_len(&list) && run_fits(run, out.len); i++) {
		if (list.items[i].kind != KIND_STRING)
			return run_fail(run, "the list holds %s", value_noun(&list.items[i]));
		if (i > 0)
			str_append(&out, args->at[0].str);
		str_append(&out, list.items[i].str);
	}
	return value_from_buf(run, &out);
}

static void replace_all(struct run *run, struct buf *out, struct str text, struct str old,
			struct str new)
{
	bool more = text.len;
	struct str piece;

	/* The empty string is also found at both ends. */
	if (old.len == 0)
		str_append(out, new);
	while (more && run_fits(run, out->len)) {
		more = next_piece(&text, old, &piece);
		str_append(out, piece);
		if (more || old.len == 0)
			str_append(out, new);
	}
}

static struct value fn_replace_all(struct run *run, const struct arguments *args)
{
	AUTO_BUF struct buf out = { 0 };

	replace_all(run, &out, args->at[2].str, args->at[0].str, args->at[1].str);
	return value_from_buf(run, &out);
}

enum { INDENT_EMPTY_LINES = 1, NEWLINE_FIRST = 2 };

static struct value fn_indent(struct run *run, const struct arguments *args)
{
	int64_t spaces = args->at[0].integer;
	struct str rest = args->at[1].str, line;
	AUTO_BUF struct buf out = { 0 };
	bool more = true;

	if (spaces < 0)
		return run_fail(run, "the number of spaces is negative");
	buf_add_str(&out, args->variant & NEWLINE_FIRST ? "\n" : "");
	while (more && run_fits(run, out.len + (size_t)spaces)) {
		more = str_cut(rest, str_of("\n"), &line, &rest);
		if (line.len || args->variant & INDENT_EMPTY_LINES)
			str_repeat(&out, ' ', (size_t)spaces);
		buf_add(&out, line.data, line.len + more);
	}
	return value_from_buf(run, &out);
}

const struct function functions_text[] = {
	{ "toLower", "s", fn_change_case, false, 0 },
	{ "toUpper", "s", fn_change_case, true, 0 },
	{ "toTitle", "s", fn_title, 0, 0 },
	{ "trim", "ss", fn_trim, 0, 0 },
	{ "trimPrefix", "ss", fn_trim_prefix, 0, 0 },
	{ "trimSuffix", "ss", fn_trim_suffix, 0, 0 },
	{ "trimSpace", "s", fn_trim_space, 0, 0 },
	{ "sprig_trim", "s", fn_trim_space, 0, 0 },
	{ "split", "ss", fn_split, true, 0 },
	{ "splitToMap", "sss", fn_split_to_map, 0, 0 },
	{ "join", "sl", fn_join, false, 0 },
	{ "replaceAll", "sss", fn_replace_all, 0, 0 },
	{ "indent", "is", fn_indent, 0, 0 },
	{ "sprig_nindent", "is", fn_indent, INDENT_EMPTY_LINES | NEWLINE_FIRST, 0 },
	{ "sprig_indent", "is", fn_indent, INDENT_EMPTY_LINES, 0 },
	{ "sprig_lower", "s", fn_change_case, false, 0 },
	{ "sprig_upper", "s", fn_change_case, true, 0 },
	{ "sprig_title", "s", fn_simple_title, 0, 0 },
	{ "sprig_trimAll", "ss", fn_trim, 0, 0 },
	{ "sprig_trimPrefix", "ss", fn_trim_prefix, 0, 0 },
	{ "sprig_trimSuffix", "ss", fn_trim_suffix, 0, 0 },
	{ "sprig_hasPrefix", "ss", fn_has_part, AT_START, 0 },
	{ "sprig_hasSuffix", "ss", fn_has_part, AT_END, 0 },
	{ "sprig_contains", "ss", fn_has_part, ANYWHERE, 0 },
	{ "sprig_trunc", "is", fn_truncate, 0, 0 },
	{ "sprig_substr", "iis", fn_substring, 0, 0 },
	{ "sprig_repeat", "is", fn_repeat, 0, 0 },
	{ "sprig_replace", "sss", fn_replace_all, 0, 0 },
	{ "sprig_splitList", "ss", fn_split, false, 0 },
	{ "sprig_split", "ss", fn_split_numbered, 0, 0 },
	{ "sprig_splitn", "sis", fn_split_numbered, 0, 0 },
	{ "sprig_join", "sv", fn_join, true, 0 },
	{ 0 },
};
