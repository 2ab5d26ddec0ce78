/* What the files of the Nomad provider share. Others use provider.h. */
#pragma once

#include "backend/provider/nomad/reply.h"
#include "backend/provider/remote.h"

struct nomad {
	struct remote remote;
	struct nomad_settings settings;
};

/* Sets up a GET of `target`, which the request takes. */
void nomad_prepare(struct cluster_request *request, char *target, const char *token, enum work work,
		   msec_t timeout_ms);

void nomad_watch(struct provider *provider, struct watch *watch);
void nomad_unwatch(struct provider *provider, struct watch *watch);
