/* Classes and cases of runes, as Go's unicode package has them. Any thread. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum rune_class {
	RUNE_LETTER,
	RUNE_DIGIT,
	RUNE_PRINTABLE,
	RUNE_CASED,
	RUNE_IN_WORD,  /* a word goes on through it */
	RUNE_MID_WORD, /* a word goes on through one of these, but not through two */
	RUNE_CLASSES,
};

/* Reads the locale from the disk now, instead of on first use. */
void unicode_load(void);

bool rune_is(enum rune_class class, uint32_t rune);
bool rune_is_space(uint32_t rune);
/* A letter, a digit or an underscore. */
bool rune_is_name_part(uint32_t rune);
uint32_t rune_upper(uint32_t rune);
uint32_t rune_lower(uint32_t rune);
uint32_t rune_title(uint32_t rune);
