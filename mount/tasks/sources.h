/* Where the host's tasks get their secrets. */
#pragma once

#include "backend/lease/engine.h"

/* The embedded store, as provider_open() takes it. The caller owns the reference. */
json_t *sources_local_server(const json_t *config, const char *state_dir);
/* The configured servers and logins, and the embedded store. The caller owns the references. */
void sources_from_config(const json_t *config, const char *state_dir,
			 struct source sources[PROVIDER_KINDS]);
