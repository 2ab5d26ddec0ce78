/* Where the host's tasks get their secrets. */
#pragma once

#include "backend/lease/engine.h"

/* The configured servers and logins, and the embedded store. The caller owns the references. */
void sources_from_config(const json_t *config, const char *state_dir,
			 struct source sources[PROVIDER_KINDS]);
