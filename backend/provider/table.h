/* What follows from the providers' descriptions of themselves. Any thread, but for opening. */
#pragma once

#include "backend/http/host_file.h"
#include "backend/provider/type.h"

const struct provider_type *provider_type(enum provider_kind provider);

/* Where a block names none: the first that is a default and, unless `sources` is NULL, in that. */
enum provider_kind provider_default(const json_t *sources);

/* The method of `auth`; NULL for "none", or for one that the provider lacks. */
const struct login_method *provider_login_of(enum provider_kind provider, const json_t *auth);
/* The auth of a sandbox that has none of its own, or NULL if it may not ask. Borrowed. Loop thread.
 */
json_t *provider_anonymous_login(enum provider_kind provider);
/* Whether `auth`, which is not trusted, is one that a sandbox's spec could have given. */
bool provider_sandbox_login_is_valid(enum provider_kind provider, const json_t *auth);

/* Where `server` is, for people; or NULL. */
const char *provider_address(const json_t *server);
/* "NAME is not configured: " and what to do about it. The caller frees it. */
char *provider_why_unconfigured(enum provider_kind provider);

/* `name` under the provider's alias, which the caller frees; NULL if it has none. */
char *provider_variable_alias(const struct provider_type *type, const char *name);
/* Whether NAME=value is some provider's credential. */
bool provider_is_credential(const char *variable);
/* The same, and for one that shares its variables, if a block in `sources` claims them. */
bool provider_withholds(const json_t *sources, const char *variable);

/* All that calls to `server`, or logins by `auth`, may open on the host. Either may be NULL. */
void provider_each_file(enum provider_kind provider, const json_t *server, const json_t *auth,
			host_file_found *found, void *context);
