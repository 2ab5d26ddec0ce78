/*
 * How a notifier tells the daemon where it stands: an ioctl on its task's open .leasefs directory,
 * which a read-only bind lets through. The argument is a JSON object and a NUL; the result is the
 * "id" of the notifier's entry in status.json, where the answers are. It counts as present until
 * that descriptor is closed. A report is the notifier's whole state, so it can be repeated at will.
 * docs/changes.md has the members.
 */
#pragma once

#include <sys/ioctl.h>

#define REPORT_FORMAT 1
#define REPORT_BYTES 8192
#define REPORT_IOCTL _IOW('L', 0xf5, char[REPORT_BYTES])
#define REPORT_KEY_BYTES 1024

/* The key of a notifier that starts its process itself, and so has nothing to make up. */
#define REPORT_KEY_COMMAND "command"

/* A failure's "what". After the first two, the daemon judges whether the change is taken back. */
#define FAILURE_EXIT "exit"
#define FAILURE_READY "ready"
#define FAILURE_SCRIPT "script"
#define FAILURE_SIGNAL "signal"
#define FAILURE_RESTART "restart"
