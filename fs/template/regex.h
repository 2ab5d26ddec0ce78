/* Go's regular expressions, run by PCRE2 within a match limit and the run's time limit. */
#pragma once

#include "fs/template/run.h"

/* Rewrites Go's syntax as PCRE2's. Returns what is wrong with it, or NULL. */
const char *regex_translate(struct str pattern, struct buf *out);

struct regex;

#define AUTO_REGEX CLEANUP(regex_cleanup)

/* Makes ready to search `subject`. NULL if the run has failed. */
struct regex *regex_open(struct run *run, struct str pattern, struct str subject);
/* Whether there is a match at or after `from`. It may fail the run. */
bool regex_find(struct regex *regex, size_t from);
/* Part of the subject, by the last match. An unknown or unmatched group is empty. */
struct str regex_group(const struct regex *regex, size_t number);
struct str regex_named_group(const struct regex *regex, struct str name);
void regex_cleanup(struct regex **regex);

bool regex_matches(struct run *run, struct str pattern, struct str subject);
