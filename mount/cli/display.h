/* What a stream that people read can show. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

/* Whether `out` is a terminal that takes escape sequences. */
bool display_is_terminal(FILE *out);
/* The same, unless NO_COLOR forbids colour. */
bool display_has_colour(FILE *out);
