/* Types that one family of functions makes, and another must tell apart. */
#pragma once

#include "fs/template/functions.h"

extern const struct type type_time, type_nomad_time, type_nomad_item;

/* Parts of Go's regular expressions for the arguments of Consul's and discovery's functions. */
#define CONSUL_OPTIONS "(?:\\?(?:(?:ns|peer|partition|sameness-group)(?:=[\\w-]*)?&?)+)?"
#define AT_PLACE "(?:@[\\w.-]+)?"
