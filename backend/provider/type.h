/*
 * How a provider describes itself. The configuration, `doctor`, the engine and the stripping of
 * tokens know a provider only by this. Its folder defines one, and list.h has a row for it.
 * A provider calls nothing in table.h or query.c, which stand above it.
 */
#pragma once

#include "backend/provider/provider.h"
#include "backend/provider/setting.h"

struct remote_call;

/* One way to log in. A table ends with a row without a name. "none" needs no row. */
struct login_method {
	const char *name;                      /* the auth's "method" */
	const struct setting *settings;        /* a token or a JWT is in the one called "file" */
	void (*start)(struct remote_call *rc); /* the first step; see remote.h */
	/* Then "file" is the only file that it may have, and the sandbox sends its content. */
	bool in_sandbox;
	bool is_token;    /* what it is given is the token itself */
	bool keeps_state; /* a login may give a `login_state`, which the next must not do without */
	bool needs_client_cert;
	const char *shorthand; /* it is written `SHORTHAND = "FILE"`, and not as an auth block */
	const char *const *file_variables; /* those that may name a file it reads, ended by NULL */
};

/* A variable that gives a server's setting, where the block leaves that out. */
struct provider_variable {
	const char *name, *setting; /* "addresses" counts as a setting here */
};

/* What `doctor` and the configuration advise. Where one is NULL they say something general. */
struct provider_hints {
	const char *create;    /* the command that makes a secret */
	const char *denied;    /* the remedy for a read that is refused */
	const char *failed;    /* and for one that fails otherwise */
	const char *own_login; /* what a sandbox should write in its block */
	const char *remedies[REASONS];
};

struct provider_type {
	const char *name;  /* of its block, and in records, metrics and messages */
	const char *title; /* within a sentence */
	/* Does no I/O and cannot fail: what is wrong with a server shows in its replies. */
	struct provider *(*open)(json_t *server);

	/*
	 * Its block, which also takes `address`, `retry` and tls_settings. A provider without
	 * `logins` has no block, no variables and no sandboxes; any other needs the next two.
	 */
	const struct login_method *logins;
	const char *address_variable;
	const char *token_variable; /* for its login "token". No task inherits it */
	const char *default_address;
	const struct setting *settings;
	const struct provider_variable *variables; /* ended by a row without a name */
	/* What else no task inherits, ended by NULL. A final * fits any rest. */
	const char *const *secret_variables;
	const char *variable_alias; /* "BAO": BAO_X hides VAULT_X, even when it is empty */
	/* With no login and no token variable: the file that this names, or else this in $HOME. */
	const char *token_file_variable, *home_token_file;
	bool always_logs_in; /* with none of those, by a bare "token" rather than "none" */
	/* Its address variable may lack a scheme, and means https if this one is true. */
	const char *tls_variable;
	const char *verify_variable; /* the opposite of tls_skip_verify */
	/*
	 * Without its block, its variables may be meant for the task alone. Then they serve what
	 * asks the provider and affect nothing else: the token is inherited, and a fault a warning.
	 */
	bool shares_variables;
	/* What a sandbox without a login sends, so that the server's agent lends it no token. */
	const char *anonymous_token;
	bool is_default; /* for blocks that name no provider, if it is configured */

	/* Its queries. */
	bool exact_paths;      /* a doubled or final slash means something */
	const char *no_writes; /* what it calls a secret, if `params` makes no sense for one */
	/* Pure. How a minted value ends; NULL if none says. */
	struct lifetime (*lifetime)(const struct query *query, const json_t *value);
	/* A caller keeps no more open at one server, probes aside. Each takes a connection. */
	unsigned most_calls; /* 0: the provider sets no limit */

	struct provider_hints hints;
};

#define PROVIDER(kind, type) extern const struct provider_type type;
#include "backend/provider/list.h"
#undef PROVIDER

/* NULL if it has no such login. */
static inline const struct login_method *provider_login(const struct provider_type *type,
							const char *name)
{
	for (const struct login_method *login = type->logins; login && login->name; login++)
		if (streq(login->name, name))
			return login;
	return NULL;
}
