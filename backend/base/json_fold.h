/*
 * Small JSON values that are kept for long and seldom looked into. Folded, one is its text, which
 * takes a fifth of the memory. json_write() gives the same for both forms, and equal values fold to
 * equal ones; nothing else sees into it. Both return a new reference, or NULL for NULL.
 */
#pragma once

#include "backend/base/json.h"

/* A large value stays as it is: it would take long to unfold. */
json_t *json_fold(json_t *value);
/* What is not folded stays as it is. */
json_t *json_unfold(json_t *value);
