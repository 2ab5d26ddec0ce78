#include "mount/cli/display.h"

#include "backend/base/mem.h"

#include <unistd.h>

bool display_is_terminal(FILE *out)
{
	return isatty(fileno(out)) && !streq(getenv("TERM"), "dumb");
}

bool display_has_colour(FILE *out)
{
	const char *no_colour = getenv("NO_COLOR");

	return display_is_terminal(out) && !(no_colour && *no_colour);
}
