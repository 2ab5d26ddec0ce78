/*
 * Tasks that register themselves over `sandbox_socket`; docs/threat-model.md has the rules. Loop
 * thread.
 *
 *   sandbox_client    the socket, and what a stranger may use of it
 *   sandbox           a request, from its arrival to its answer
 *   sandbox_spec      reading the caller's spec
 *   sandbox_identity  who the caller is proven to be, by the keys of nomad_keys
 *   sandbox_task      a task, tied to the life of its notifier
 *   sandbox_mount     the mounts in the caller's namespace, which sandbox_graft and sandbox_link
 * make
 */
#pragma once

#include "mount/tasks/tasks.h"

/* At the start and on a reload. NULL closes the socket; tasks that have registered stay. */
int sandbox_configure(const char *socket_path, struct err *err);

/* Before `task rm`: if it is a sandbox's task, no later worker lets its notifier register again. */
void sandbox_bar(const struct task_entry *entry);

/* Once, when the stored tasks are back: ends those whose notifiers ended meanwhile. */
void sandbox_restore(void);
