/* Verifies a workload identity against Nomad's public keys. Pure. */
#pragma once

#include "backend/base/clock.h"
#include "backend/base/json.h"

enum proof {
	PROOF_NONE,      /* it is no task's identity, has ended, or is forged */
	PROOF_LACKS_KEY, /* it claims to be one, under a key that is not among these */
	PROOF_GOOD,
};

/*
 * `keys` is the array of a JSON Web Key Set, or NULL. On PROOF_GOOD the caller releases
 * `*identity`: {"namespace", "job", "task", "alloc"} under "labels", "subject" and "audience".
 */
enum proof nomad_identity_verify(const char *token, const json_t *keys, msec_t wall,
				 json_t **identity);
