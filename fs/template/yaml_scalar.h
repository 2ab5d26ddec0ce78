/* What YAML's unquoted text means to Go's yaml.v2. Any thread. */
#pragma once

#include "fs/template/value.h"

/* Nil, a boolean or a number; or else `text` itself, as a string. */
struct value yaml_scalar_resolve(struct str text);
