/* The document of `status --json`. Its tasks are as json_written() gives them. Loop thread. */
#pragma once

#include "backend/base/json.h"

/* `add_members` adds to each document what is said of the processes. */
void status_start(void (*add_members)(json_t *document));

/*
 * With the task of that name, or else those of the Nomad job, or else those whose allocation's id
 * starts so. NULL if there is none.
 */
json_t *status_of_tasks(const char *name);

/*
 * With every task. It is gathered over several turns of the loop, so that readers are served in
 * between. `done` is called on a later turn, and takes the document.
 */
void status_gather(void (*done)(void *context, json_t *status), void *context);
