/*
 * Where the host's AWS credentials are, by the variables of AWS's SDKs, and what each place's
 * answer means. The variables are read here and never copied into an auth, so no record has them,
 * and new keys are still the same login. No I/O.
 */
#pragma once

#include "backend/base/err.h"
#include "backend/provider/vault/aws/sigv4.h"

#define AWS_WEB_IDENTITY_FILE "AWS_WEB_IDENTITY_TOKEN_FILE"
#define AWS_CONTAINER_TOKEN_FILE "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"

/* In the order of preference. */
enum aws_place { AWS_ENVIRONMENT, AWS_WEB_IDENTITY, AWS_CONTAINER, AWS_INSTANCE };

struct aws_source {
	enum aws_place place;
	char *address, *target;   /* to ask, unless the keys are in the environment */
	const char *file, *token; /* what to show there: the first that is not NULL, if any */
	const char *role_arn, *session_name;
	struct aws_keys keys;
};

/*
 * Takes the first place that is configured: a failure there must not lead to another identity.
 * `source` starts zeroed, and `region` is the login's or NULL.
 */
int aws_source_choose(struct aws_source *source, const char *region, struct err *err);
void aws_source_free(struct aws_source *source);

/* Takes the keys from its place's last answer. False unless they are all there. */
bool aws_source_read_keys(struct aws_source *source, const struct buf *answer);
/* The code in an error of STS, such as ExpiredTokenException; or NULL. The caller frees it. */
char *aws_error_code(const struct buf *answer);

/* The host of STS in `region`, or the global one for NULL. The caller frees it. */
char *aws_sts_host(const char *region, struct err *err);
