/*
 * Roughly how much memory a thing costs the daemon, with the copies that records and the engine
 * keep. Sandboxes' budgets count in these bytes. Any thread.
 */
#pragma once

#include "fs/task/output.h"
#include "fs/task/spec.h"

/* Of each value in a JSON document, beyond its text. */
#define WEIGHT_OF_JSON_VALUE 96

/* With the directories that its blocks need. It stops counting once past a sandbox's limit. */
size_t weight_of_spec(const struct task_spec *spec);
/* Of a block's claim on a secret, and of the secret itself, which blocks share. */
size_t weight_of_use(const struct query *query);
size_t weight_of_secret(const struct query *query);
/* These give 0 for NULL. */
size_t weight_of_json(const json_t *json);
size_t weight_of_output(const struct output *output);
