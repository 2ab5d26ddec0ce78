/* What the files of the Nomad provider share. Others use provider.h. */
#pragma once

#include "backend/provider/blocking.h"
#include "backend/provider/nomad/reply.h"

extern const struct dialect nomad_dialect;
