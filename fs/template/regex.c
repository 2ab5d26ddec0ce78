#include "fs/template/regex.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#define MATCH_LIMIT 10000000
#define PATTERN_LIMIT (64 * 1024UL)
#define WORK_PER_COMPILE 4096
#define WORK_PER_ITEM 8

struct regex {
	struct run *run;
	struct str subject;
	struct buf valid; /* the subject with its invalid bytes replaced, if it has any */
	size_t position;  /* of the matcher, when it last called */
	pcre2_code *code;
	pcre2_match_data *match;
	pcre2_match_context *context;
};

/* The match limit starts afresh at each place in the subject, so it alone bounds no search. */
static int charge(pcre2_callout_block *block, void *context)
{
	struct regex *regex = context;
	size_t from = regex->position, to = block->current_position;

	regex->position = to;
	return run_work(regex->run, WORK_PER_ITEM + (to > from ? to - from : from - to))
		       ? 0
		       : PCRE2_ERROR_CALLOUT;
}

/* To Go an invalid byte is one character. So is ASCII's SUB, which keeps the offsets. */
static void replace_invalid(struct regex *regex)
{
	if (str_valid_utf8(regex->subject))
		return;
	str_append(&regex->valid, regex->subject);
	for (size_t at = 0; at < regex->subject.len;) {
		size_t start = at;

		if (rune_next(regex->subject, &at) == RUNE_ERROR && at == start + 1)
			regex->valid.data[start] = '\x1a';
	}
}

static pcre2_code *compile(struct run *run, struct str pattern)
{
	AUTO_BUF struct buf translated = { 0 };
	PCRE2_UCHAR message[160];
	const char *fault = "it is longer than the limit of 64 KiB";
	pcre2_code *code = NULL;
	PCRE2_SIZE offset;
	int error;

	if (pattern.len <= PATTERN_LIMIT)
		fault = regex_translate(pattern, &translated);
	if (!fault)
		code = pcre2_compile((PCRE2_SPTR)buf_str(&translated), translated.len,
				     PCRE2_UTF | PCRE2_DOLLAR_ENDONLY | PCRE2_ALT_CIRCUMFLEX |
					     PCRE2_AUTO_CALLOUT | PCRE2_NEVER_BACKSLASH_C |
					     PCRE2_DUPNAMES,
				     &error, &offset, NULL);
	if (!fault && !code) {
		pcre2_get_error_message(error, message, sizeof(message));
		fault = (const char *)message;
	}
	if (fault)
		run_fail(run, "bad regular expression: %s", fault);
	return code;
}

struct regex *regex_open(struct run *run, struct str pattern, struct str subject)
{
	pcre2_code *code = run_work(run, WORK_PER_COMPILE) ? compile(run, pattern) : NULL;
	struct regex *regex;

	if (!code)
		return NULL;
	regex = NEW(struct regex);
	*regex = (struct regex){ .run = run,
				 .subject = subject,
				 .code = code,
				 .match = pcre2_match_data_create_from_pattern(code, NULL),
				 .context = pcre2_match_context_create(NULL) };
	if (!regex->match || !regex->context)
		abort();
	pcre2_set_match_limit(regex->context, MATCH_LIMIT);
	/* Half, since PCRE2 holds its old frames while it moves them. */
	pcre2_set_heap_limit(regex->context, (uint32_t)(run->memory_limit / 2 / 1024));
	pcre2_set_callout(regex->context, charge, regex);
	replace_invalid(regex);
	return regex;
}

bool regex_find(struct regex *regex, size_t from)
{
	const char *text = regex->valid.len ? regex->valid.data : regex->subject.data;
	int result = pcre2_match(regex->code, (PCRE2_SPTR)text, regex->subject.len, from,
				 PCRE2_NO_UTF_CHECK, regex->match, regex->context);

	if (result < 0 && result != PCRE2_ERROR_NOMATCH)
		run_fail(regex->run, "the regular expression backtracks past the match limit");
	return result > 0;
}

struct str regex_group(const struct regex *regex, size_t number)
{
	const PCRE2_SIZE *bounds = pcre2_get_ovector_pointer(regex->match);

	if (number >= pcre2_get_ovector_count(regex->match) || bounds[2 * number] == PCRE2_UNSET)
		return str_of("");
	return str_slice(regex->subject, bounds[2 * number], bounds[2 * number + 1]);
}

struct str regex_named_group(const struct regex *regex, struct str name)
{
	AUTO_FREE char *text = xmemdup(name.data, name.len);
	const PCRE2_SIZE *bounds = pcre2_get_ovector_pointer(regex->match);
	PCRE2_SPTR entry, last;
	int size = pcre2_substring_nametable_scan(regex->code, (PCRE2_SPTR)text, &entry, &last);

	/* Of several groups with the name, the first that matched. */
	for (; size > 0 && entry <= last; entry += size) {
		size_t number = (size_t)entry[0] << 8 | entry[1];

		if (bounds[2 * number] != PCRE2_UNSET)
			return regex_group(regex, number);
	}
	return str_of("");
}

void regex_cleanup(struct regex **regex)
{
	if (!*regex)
		return;
	pcre2_match_context_free((*regex)->context);
	pcre2_match_data_free((*regex)->match);
	pcre2_code_free((*regex)->code);
	buf_free(&(*regex)->valid);
	free(*regex);
}

bool regex_matches(struct run *run, struct str pattern, struct str subject)
{
	AUTO_REGEX struct regex *regex = regex_open(run, pattern, subject);

	return regex && regex_find(regex, 0);
}
