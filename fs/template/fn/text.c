/* Case, trimming, splitting, joining and indenting. */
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
	struct value value = value_str(piece);

	value.public = whole->public;
	value.written = whole->written == WRITTEN_ALL ? WRITTEN_ALL : 0;
	return value;
}

static struct value fn_split(struct run *run, const struct arguments *args)
{
	struct str separator = args->at[0].str, text = str_trim_space(args->at[1].str), piece;
	size_t count = text.len > 0;
	struct value list;

	for (struct str rest = text; text.len && next_piece(&rest, separator, &piece);)
		count++;
	list = value_list(run, &type_strings, count);
	for (size_t i = 0; i < value_len(&list); i++) {
		next_piece(&text, separator, &piece);
		list.items[i] = piece_of(&args->at[1], piece);
	}
	return list;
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

static struct value fn_join(struct run *run, const struct arguments *args)
{
	const struct value *list = &args->at[1];
	AUTO_BUF struct buf out = { 0 };

	for (size_t i = 0; i < value_len(list) && run_fits(run, out.len); i++) {
		if (list->items[i].kind != KIND_STRING)
			return run_fail(run, "the list holds %s", value_noun(&list->items[i]));
		if (i > 0)
			str_append(&out, args->at[0].str);
		str_append(&out, list->items[i].str);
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

/* consul-template's leaves empty lines empty. sprig's indents them too, after a first newline. */
static struct value fn_indent(struct run *run, const struct arguments *args)
{
	int64_t spaces = args->at[0].integer;
	struct str rest = args->at[1].str, line;
	AUTO_BUF struct buf out = { 0 };
	bool more = true;

	if (spaces < 0)
		return run_fail(run, "the number of spaces is negative");
	buf_add_str(&out, args->variant ? "\n" : "");
	while (more && run_fits(run, out.len + (size_t)spaces)) {
		more = str_cut(rest, str_of("\n"), &line, &rest);
		if (line.len || args->variant)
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
	{ "split", "ss", fn_split, 0, 0 },
	{ "splitToMap", "sss", fn_split_to_map, 0, 0 },
	{ "join", "sl", fn_join, 0, 0 },
	{ "replaceAll", "sss", fn_replace_all, 0, 0 },
	{ "indent", "is", fn_indent, false, 0 },
	{ "sprig_nindent", "is", fn_indent, true, 0 },
	{ 0 },
};
