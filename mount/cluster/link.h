/* The host's way to Nomad, as the configuration in force has it. Loop thread. */
#pragma once

#include "backend/provider/nomad/control.h"

/* Zeroed, it is closed. Its connections are its own, so it waits for no task's calls. */
struct link {
	json_t *source;
	struct provider *provider;
};

/* Why there can be none, or NULL. */
const char *link_problem(void);
/* After that check. */
void link_open(struct link *link);
/* False if it is closed, or a reload has changed the address or the token. */
bool link_is_current(const struct link *link);
/* With no call left, and not from inside one's `done`. */
void link_close(struct link *link);
/* Readies `call` for control.h. */
void link_prepare(const struct link *link, struct nomad_call *call,
		  void (*done)(struct call *call, const struct reply *reply));
/* The cause of a failure, with the `right` that Nomad wants if it refused. The caller frees it. */
char *link_explain(const struct nomad_call *call, const struct reply *reply, const char *right);
