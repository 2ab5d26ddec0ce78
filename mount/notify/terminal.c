#include "mount/notify/terminal.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <termios.h>
#include <unistd.h>

static int terminal = -1;

bool terminal_open(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO && terminal < 0; fd++)
		if (tcgetsid(fd) >= 0 && tcgetsid(fd) == getsid(0))
			terminal = fd;
	if (terminal < 0)
		terminal = open("/dev/tty", O_RDWR | O_CLOEXEC | O_NONBLOCK);
	return terminal >= 0;
}

bool terminal_sent(const struct signalfd_siginfo *info)
{
	/* A hang-up goes to the session's leader alone. */
	if (info->ssi_signo == SIGHUP && getsid(0) == getpid())
		return false;
	return terminal >= 0 && info->ssi_code == SI_KERNEL;
}

void terminal_suspend(int signal)
{
	pid_t foreground = tcgetpgrp(terminal);
	sigset_t stop, before;

	sigemptyset(&stop);
	sigaddset(&stop, signal);
	kill(getpid(), signal);
	sigprocmask(SIG_UNBLOCK, &stop, &before);
	sigprocmask(SIG_SETMASK, &before, NULL);
	/* `fg` gives the terminal to our group, though the task may have had one of its own. */
	if (signal != SIGTTIN && signal != SIGTTOU && foreground > 0 &&
	    foreground != getpgid(getppid()) && tcgetpgrp(terminal) == getpgrp())
		tcsetpgrp(terminal, foreground);
}

void terminal_reclaim(void)
{
	pid_t foreground = tcgetpgrp(terminal);

	if (foreground > 0 && kill(-foreground, 0) < 0 && errno == ESRCH)
		tcsetpgrp(terminal, getpgrp());
}
