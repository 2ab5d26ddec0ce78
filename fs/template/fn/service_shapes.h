/* The lists that consul-template gives for services, in its order. */
#pragma once

#include "fs/template/shape.h"

extern const struct shape shape_nomad_instances, shape_nomad_services, shape_consul_instances,
	shape_consul_services;
/* The instances in Consul's own order. */
extern const struct shape shape_consul_nearest;
