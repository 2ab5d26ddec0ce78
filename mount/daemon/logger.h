/* Writes the worker's log from a thread, so that a stalled pipe or disk cannot stall readers. */
#pragma once

void logger_start(void);
/* Before exit: waits a second at most for what is queued. */
void logger_flush(void);
