/*
 * Tasks that register themselves over `sandbox_socket`; docs/threat-model.md has the rules. Loop
 * thread.
 *
 *   client    the socket, and what a stranger may use of it
 *   request   a request, from its arrival to its answer
 *   spec      the caller's spec, which a renderer parses
 *   identity  who the caller is proven to be, by the keys of nomad_keys
 *   task      a task, tied to the life of its notifier
 *   process, mount    what is asked of the keeper
 */
#pragma once

#include "mount/tasks/tasks.h"

/* At the start and on a reload. NULL closes the socket; tasks that have registered stay. */
int sandbox_configure(const char *socket_path, struct err *err);

/* Before `task rm`: if it is a sandbox's task, no later worker lets its notifier register again. */
void sandbox_bar(const struct task_entry *entry);

/* Once, when the stored tasks are back: ends those whose notifiers ended meanwhile. */
void sandbox_restore(void);
