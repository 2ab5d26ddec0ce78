/* The audit log's queue, and the thread that writes it out. Loop thread. See also audit.h. */
#pragma once

#include "backend/base/buf.h"

bool audit_writer_is_on(void);
/* `line` ends with its only newline. */
void audit_writer_add(const struct buf *line);
