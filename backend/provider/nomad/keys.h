/* Fetches the public keys that Nomad signs workload identities with. Loop thread. */
#pragma once

#include "backend/base/json.h"

/*
 * Calls `done` once, within seconds and never from inside this: with the array that identity.h
 * takes, or with NULL and the cause. All three last until it returns.
 */
void nomad_fetch_keys(json_t *server,
		      void (*done)(const json_t *server, json_t *keys, const char *cause));
