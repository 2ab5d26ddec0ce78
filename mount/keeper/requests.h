/* The keeper's side of mount/ipc/requests.h. It takes the worker to be hostile. */
#pragma once

#include "mount/keeper/keeper.h"

struct request_in_hand {
	struct keeper_request message; /* its text ends with a NUL */
	struct wire_fds fds;           /* as many as its row says */
	bool on_trial;                 /* the keeper was, which a child cannot tell */
	struct keeper_reply reply;
	struct wire_fds reply_fds;
};

typedef int request_handler(struct keeper *keeper, struct request_in_hand *request,
			    struct err *err);

/* For a handler to return. `fd` is -1 after a failure. */
static inline int requests_reply_with(struct request_in_hand *request, int fd)
{
	if (fd >= 0)
		request->reply_fds.at[request->reply_fds.count++] = fd;
	return fd < 0 ? -1 : 0;
}

/* Fails only for a request that no worker of this release makes. The caller closes `fds`. */
int requests_serve(struct keeper *keeper, struct request_in_hand *request);

/* Kills those of that type, or for KEEPER_REQUESTS all. */
void requests_end_children(struct keeper *keeper, enum keeper_request_type type);
/* With what waitpid() said of it. */
void requests_child_changed(struct keeper *keeper, pid_t pid, int status);

request_handler open_listed, settle_lists;      /* open.c */
request_handler listen_listed, place_notifier;  /* listen.c */
request_handler bind_for_caller;                /* bind_order.c */
request_handler inspect_caller, inspect_reader; /* inspect.c */
