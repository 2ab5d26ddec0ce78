/*
 * The few settings that a worker needs to serve a reader. They are kept in the arena apart from the
 * configuration, which takes long to parse.
 */
#pragma once

#include "backend/base/json.h"
#include "backend/base/log.h"

/* Puts those of `config` in force, and keeps them for the next worker. */
void settings_take(const json_t *config, enum log_level default_level);
/* If `wanted`, puts in force those that the last worker kept. Returns whether it did. */
bool settings_restore(bool wanted);
