/* The signer, and the choice among sources of credentials. Nothing here opens a connection. */
#include "backend/provider/vault/aws/source.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

/* The example key, and the cases post-vanilla and post-x-www-form-urlencoded, of AWS's test suite.
 */
static void signatures_match_the_published_examples(void **state UNUSED)
{
	static char id[] = "AKIDEXAMPLE", secret[] = "wJalrXUtnFEMI/K7MDENG+bPxRfiCYEXAMPLEKEY";
	static const struct {
		const char *type, *body, *end;
	} cases[] = {
		{ NULL, "",
		  "host;x-amz-date, Signature="
		  "5da7c1a2acd57cee7505fc6676e4e544621c30862966e37dddb68e92efbe5d6b" },
		{ "application/x-www-form-urlencoded", "Param1=value1",
		  "content-type;host;x-amz-date, Signature="
		  "ff11897932ad3f4e8b18135d722051e5ac45fc38421b1da7b9d196a0fe09473a" },
		/* Spaces around a value do not count. */
		{ "  application/x-www-form-urlencoded  ", "Param1=value1",
		  "content-type;host;x-amz-date, Signature="
		  "ff11897932ad3f4e8b18135d722051e5ac45fc38421b1da7b9d196a0fe09473a" },
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		const struct sigv4_header headers[] = { { "content-type", cases[i].type },
							{ "host", "example.amazonaws.com" },
							{ "x-amz-date", "20150830T123600Z" },
							{ 0 } };
		AUTO_FREE char *found = sigv4_authorization(
			&(struct sigv4_request){ "us-east-1", "service", headers[2].value, headers,
						 cases[i].body },
			&(struct aws_keys){ id, secret, NULL });
		AUTO_FREE char *expected = xasprintf(
			"AWS4-HMAC-SHA256 Credential=AKIDEXAMPLE/20150830/us-east-1/service/"
			"aws4_request, SignedHeaders=%s",
			cases[i].end);

		assert_string_equal(found, expected);
	}
}

#define WEB "AWS_WEB_IDENTITY_TOKEN_FILE=/t AWS_ROLE_ARN=a "
#define RELATIVE "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI="
#define FULL "AWS_CONTAINER_CREDENTIALS_FULL_URI="

static void variables_choose_one_source(void **state UNUSED)
{
	/* The URL that would be asked, or a part of the error. */
	static const char *const cases[][2] = {
		{ "", "http://169.254.169.254/" },
		{ "AWS_ACCESS_KEY_ID= AWS_PROFILE=", "http://169.254.169.254/" },
		{ "AWS_EC2_METADATA_SERVICE_ENDPOINT_MODE=ipv6", "http://[fd00:ec2::254]/" },
		{ "AWS_EC2_METADATA_SERVICE_ENDPOINT=unix:///s", "does not give an http" },
		{ "AWS_EC2_METADATA_DISABLED=TRUE", "no variable leads" },
		{ RELATIVE "/v2/x " FULL "http://localhost/", "http://169.254.170.2/v2/x" },
		{ RELATIVE ".example/", "must lead to https://" },
		{ RELATIVE "@host.example/", "does not give an http" },
		{ FULL "http://169.254.170.23/v1", "http://169.254.170.23/v1" },
		{ FULL "http://[fd00:ec2::23]/v1", "http://[fd00:ec2::23]/v1" },
		{ FULL "https://host.example/a?b", "https://host.example/a?b" },
		{ FULL "http://host.example/", "must lead to https://" },
		{ FULL "http://x.169.254.170.2/", "AWS_CONTAINER_CREDENTIALS_FULL_URI " },
		{ "AWS_PROFILE=dev " RELATIVE "/x", "no profile is read" },
		{ WEB RELATIVE "/x AWS_PROFILE=dev", "https://sts.amazonaws.com/" },
		{ WEB "AWS_REGION=cn-north-1 AWS_DEFAULT_REGION=x",
		  "https://sts.cn-north-1.amazonaws.com.cn/" },
		{ WEB "AWS_DEFAULT_REGION=us-east-1", "https://sts.us-east-1.amazonaws.com/" },
		{ WEB "AWS_REGION=host.example/", "the region is not a name" },
		{ WEB "AWS_ENDPOINT_URL=https://sts.example", "https://sts.example/" },
		{ WEB "AWS_WEB_IDENTITY_TOKEN_FILE=t", "must be an absolute path" },
		{ WEB "AWS_ROLE_ARN=", "needs AWS_ROLE_ARN" },
		{ WEB "AWS_ACCESS_KEY_ID=id", "go together" },
		{ "AWS_ACCESS_KEY_ID=id AWS_SECRET_ACCESS_KEY=key\r",
		  "characters that no key has" },
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		AUTO_FREE char *variables = xstrdup(cases[i][0]);
		CLEANUP(aws_source_free) struct aws_source source = { 0 };
		struct err err;

		clearenv();
		for (char *word = strtok(variables, " "); word; word = strtok(NULL, " "))
			putenv(word);
		if (aws_source_choose(&source, NULL, &err) == 0) {
			AUTO_FREE char *url = xasprintf("%s%s", source.address, source.target);

			assert_string_equal(url, cases[i][1]);
		} else if (!strstr(err.text, cases[i][1])) {
			fail_msg("%s: %s", cases[i][0], err.text);
		}
		clearenv();
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(signatures_match_the_published_examples),
		cmocka_unit_test(variables_choose_one_source),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
