/* The document of `status --json`. Its tasks are as json_written() gives them. Loop thread. */
#pragma once

#include "backend/base/json.h"

/* With one task, or with none if there is none of that name. */
json_t *status_of_task(const char *name);

/*
 * With every task. It is gathered over several turns of the loop, so that readers are served in
 * between. `done` is called on a later turn, and takes the document.
 */
void status_gather(void (*done)(void *context, json_t *status), void *context);
