/* What the files of the Vault provider share. Others use provider.h. */
#pragma once

#include "backend/provider/remote.h"
#include "backend/provider/shared_file.h"
#include "backend/provider/vault/value.h"

/* Sent where a proxy would otherwise add the host's token. */
#define VAULT_NO_TOKEN "leasefs-has-no-token"

struct vault {
	struct remote remote;
	const char *namespace;
	struct map mounts; /* what detection found, by the mount's path */
	json_t *unwrapped; /* login states: approle.c's by role, wrapped.c's by wrapping token */
	struct gate gate;  /* proxy.c's, with a check for each address */
	struct proxy_check *checks;
};

/* The settings of all the logins; each has some of them. */
struct vault_auth {
	const char *mount, *role, *name, *file;
	const char *role_id_file, *secret_id_file;
	bool secret_id_wrapped;
	const char *region, *header_value;
};

struct vault_call {
	struct remote_call rc;
	struct vault_auth auth;
	struct vault_answer answer; /* to the last request, whose verdict is also the call's */
	struct vault_question question;
	bool spends; /* that request spends a use of the call's token */
	remote_step *answered;
	bool met_unknown_token; /* some answer was a 403 that named no policy */

	/* A 403 that is being explained. */
	struct verdict *refused;
	bool refused_by_policy;
	remote_step *explained;

	/* A fetch. */
	struct vault_mount mount;
	struct vault_route route;
	msec_t mount_seen_at;
	struct vault_answer *doubted; /* a "no" that is set aside while the mount is checked */
	bool detected; /* this call has asked about its mount, or waited for one that did */
	bool repeated; /* it has begun again, for a token that was not known at first */
	struct lifetime lifetime;

	/* A call about a fetched token. */
	enum vault_refusal refusal_to_child;

	/* An AppRole login. */
	char *role_id, *secret_id;
	struct shared_file *refusals_file;

	struct aws_call *aws; /* an AWS login's, which frees it */
};

enum vault_pace {
	VAULT_QUICK,   /* harmless to repeat, so sent again early */
	VAULT_RENEWAL, /* the same, but it may wait on a database */
	VAULT_LOGIN,   /* it may wait on an identity provider */
	VAULT_SPEND,   /* it may use up a credential: sent once */
	VAULT_MINT, /* it may make a credential: sent once, and awaited as long as Vault works on it
		     */
	VAULT_PROBE,
};

struct vault_request {
	const char *method; /* NULL for GET */
	const char *path;   /* encoded, after "/v1/" */
	const char *token;
	json_t *body, *hidden; /* borrowed; `hidden` is kept out of messages, as the token is */
	enum vault_purpose purpose;
	enum vault_raw raw;
	enum vault_pace pace;
	bool is_free;   /* Vault counts no use of the token for it */
	bool on_itself; /* it must not reach Vault with another token than `token` */
};

static inline struct vault_call *vault_call(struct remote_call *rc)
{
	return container_of(rc, struct vault_call, rc);
}

static inline struct vault *vault_of(struct remote_call *rc)
{
	return container_of(rc->remote, struct vault, remote);
}

/* Sends a request, then runs `answered`. */
void vault_send_request(struct remote_call *rc, const struct vault_request *request,
			remote_step *answered);
/* Asks about `token`. The verdict is OK for a live token, and BAD_TOKEN for a dead one. */
void vault_look_up(struct remote_call *rc, const char *token, remote_step *answered);
/* Runs `explained`, having first turned a 403 into DENIED or BAD_TOKEN. */
void vault_explain_refusal(struct remote_call *rc, remote_step *explained);
/* Posts `body` to the login of the call's auth mount. On success the reply has the token. */
void vault_post_login(struct remote_call *rc, json_t *body, json_t *hidden, enum vault_pace pace,
		      remote_step *answered);
/* Spends the wrapping token that was read last. */
void vault_unwrap(struct remote_call *rc, remote_step *answered);

void vault_renew(struct remote_call *rc);
void vault_revoke_lease(struct remote_call *rc);
void vault_revoke_token(struct remote_call *rc);
void vault_confirm(struct remote_call *rc);
/* Renews, revokes or confirms the token that is the call's value. */
void vault_act_on_child(struct remote_call *rc);
/* For a lease or a token. The caller releases it. */
json_t *vault_renewal_body(const struct call *call);
/* Reads the grant, after a renewal. */
void vault_note_renewal(struct remote_call *rc);

void vault_gate_init(struct vault *vault);
void vault_gate_free(struct vault *vault);
/* For a host without a credential, which a proxy may lend its own token. */
void vault_login_by_proxy(struct remote_call *rc);
void vault_renew_proxys_token(struct remote_call *rc);

void vault_fetch(struct remote_call *rc);
extern const struct login_method vault_logins[];
void vault_login_approle(struct remote_call *rc);
void vault_login_aws(struct remote_call *rc);
extern const char *const aws_file_variables[];
/* Ends a login with the supplied token that was just read. */
void vault_take_token(struct remote_call *rc);
/* The same, but first unwraps it if it is a wrapping token. */
void vault_take_wrapped_token(struct remote_call *rc);
/* The verdict is OK if what was just read is a live wrapping token, which this does not spend. */
void vault_ask_if_wrapper(struct remote_call *rc, remote_step *answered);
/* Whether that verdict is a no, rather than a yes or no answer. */
bool vault_is_no_wrapper(const struct verdict *verdict);
