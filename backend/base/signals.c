#include "backend/base/signals.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

int signal_parse(const char *name)
{
	char *end;
	long number = strtol(name, &end, 10);

	if (end != name)
		return !*end && number > 0 && number < NSIG ? (int)number : 0;
	if (strncasecmp(name, "SIG", 3) == 0)
		name += 3;
	for (int candidate = 1; candidate < NSIG; candidate++)
		if (sigabbrev_np(candidate) && strcasecmp(name, sigabbrev_np(candidate)) == 0)
			return candidate;
	return strcasecmp(name, "IO") == 0 ? SIGIO : strcasecmp(name, "IOT") == 0 ? SIGABRT : 0;
}

const char *signal_name(int number)
{
	const char *name = sigabbrev_np(number);

	return name ? name : "?";
}

static bool is_fault(int number)
{
	return number == SIGSEGV || number == SIGBUS || number == SIGILL || number == SIGFPE ||
	       number == SIGTRAP || number == SIGSYS;
}

bool signal_is_crash(int number)
{
	return number == SIGABRT || is_fault(number);
}

sigset_t signals_but_faults(void)
{
	sigset_t set;

	sigfillset(&set);
	for (int number = 1; number < NSIG; number++)
		if (is_fault(number))
			sigdelset(&set, number);
	return set;
}
