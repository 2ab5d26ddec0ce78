/* Response-wrapping tokens. Pure. */
#pragma once

#include "backend/base/buf.h"

/* Leaves only the token, where `text` is the JSON that Vault Agent's sink writes for one. */
void vault_wrapper_unpack(struct buf *text);
