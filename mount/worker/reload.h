/* Reads the configuration again, off the loop. A bad one changes nothing. Loop thread. */
#pragma once

#include "backend/base/json.h"

/* `take_settings` puts all but the tasks in force. If it fails, nothing has changed. */
void reload_init(int (*take_settings)(json_t *config, struct err *err));

/* `err` is NULL on success; its code is EINVAL if the configuration is at fault. */
typedef void reload_done_fn(void *context, const struct err *err);

/* It also reopens the audit log. `done` may be NULL. Reloads take turns, so the last to be asked
 * for is the one that stands. */
void reload_start(reload_done_fn *done, void *context);

/* Reads a KEPT_CONFIG. Any thread. */
json_t *reload_parse(int fd, struct err *err);
/* Has the keeper forget the files of every configuration but the one in force. */
void reload_settle(void);
