/* Telling a whole token, secret ID or JWT from one caught while it was being written. Pure. */
#pragma once

#include "backend/base/json.h"

/* Drops white space around it, and a byte-order mark. */
void credential_trim(struct buf *text);
/* Not empty, and safe in a header: visible ASCII alone. */
bool credential_is_token(const char *text);
/* The start of a UUID, but not all of it. */
bool credential_is_partial_uuid(const char *text);
/* Fit to send, and not the first part of a UUID or a JWT. */
bool credential_is_whole(const char *text);

enum wholeness { CREDENTIAL_WHOLE, CREDENTIAL_CUT, CREDENTIAL_DOUBTFUL };

/*
 * Whether `next` can be all of the successor of `last`, which also tells of a token of no known
 * form. It decodes nothing, so the static notifier can use it. Both are trimmed.
 */
enum wholeness credential_wholeness(const char *last, const char *next);

/* The claims of a JWT that is whole, unverified; otherwise NULL. The caller releases them. */
json_t *credential_jwt_claims(const char *text);

/* Appends the bytes of base64 as a JWT spells it. */
bool credential_decode(const char *text, size_t len, struct buf *out);

struct jwt {
	json_t *header, *claims;
	struct buf signature;
	size_t signed_len; /* of the text before the signature's dot */
};

/* `jwt` starts zeroed. False unless `text` is a whole JWT; nothing is verified. */
bool jwt_parse(struct jwt *jwt, const char *text);
void jwt_free(struct jwt *jwt);
