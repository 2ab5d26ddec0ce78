#include "backend/provider/vault/aws/source.h"

#include "backend/http/message.h"
#include "backend/provider/credential.h"

#include <string.h>
#include <strings.h>

#define LOWER "abcdefghijklmnopqrstuvwxyz"

/* An empty one counts as unset. */
static const char *variable(const char *name)
{
	const char *value = getenv(name);

	return value && *value ? value : NULL;
}

static const char *either(const char *first, const char *second)
{
	return first ? first : second;
}

static bool says(const char *name, const char *word)
{
	return strcasecmp(either(variable(name), ""), word) == 0;
}

char *aws_sts_host(const char *region, struct err *err)
{
	if (!region)
		return xstrdup("sts.amazonaws.com");
	if (!region[strspn(region, LOWER "0123456789-")])
		return xasprintf("sts.%s.amazonaws.com%s", region,
				 str_after(region, "cn-") ? ".cn" : "");
	err_set(err, "the region is not a name such as eu-west-1");
	return NULL;
}

static bool take_keys(struct aws_keys *keys, const char *id, const char *secret,
		      const char *session)
{
	if (!id || !secret || !credential_is_token(id) || !credential_is_token(secret) ||
	    (session && !credential_is_token(session)))
		return false;
	*keys = (struct aws_keys){ xstrdup(id), xstrdup(secret), xstrdup(session) };
	return true;
}

/* The SDKs' rule, since the request carries a token and the answer keys. */
static bool is_fit_for_container(const struct http_address *address)
{
	return address->tls || http_address_is_local(address) ||
	       streq(address->host, "169.254.170.2") || streq(address->host, "169.254.170.23") ||
	       streq(address->host, "[fd00:ec2::23]");
}

static int take_url(struct aws_source *source, const char *name, const char *url, struct err *err)
{
	const char *host = either(str_after(url, "http://"), str_after(url, "https://"));
	const char *target = host ? strchrnul(host, '/') : url;
	AUTO_ADDRESS struct http_address address = { 0 };

	source->address = xmemdup(url, (size_t)(target - url));
	source->target = xstrdup(*target ? target : "/");
	if (!credential_is_token(url) || http_address_parse(&address, source->address, err) < 0)
		return err_set(err, "%s does not give an http:// or https:// URL", name);
	if (source->place == AWS_CONTAINER && !is_fit_for_container(&address))
		return err_set(err,
			       "%s must lead to https://, loopback, or the agent of ECS or EKS",
			       name);
	return 0;
}

/* The worker has another working directory. */
static int take_file(struct aws_source *source, const char *name, struct err *err)
{
	source->file = variable(name);
	if (source->file && *source->file != '/')
		return err_set(err, "%s must be an absolute path", name);
	return 0;
}

static int choose_web_identity(struct aws_source *source, const char *region, struct err *err)
{
	const char *name =
		variable("AWS_ENDPOINT_URL_STS") ? "AWS_ENDPOINT_URL_STS" : "AWS_ENDPOINT_URL";
	AUTO_FREE char *host = aws_sts_host(
		either(variable("AWS_REGION"), either(variable("AWS_DEFAULT_REGION"), region)),
		err);
	AUTO_FREE char *usual = host ? xasprintf("https://%s", host) : NULL;

	source->place = AWS_WEB_IDENTITY;
	source->role_arn = variable("AWS_ROLE_ARN");
	source->session_name = either(variable("AWS_ROLE_SESSION_NAME"), "leasefs");
	if (!source->role_arn)
		return err_set(err, AWS_WEB_IDENTITY_FILE " needs AWS_ROLE_ARN");
	if (!usual || take_file(source, AWS_WEB_IDENTITY_FILE, err) < 0)
		return -1;
	return take_url(source, name, either(variable(name), usual), err);
}

static int choose_container(struct aws_source *source, const char *name, const char *prefix,
			    struct err *err)
{
	AUTO_FREE char *url = xasprintf("%s%s", prefix, variable(name));

	source->place = AWS_CONTAINER;
	source->token = variable("AWS_CONTAINER_AUTHORIZATION_TOKEN");
	if (take_file(source, AWS_CONTAINER_TOKEN_FILE, err) < 0)
		return -1;
	return take_url(source, name, url, err);
}

static int choose_instance(struct aws_source *source, struct err *err)
{
	const char *name = "AWS_EC2_METADATA_SERVICE_ENDPOINT";
	const char *usual = says("AWS_EC2_METADATA_SERVICE_ENDPOINT_MODE", "IPv6")
				    ? "http://[fd00:ec2::254]"
				    : "http://169.254.169.254";

	source->place = AWS_INSTANCE;
	if (says("AWS_EC2_METADATA_DISABLED", "true"))
		return err_set(err, "no variable leads to AWS credentials, and "
				    "AWS_EC2_METADATA_DISABLED is set");
	return take_url(source, name, either(variable(name), usual), err);
}

int aws_source_choose(struct aws_source *source, const char *region, struct err *err)
{
	const char *id = variable("AWS_ACCESS_KEY_ID"), *secret = variable("AWS_SECRET_ACCESS_KEY");
	const char *relative = "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI";
	const char *full = "AWS_CONTAINER_CREDENTIALS_FULL_URI";

	if (take_keys(&source->keys, id, secret, variable("AWS_SESSION_TOKEN")))
		return 0;
	if (id && secret)
		return err_set(err, "AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY or AWS_SESSION_TOKEN "
				    "holds characters that no key has");
	if (id || secret)
		return err_set(err, "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY go together");
	if (variable(AWS_WEB_IDENTITY_FILE))
		return choose_web_identity(source, region, err);
	/* The SDKs would take the profile's identity here, and not the machine's. */
	if (variable("AWS_PROFILE"))
		return err_set(err, "AWS_PROFILE is set, but no profile is read; unset it, or set "
				    "what `aws configure export-credentials --format env` prints");
	if (variable(relative))
		return choose_container(source, relative, "http://169.254.170.2", err);
	if (variable(full))
		return choose_container(source, full, "", err);
	return choose_instance(source, err);
}

void aws_source_free(struct aws_source *source)
{
	free(source->address);
	free(source->target);
	free(source->keys.id);
	free(source->keys.secret);
	free(source->keys.session);
	*source = (struct aws_source){ 0 };
}

/* All that is wanted of STS's XML is base64 or a word, which needs no entity. */
static char *element(const struct buf *xml, const char *name)
{
	AUTO_FREE char *tag = xasprintf("<%s>", name);
	const char *found = strstr(buf_str(xml), tag), *text = found ? found + strlen(tag) : "";
	size_t len = strcspn(text, "<&");

	return text[len] == '<' ? xmemdup(text, len) : NULL;
}

bool aws_source_read_keys(struct aws_source *source, const struct buf *answer)
{
	AUTO_JSON json_t *json = NULL;
	struct err err;

	if (source->place == AWS_WEB_IDENTITY) {
		AUTO_FREE char *id = element(answer, "AccessKeyId");
		AUTO_FREE char *secret = element(answer, "SecretAccessKey");
		AUTO_FREE char *session = element(answer, "SessionToken");

		return session && take_keys(&source->keys, id, secret, session);
	}
	json = json_parse(buf_str(answer), answer->len, &err);
	return take_keys(&source->keys, json_get_str(json, "AccessKeyId"),
			 json_get_str(json, "SecretAccessKey"), json_get_str(json, "Token"));
}

char *aws_error_code(const struct buf *answer)
{
	AUTO_FREE char *code = element(answer, "Code");

	if (!code || !*code || strlen(code) > 40 ||
	    code[strspn(code, LOWER "ABCDEFGHIJKLMNOPQRSTUVWXYZ")])
		return NULL;
	return xstrdup(code);
}
