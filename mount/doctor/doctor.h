/*
 * `leasefs doctor`: tries what a configuration will need, one thing after another. It reads only
 * what reading does not create, and revokes the tokens that its logins make.
 */
#pragma once

#include "backend/base/map.h"
#include "backend/provider/table.h"
#include "mount/doctor/report.h"

struct doctor {
	struct report report;
	json_t *config;
	const char *state_dir;
	bool skip_logins;
	struct identity *identities;
	struct provider *providers[PROVIDER_KINDS]; /* NULL unless it answers */
	bool probed[PROVIDER_KINDS];
};

/* One identity at one provider. */
struct identity {
	struct identity *next;
	struct provider *provider; /* NULL unless it could log in */
	enum provider_kind kind;
	const struct provider_checks *checks;
	json_t *auth;
	const char *task; /* whose own login it is; NULL for the host's */
	char *token;
	bool revoke_token;
	int64_t uses_left;   /* of its token, at least; INT64_MAX if they are not limited */
	struct map examined; /* by the query's key */
	json_t *grants;      /* the least policy: path to {"capabilities", "note"}, or to null */
};

/* A reply that its caller owns. */
struct result {
	enum outcome outcome;
	enum reason reason;
	char *error, *cause, *token;
	json_t *value;
	msec_t ttl_ms;
	unsigned uses_left, uses_spent;
	bool renewable, supplied;
};

#define AUTO_RESULT CLEANUP(result_free)

/* What is known of one query. */
struct examined {
	json_t *value; /* NULL unless it was read */
	char *missing; /* if it does not exist: the error, not yet reported, since it may be
			  optional */
	char *remedy;
};

void doctor_check_host(struct doctor *doctor);
/* Part of that. */
void doctor_check_mounting(struct report *report);
/* Warns if the kernel would not let an open wait so long. */
void doctor_check_request_timeout(struct report *report, msec_t startup_timeout);
/* Follows the host, and has a heading of its own only with a sandbox_socket. */
void doctor_check_sandboxes(struct doctor *doctor);
/* Part of that: Nomad, Docker, Podman and containerd, where the host has them. */
void doctor_check_engines(struct doctor *doctor);
/* Each configured provider's addresses, and the host's login there. */
void doctor_check_servers(struct doctor *doctor);
void doctor_check_task(struct doctor *doctor, json_t *task);

/* Probes the provider and logs in, the first time. `own` is the task's auth, or NULL. */
struct identity *identity_for(struct doctor *doctor, enum provider_kind kind, json_t *own,
			      const char *task);
/* Call it before each path. It ends the identity's calls while its token can still be revoked. */
void identity_spare_token(struct doctor *doctor, struct identity *identity);
void identities_end(struct doctor *doctor);

/* call.c: each waits for its reply. */
struct result doctor_call(struct provider *provider, struct call call);
/* To one of the server's addresses. */
struct result doctor_call_address(json_t *server, json_t *address, struct call call);
struct result identity_fetch(struct identity *identity, enum query_kind kind, const char *path,
			     json_t *params);
void result_free(struct result *result);

/* Reports what it finds, but for a secret that is missing. */
typedef void examiner(struct doctor *doctor, struct identity *identity, const struct query *query,
		      struct examined *examined);
examiner examine_by_reading, examine_in_vault;

/*
 * A provider needs only its hints. These are for one whose reads can create something, or that has
 * more to try. Each may be NULL.
 */
struct provider_checks {
	examiner *examine; /* in place of examine_by_reading(), and also without a login */
	/* True if it has reported in place of a login, which would spend something. */
	bool (*spare_login)(struct report *report, struct identity *identity);
	/* For each address that answers, if sandboxes may register. */
	void (*check_for_sandboxes)(struct report *report, json_t *server, json_t *address);
};

/* vault_checks.c */
extern const struct provider_checks vault_checks;

/* Whether a policy would take `path` for a pattern, and so cannot name it alone. */
bool policy_is_pattern(const char *path);
/* Marks such a path in the policy, where it is never granted. */
void policy_withhold(struct identity *identity, const char *path);
void policy_grant(struct identity *identity, const char *path, const char *capability,
		  const char *note);
void policy_print(const struct doctor *doctor, FILE *out);
