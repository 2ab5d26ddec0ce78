/* Text as editors save it, in the one form that the parsers read. Any thread. */
#pragma once

#include "backend/base/buf.h"

/* Appends `text` as UTF-8 with LF line ends and no byte-order mark. False for broken UTF-16. */
bool encoding_normalise(const char *text, size_t len, struct buf *out);
