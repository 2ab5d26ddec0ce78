/* Padded base64, as Go reads and writes it. Any thread. */
#pragma once

#include "fs/template/str.h"

void base64_append(struct buf *out, struct str bytes, bool url_safe);
/* Line breaks are skipped. */
bool base64_decode(struct buf *out, struct str text, bool url_safe);
