/*
 * The task's `listen` sockets, which outlast its processes: a client that comes between two waits
 * in the kernel's queue. For `overlap` each address gets a second socket for the new process, and
 * a filter tells the kernel which of the two gets a connection. Loop thread.
 *
 * A plain start:  hold, fork and pass.
 * An overlap:     overlap, fork and pass; once it is ready, switch; once drained, stop the old
 *                 process; once that is gone, settle.
 * One that fails: overlap, fork and pass; once the new process is gone, settle.
 */
#pragma once

#include "backend/base/address.h"
#include "backend/base/json.h"

/*
 * Listens on the manifest's `listen`, which may be NULL, keeping the sockets that it has already
 * and closing the others. Call it before each plain start. The error names the address.
 */
int listeners_hold(const json_t *addresses, bool overlap, struct err *err);
/* Whether it holds just these. If not, the next start has to be a plain one. */
bool listeners_are(const json_t *addresses);

/* Makes sockets for a second process, which get no client. On failure nothing has changed. */
int listeners_overlap(struct err *err);
/* Sends new clients to the second process. `drained` is called when listeners_drained() turns. */
int listeners_switch(void (*drained)(void), struct err *err);
/* Whether the first process has accepted all its clients. One that hangs never does. */
bool listeners_drained(void);
/* Ends an overlap, if there is one: closes the sockets that get no clients. */
void listeners_settle(void);

/*
 * Between fork() and exec: puts the newest sockets at descriptors 3 and up, after any that systemd
 * gave the notifier. `*keep` is moved out of their way. Returns 0, or -1 with errno.
 */
int listeners_pass(int *keep);
/* Appends LISTEN_FDS, LISTEN_FDNAMES and this process's LISTEN_PID, each with a NUL; or nothing. */
void listeners_variables(struct buf *out);

/* For probe.c: the newest socket that covers `address`, or -1. */
int listeners_find(const struct address *address);
/*
 * For probe.c: in an overlap, binds `fd` and sends its connection to `address` to the second
 * process. Call it with -1 before closing that. Returns 0, or -1 with errno.
 */
int listeners_admit(int fd, const struct address *address);
