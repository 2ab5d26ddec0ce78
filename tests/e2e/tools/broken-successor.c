/* A new leasefs that agrees to an upgrade, and then fails as the worker. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(void)
{
	const char *handover = getenv("LEASEFS_HANDOVER");

	if (!handover || !strstr(handover, "\"consent\""))
		return 3;
	puts("leasefs takes over");
	return 0;
}
