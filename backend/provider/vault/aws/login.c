/* Gets the host's AWS keys, and signs a question to STS, "who am I?", for Vault to ask. */
#include "backend/provider/credential.h"
#include "backend/provider/vault/aws/source.h"
#include "backend/provider/vault/vault.h"

#include <string.h>
#include <time.h>

#define GLOBAL_REGION "us-east-1"
#define FORM "application/x-www-form-urlencoded; charset=utf-8"
#define QUESTION "Action=GetCallerIdentity&Version=2011-06-15"
#define ROLES "/latest/meta-data/iam/security-credentials/"
#define STS_TIMEOUT (15 * SECOND)
#define METADATA_TIMEOUT (5 * SECOND)

typedef void answer_fn(struct remote_call *rc, const struct http_response *response);

struct aws_call {
	struct aws_source source;
	char *header;         /* the one that authorises the next request, or NULL */
	remote_step *release; /* the provider's own */
};

const char *const aws_file_variables[] = { AWS_WEB_IDENTITY_FILE, AWS_CONTAINER_TOKEN_FILE, NULL };

static struct aws_call *aws_call(struct remote_call *rc)
{
	return vault_call(rc)->aws;
}

static json_t *base64(const char *text)
{
	return json_bytes(text, strlen(text));
}

/* Returns the signed headers, as Vault takes them. */
static json_t *sign(struct remote_call *rc, const char *host, const char *region)
{
	const struct aws_keys *keys = &aws_call(rc)->source.keys;
	time_t now = (time_t)(clock_wall() / SECOND);
	char date[CLOCK_TEXT_SIZE];
	const struct sigv4_header headers[] = {
		{ "content-type", FORM },
		{ "host", host },
		{ "x-amz-date", date },
		{ "x-amz-security-token", keys->session },
		{ "x-vault-aws-iam-server-id", vault_call(rc)->auth.header_value },
		{ 0 },
	};
	AUTO_FREE char *authorization = NULL;
	json_t *json;

	strftime(date, sizeof(date), "%Y%m%dT%H%M%SZ", gmtime_r(&now, &(struct tm){ 0 }));
	authorization = sigv4_authorization(
		&(struct sigv4_request){ region, "sts", date, headers, QUESTION }, keys);
	json = json_pack("{s:s}", "authorization", authorization);
	for (const struct sigv4_header *header = headers; header->name; header++)
		if (header->value)
			json_object_set_new(json, header->name, json_text(header->value));
	return json;
}

static void log_in(struct remote_call *rc)
{
	const struct vault_auth *auth = &vault_call(rc)->auth;
	const struct aws_keys *keys = &aws_call(rc)->source.keys;
	const char *region = auth->region ? auth->region : GLOBAL_REGION;
	AUTO_JSON json_t *headers = NULL, *body = NULL, *hidden = NULL;
	AUTO_BUF struct buf text = { 0 };
	AUTO_FREE char *url = NULL;
	struct err err;
	AUTO_FREE char *host = aws_sts_host(streq(region, GLOBAL_REGION) ? NULL : region, &err);

	if (!host) {
		remote_fail(rc, OUTCOME_DENIED, "%s", err.text);
		return;
	}
	url = xasprintf("https://%s/", host);
	headers = sign(rc, host, region);
	json_write(&text, headers);
	body = json_pack("{s:s*, s:s, s:o, s:o, s:o}", "role", auth->role,
			 "iam_http_request_method", "POST", "iam_request_url", base64(url),
			 "iam_request_body", base64(QUESTION), "iam_request_headers",
			 base64(text.data));
	/* Vault quotes STS, which may quote the request. */
	hidden = json_pack("[s, s*, s, o]", keys->id, keys->session,
			   strrchr(json_get_str(headers, "authorization"), '='), base64(text.data));
	vault_post_login(rc, body, hidden, VAULT_LOGIN, remote_finish);
}

/* Finishes and returns true unless the other host gave what was `wanted`. */
static bool fails(struct remote_call *rc, const struct http_response *response, bool is_given,
		  const char *wanted)
{
	AUTO_FREE char *code = aws_error_code(&response->body);

	if (rc->verdict.outcome == OUTCOME_OK && is_given)
		return false;
	if (rc->verdict.outcome == OUTCOME_OK)
		verdict_set(&rc->verdict, OUTCOME_TRANSIENT, "%s: an answer of another form",
			    aws_call(rc)->source.address);
	verdict_append(&rc->verdict, "%s%s, asking for %s", code ? ": " : "", code ? code : "",
		       wanted);
	rc->verdict.reason = REASON_OTHER_HOST;
	remote_finish(rc);
	return true;
}

static void on_keys(struct remote_call *rc, const struct http_response *response)
{
	static const char *const wanted[] = {
		[AWS_WEB_IDENTITY] = "the web identity's AWS credentials",
		[AWS_CONTAINER] = "the container's AWS credentials",
		[AWS_INSTANCE] = "the instance's AWS credentials",
	};
	struct aws_source *source = &aws_call(rc)->source;

	if (!fails(rc, response, aws_source_read_keys(source, &response->body),
		   wanted[source->place]))
		log_in(rc);
}

static void ask_metadata(struct remote_call *rc, const char *method, const char *target,
			 answer_fn *answered)
{
	const struct http_request request = {
		.method = method,
		.address = aws_call(rc)->source.address,
		.target = target,
		.headers = { aws_call(rc)->header },
		.timeout_ms = METADATA_TIMEOUT,
		.direct = true,
	};

	remote_ask_other_host(rc, &request, answered);
}

static void set_header(struct remote_call *rc, const char *name, const char *value)
{
	free(aws_call(rc)->header);
	aws_call(rc)->header = xasprintf("%s: %s", name, value);
}

static void on_instance_role(struct remote_call *rc, const struct http_response *response)
{
	const char *role = buf_str(&response->body);
	size_t len = strcspn(role, "\r\n");
	AUTO_BUF struct buf target = { 0 };

	buf_add_str(&target, ROLES);
	http_add_encoded(&target, role, len, "+=,@");
	if (!fails(rc, response, len, "the instance's IAM role"))
		ask_metadata(rc, "GET", target.data, on_keys);
}

static void on_instance_session(struct remote_call *rc, const struct http_response *response)
{
	const char *token = buf_str(&response->body);

	set_header(rc, "X-aws-ec2-metadata-token", token);
	if (!fails(rc, response, credential_is_token(token),
		   "an IMDSv2 session, since no variable leads to AWS credentials"))
		ask_metadata(rc, "GET", ROLES, on_instance_role);
}

/* This request needs no signature. */
static void assume_role(struct remote_call *rc, const char *token)
{
	const struct aws_source *source = &aws_call(rc)->source;
	AUTO_BUF struct buf form = { 0 };
	struct http_request request = {
		.method = "POST",
		.address = source->address,
		.target = source->target,
		.content_type = FORM,
		.timeout_ms = STS_TIMEOUT,
	};

	buf_add_str(&form, "Action=AssumeRoleWithWebIdentity&Version=2011-06-15");
	http_add_parameter(&form, "RoleArn", source->role_arn);
	http_add_parameter(&form, "RoleSessionName", source->session_name);
	http_add_parameter(&form, "WebIdentityToken", token);
	request.body = form.data;
	remote_ask_other_host(rc, &request, on_keys);
}

static void on_token_read(struct remote_call *rc)
{
	const struct aws_source *source = &aws_call(rc)->source;
	const char *token = buf_str(&rc->credential.text);

	if (rc->verdict.outcome != OUTCOME_OK) {
		remote_finish(rc);
	} else if (source->place == AWS_WEB_IDENTITY) {
		assume_role(rc, token);
	} else {
		set_header(rc, "Authorization", token);
		ask_metadata(rc, "GET", source->target, on_keys);
	}
}

static void release(struct remote_call *rc)
{
	struct aws_call *own = aws_call(rc);

	own->release(rc);
	aws_source_free(&own->source);
	free(own->header);
	free(own);
}

void vault_login_aws(struct remote_call *rc)
{
	struct aws_call *own = vault_call(rc)->aws = NEW(struct aws_call);
	struct aws_source *source = &own->source;
	struct err err;

	own->release = rc->release;
	rc->release = release;
	if (aws_source_choose(source, vault_call(rc)->auth.region, &err) < 0) {
		remote_fail(rc, OUTCOME_DENIED, "%s", err.text);
	} else if (source->place == AWS_ENVIRONMENT) {
		log_in(rc);
	} else if (source->place == AWS_INSTANCE) {
		set_header(rc, "X-aws-ec2-metadata-token-ttl-seconds", "60");
		ask_metadata(rc, "PUT", "/latest/api/token", on_instance_session);
	} else if (source->file || source->token) {
		remote_read_credential(rc, source->file, source->token, on_token_read);
	} else {
		ask_metadata(rc, "GET", source->target, on_keys);
	}
}
