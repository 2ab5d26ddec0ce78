/* Unicode's tables come from PCRE2 and from libc's C.UTF-8. ASCII needs neither. */
#include "fs/template/unicode.h"

#include "fs/template/str.h"

#include <ctype.h>
#include <locale.h>
#include <pthread.h>
#include <wctype.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

static int ascii_in_word(int byte)
{
	return isalnum(byte) || byte == '_';
}

static int ascii_mid_word(int byte)
{
	return str_has_byte(".':", (char)byte);
}

static const struct {
	int (*ascii)(int byte);
	const char *pattern;
} classes[RUNE_CLASSES] = {
	[RUNE_LETTER] = { isalpha, "\\pL" },
	[RUNE_DIGIT] = { isdigit, "\\p{Nd}" },
	[RUNE_PRINTABLE] = { isprint, "[\\pL\\pM\\pN\\pP\\pS]" },
	[RUNE_CASED] = { isalpha, "\\p{L&}" },
	[RUNE_IN_WORD] = { ascii_in_word, "(?![\\p{Han}\\p{Hiragana}\\p{Katakana}\\p{Thai}])"
					  "[\\pL\\pM\\p{Nd}\\p{Pc}\\p{Cf}]" },
	[RUNE_MID_WORD] = { ascii_mid_word, "[\\xb7\\x{387}\\x{2018}\\x{2019}\\x{2024}\\x{2027}]" },
};

static pthread_once_t loaded = PTHREAD_ONCE_INIT;
static pcre2_code *patterns[RUNE_CLASSES];
static locale_t locale;

static void load(void)
{
	for (size_t i = 0; i < RUNE_CLASSES; i++) {
		PCRE2_SIZE offset;
		int error;

		patterns[i] = pcre2_compile((PCRE2_SPTR)classes[i].pattern, PCRE2_ZERO_TERMINATED,
					    PCRE2_UTF | PCRE2_ANCHORED, &error, &offset, NULL);
		if (!patterns[i])
			abort();
	}
	locale = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
}

void unicode_load(void)
{
	pthread_once(&loaded, load);
}

bool rune_is(enum rune_class class, uint32_t rune)
{
	AUTO_BUF struct buf text = { 0 };
	pcre2_match_data *match;
	int workspace[64], found;

	if (rune < 0x80)
		return classes[class].ascii((int)rune);
	if (!rune_valid(rune))
		return false;
	unicode_load();
	rune_append(&text, rune);
	match = pcre2_match_data_create(1, NULL);
	/* The other matcher would allocate, and have wiped, 20 KiB for each rune. */
	found = pcre2_dfa_match(patterns[class], (PCRE2_SPTR)text.data, text.len, 0, 0, match, NULL,
				workspace, ARRAY_LEN(workspace));
	pcre2_match_data_free(match);
	return found >= 0;
}

bool rune_is_space(uint32_t rune)
{
	if (rune < 0x80)
		return isspace((int)rune);
	return rune == 0x85 || rune == 0xa0 || rune == 0x1680 ||
	       (rune >= 0x2000 && rune <= 0x200a) || rune == 0x2028 || rune == 0x2029 ||
	       rune == 0x202f || rune == 0x205f || rune == 0x3000;
}

bool rune_is_name_part(uint32_t rune)
{
	return rune == '_' || rune_is(RUNE_LETTER, rune) || rune_is(RUNE_DIGIT, rune);
}

static uint32_t map_case(uint32_t rune, const char *mapping)
{
	unicode_load();
	return locale ? towctrans_l(rune, wctrans_l(mapping, locale), locale) : rune;
}

uint32_t rune_upper(uint32_t rune)
{
	return rune < 0x80 ? (uint32_t)toupper((int)rune) : map_case(rune, "toupper");
}

uint32_t rune_lower(uint32_t rune)
{
	return rune < 0x80 ? (uint32_t)tolower((int)rune) : map_case(rune, "tolower");
}

uint32_t rune_title(uint32_t rune)
{
	return rune < 0x80 ? rune_upper(rune) : map_case(rune, "totitle");
}
