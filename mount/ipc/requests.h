/*
 * All that the worker can ask of the keeper, over KEPT_CHANNEL. A request is one message. Its first
 * descriptor, if it has a reply, is a socket for that reply, so any thread may ask at any time.
 * mount/keeper/requests.c has the checks.
 *
 * A worker and its keeper are always of one release. Only the first two requests are also sent to
 * the last release's keeper, and keep their numbers.
 */
#pragma once

#include "mount/ipc/process.h"
#include "mount/ipc/protocol.h"
#include "mount/ipc/wire.h"

#include <limits.h>

enum keeper_request_type {
	/* These have no reply. */
	KEEPER_READY,
	KEEPER_FAILED,  /* it cannot start, and `text` says why */
	KEEPER_UPGRADE, /* with the client's connection, which the keeper answers */
	KEEPER_SETTLE, /* `text` is the "files" of the configuration in force: forget other lists */

	KEEPER_PUBLISHER, /* -> its pid as `number`; it then serves the reply's socket */
	KEEPER_RENDERER,  /* the same, for the process from which renderers are forked */
	KEEPER_RELOAD,    /* -> a descriptor on the configuration, read afresh, as JSON */
	KEEPER_OPEN,      /* the listed path `text`, with `number` as in path_delegate() -> it */
	KEEPER_LISTEN,    /* on the listed `text`; `number` is an enum file_use -> the socket */
	KEEPER_NOTIFIER,  /* keep this release's notifier beside the listed socket `text` */
	KEEPER_BIND,      /* with a sandbox's connection and a struct bind_order in a file */
	KEEPER_INSPECT,   /* process `number` -> `process`, and its two id maps if it has any */
	KEEPER_READER,    /* thread `number` -> its process as `number`, its program as `text` */
	KEEPER_IS_ALIVE,  /* the instance `text` -> `number` */
	KEEPER_TIDY,      /* remove the sockets and mount points that killed runs have left */
	KEEPER_SHARE,     /* the state directory again, making its part `text` unless that is "" */
	KEEPER_REQUESTS,
};

struct keeper_request {
	int32_t type, number;
	char text[PATH_MAX];
};

struct keeper_reply {
	int32_t result, code; /* after -1, `code` and `text` are those of a struct err */
	int32_t number;
	struct sandbox_process process; /* but for its pidfd */
	char text[PATH_MAX];
};

/* For a second after KEEPER_INSPECT, its reply's socket takes another `number` alone. */

/* A child that mounts is killed after this long, and the reply's socket is closed unanswered. */
#define BIND_LIMIT_S 5

struct bind_link {
	int32_t descriptor;  /* the number of the caller's, on the file to cover */
	char name[PATH_MAX]; /* within the task's directory */
};

/* Its file may end after `link_count` links. */
struct bind_order {
	uint64_t started;    /* as in the caller's struct sandbox_process */
	int32_t descriptor;  /* the number of the caller's, on the mount point */
	uint32_t executable; /* the task has files that may be run */
	uint32_t link_count;
	char task[NAME_MAX + 1];      /* in SANDBOXES; "" only examines the mount point */
	char links_lead_to[PATH_MAX]; /* where the caller says that it sees the mount point */
	struct bind_link links[PROTOCOL_LINKS];
};
