/* What a task lacks, by its status.json. A lazy file is lacking only once it is withheld. */
#pragma once

#include "mount/notify/dirwatch.h"

bool lacking_any(const json_t *status);
/* The entry of a file that is in `state`, or NULL. */
const json_t *lacking_file(const json_t *status, const char *state);

/* One line that says what a start is waiting for. */
void lacking_log_waiting(struct dirwatch *dir);
/* A line for each secret and file that is lacking, with the cause. */
void lacking_log_each(struct dirwatch *dir);
