/* Keeps the task's links and copies (places.h) on the latest generation. */
#pragma once

#include <stdbool.h>

/* Whether they show it. If not, that is seen to, and there will be another step. */
bool placing_is_done(void);
/* Whether they are being made, and that has not taken long yet. */
bool placing_is_under_way(void);
void placing_close(void);
