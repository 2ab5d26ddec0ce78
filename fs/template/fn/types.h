/* What one family of functions makes, and another needs. */
#pragma once

#include "fs/template/functions.h"

extern const struct type type_time, type_nomad_time, type_nomad_item;

/* `explodeMap`, on which `explode` is built. */
struct value fn_explode_map(struct run *run, const struct arguments *args);

/* Parts of Go's regular expressions for the arguments of Consul's and discovery's functions. */
#define CONSUL_OPTIONS "(?:\\?(?:(?:ns|peer|partition|sameness-group)(?:=[\\w-]*)?&?)+)?"
#define AT_PLACE "(?:@[\\w.-]+)?"
