/* Consul's answers as values (see provider.h). Each gives NULL for another's JSON. Pure. */
#pragma once

#include "backend/base/json.h"

/* Of /v1/kv/`prefix`: as a secret's fields, or as a list of pairs whose "Value" is in base64. */
json_t *consul_fields(const json_t *body, const char *prefix, bool is_folder);
json_t *consul_pairs(const json_t *body, const char *prefix);
/* Of /v1/health/service/NAME and of /v1/catalog/services. */
json_t *consul_instances(const json_t *body);
json_t *consul_services(json_t *body);
