/*
 * The sandbox protocol, between `leasefs-notify --socket` and the daemon, over a stream socket.
 *
 *   message   version (2 bytes), type (2), length of its fields (4), fields
 *   field     tag (2), length (4), bytes
 *
 * Numbers are big-endian. Unknown tags are skipped, so fields can be added within a version, and a
 * REFUSED message reads the same in every version. It is not JSON because the daemon reads it from
 * anybody, on its event loop: decoding takes linear time and no memory.
 *
 * The notifier only ever sends REGISTER, which holds all that the daemon needs: at first, with the
 * files that NEED_FILES asked for, with the links to mount, when one of its files changes, and
 * after each reconnection. Each gets one answer.
 */
#pragma once

#include "backend/base/buf.h"
#include "backend/base/err.h"
#include "backend/base/limits.h"

#include <stdint.h>

/* Where leasefs-runtime looks for the daemon. The keeper keeps the notifier beside its socket. */
#define SANDBOX_DIRECTORY "/var/lib/leasefs-sandbox"
#define SANDBOX_SOCKET_NAME "sandbox.sock"
#define SANDBOX_SOCKET SANDBOX_DIRECTORY "/" SANDBOX_SOCKET_NAME
#define NOTIFIER_NAME "leasefs-notify"

#define PROTOCOL_VERSION 1
#define PROTOCOL_HEADER_BYTES 8
/* The spec with its files, and as much again for the environment. */
#define PROTOCOL_MESSAGE_BYTES (2 * LIMIT_SANDBOX_CONFIG_BYTES)
#define PROTOCOL_FILES 256
/* Links to mount: in one message, and for one notifier. */
#define PROTOCOL_LINKS 64
#define PROTOCOL_LINKS_IN_ALL 4096
#define PROTOCOL_COOKIE_BYTES 16

enum protocol_type {
	MESSAGE_REGISTER = 1,
	MESSAGE_NEED_FILES, /* with each FILE_NAME and CREDENTIAL_NAME that the spec has */
	MESSAGE_MOUNTED,    /* with the task's name as TEXT */
	MESSAGE_REFUSED,    /* with TEXT and REFUSAL; the daemon then hangs up */
};

enum protocol_tag {
	TAG_TEXT = 1,
	TAG_REFUSAL,
	TAG_SPEC_NAME,
	TAG_SPEC,
	TAG_ENVIRONMENT, /* NUL-separated */
	TAG_MOUNT_POINT, /* the number of the sender's descriptor on it */
	TAG_COOKIE,      /* random, and the same in all of a notifier's messages */
	TAG_FILE_NAME,
	TAG_FILE_DATA, /* of the FILE_NAME before it */
	TAG_CREDENTIAL_NAME,
	TAG_MOUNT_PATH, /* of the mount point, as the sender sees it */
	TAG_LINK_NAME,  /* of a block */
	TAG_LINK_OVER, /* the number of the sender's descriptor on a file to cover with a link to it
			*/
};

enum refusal {
	REFUSAL_FAILED = 1,
	REFUSAL_BAD_SPEC,
	REFUSAL_TRY_AGAIN,
	REFUSAL_REOPEN, /* the descriptor was on an ended task's mount, which is now gone */
};

/* Points into a message. `data` is NULL for a field that is absent. */
struct protocol_bytes {
	const char *data;
	size_t len;
};

struct protocol_message {
	unsigned version, type;
	struct protocol_bytes fields;
};

/* Starts a message in an empty buffer; it is complete after each addition. */
void protocol_begin(struct buf *out, enum protocol_type type);
void protocol_add(struct buf *out, enum protocol_tag tag, const void *data, size_t len);
void protocol_add_str(struct buf *out, enum protocol_tag tag, const char *text);
void protocol_add_number(struct buf *out, enum protocol_tag tag, uint32_t number);

/* How many more bytes the message at the start of `in` needs: 0 once it is whole, or -1. */
long protocol_decode(const struct buf *in, struct protocol_message *message, struct err *err);
/* Takes the next field off `fields`; false at the end. */
bool protocol_next(struct protocol_bytes *fields, unsigned *tag, struct protocol_bytes *value);
struct protocol_bytes protocol_find(const struct protocol_message *message, enum protocol_tag tag);
/* -1 if it is absent or no number. */
int protocol_number(struct protocol_bytes value);
int protocol_find_number(const struct protocol_message *message, enum protocol_tag tag);
/* The FILE_DATA that follows FILE_NAME `name`. */
struct protocol_bytes protocol_find_file(const struct protocol_message *message, const char *name);
