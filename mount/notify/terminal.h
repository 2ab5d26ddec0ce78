/*
 * Job control. On a terminal the task shares the notifier's process group, so keys, pipelines and
 * `fg` reach it as they would without leasefs. What is left to do is here.
 */
#pragma once

#include <stdbool.h>
#include <sys/signalfd.h>

/* Call it first. Says whether this process has a controlling terminal. */
bool terminal_open(void);
/* Whether the terminal gave this signal to the whole group, so that the task has it already. */
bool terminal_sent(const struct signalfd_siginfo *info);
/* Stops this process with `signal`, as the shell expects of a job, and returns once continued. */
void terminal_suspend(int signal);
/* Takes the terminal back from a task that moved it to a group of its own, and has ended. */
void terminal_reclaim(void);
