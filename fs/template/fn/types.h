/* Types that one family of functions makes, and another must tell apart. */
#pragma once

#include "fs/template/functions.h"

extern const struct type type_time, type_nomad_time, type_nomad_item;
