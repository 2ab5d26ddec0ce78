#!/usr/bin/env bats
# Vault's AWS IAM login, with moto as an STS that checks signatures.
# seconds: 30
# shellcheck disable=SC2016,SC2030,SC2031
load lib/harness
load lib/provider
load lib/sandbox

MOTO=http://127.0.0.1:5000
METADATA=http://127.0.0.1:5001
ACCOUNT=arn:aws:iam::123456789012

# aws_call SERVICE VERSION KEY=VALUE...: a request to moto, while that checks nothing.
aws_call() {
	local pair arguments=()
	for pair in "${@:3}"; do arguments+=(--data-urlencode "$pair"); done
	curl -sSf --aws-sigv4 "aws:amz:us-east-1:$1" -u none:none -d "Version=$2" "${arguments[@]}" "$MOTO/"
}

element() {
	sed -n "s|.*<$1>\(.*\)</$1>.*|\1|p" "$FILE_DIR/$2.xml"
}

# check_signatures_after N: moto lets so many requests pass, and checks every later one.
check_signatures_after() {
	curl -sSf -o /dev/null -H 'Content-Type: text/plain' -d "$1" "$MOTO/moto-api/reset-auth"
}

aws_role() {
	vault_write "auth/aws/role/$1" auth_type=iam "bound_iam_principal_arn=$ACCOUNT:$2" \
		resolve_aws_unique_ids=false token_policies=app token_ttl=1h "${@:3}"
}

setup_file() {
	need moto_server
	export AWS_EC2_METADATA_SERVICE_ENDPOINT=$METADATA AWS_ENDPOINT_URL_STS=$MOTO
	export AWS_EC2_METADATA_DISABLED=true
	MOTO_EC2_LOAD_DEFAULT_AMIS=false background moto moto_server -H 127.0.0.1 -p 5000
	vault_start
	unset AWS_EC2_METADATA_DISABLED
	kv_put kv/app key=value
	eventually -t 90 curl -sf "$MOTO/moto-api/"
	aws_call iam 2010-05-08 Action=CreateUser UserName=operator >/dev/null
	aws_call iam 2010-05-08 Action=CreateAccessKey UserName=operator >"$T/user.xml"
	aws_call sts 2011-06-15 Action=AssumeRole "RoleArn=$ACCOUNT:role/web" RoleSessionName=host >"$T/role.xml"
	vault_auth aws
	vault_write auth/aws/config/client "sts_endpoint=$MOTO" iam_server_id_header_value=vault.example
	aws_role operator user/operator
	aws_role web role/web
	aws_role brief role/web token_ttl=3s token_max_ttl=3s
}

before_each() {
	TOKEN=$VAULT_TOKEN
	unset VAULT_TOKEN
	check_signatures_after 0
	jq -n --arg id "$(element AccessKeyId role)" --arg secret "$(element SecretAccessKey role)" \
		--arg token "$(element SessionToken role)" \
		'{Code: "Success", AccessKeyId: $id, SecretAccessKey: $secret, Token: $token}' >keys.json
	background metadata aws-metadata 5001 "$T/keys.json"
	eventually listening 5001
}

# with_role ROLE [SETTING]: a task that reads kv/app every second, by that login.
with_role() {
	config <<-EOT
		log_level = "debug"
		vault {
		  auth "aws" {
		    role         = "$1"
		    header_value = "${HEADER-vault.example}"
		    ${2-}
		  }
		}
		task "web" {
		  refresh_interval = "1s"
		  startup_timeout  = "20s"
		  secret "s" { path = "kv/app" }
		}
	EOT
}

use_keys_of() {
	AWS_ACCESS_KEY_ID=$(element AccessKeyId "$1") AWS_SECRET_ACCESS_KEY=$(element SecretAccessKey "$1")
	AWS_SESSION_TOKEN=$(element SessionToken "$1")
	export AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY AWS_SESSION_TOKEN
}

reads() {
	prints value leasefs run -c leasefs.hcl -- sh -c 'cat "$LEASEFS_DIR/s/key"'
}

fails_with() {
	run -1 leasefs doctor -c leasefs.hcl
	assert_contains "$output" "$1"
}

@test "keys in the environment come first, in any region, and the task still inherits them" {
	export AWS_WEB_IDENTITY_TOKEN_FILE=$T/absent AWS_CONTAINER_CREDENTIALS_FULL_URI=$METADATA/container
	use_keys_of user
	with_role operator
	assert reads
	assert prints "$AWS_SECRET_ACCESS_KEY" leasefs run -c leasefs.hcl -- printenv AWS_SECRET_ACCESS_KEY
	use_keys_of role
	with_role web 'region = "eu-west-1"'
	assert reads
	assert mentions 'vault login by aws: the token has' leasefs doctor -c leasefs.hcl
	assert prints 0 count_lines metadata.log
}

@test "a wrong key, role or header is refused with its cause" {
	use_keys_of user
	with_role web
	fails_with 'does not belong to the role "web"'
	HEADER=other with_role operator
	fails_with 'X-Vault-AWS-IAM-Server-ID'
	with_role operator
	# Vault does not quote moto's refusal, which is not text/xml as AWS's is.
	AWS_SECRET_ACCESS_KEY=marker fails_with 'error making upstream request'
	refute_contains "$output" marker
	eventually grep -q 'POST / .* 403 ' "$FILE_DIR/moto.log"
}

@test "a web identity's file is exchanged at STS, and only the keeper can open it" {
	(umask 077 && echo made.up.jwt >identity)
	export AWS_WEB_IDENTITY_TOKEN_FILE=$T/identity AWS_ROLE_ARN=$ACCOUNT:role/web
	export AWS_CONTAINER_CREDENTIALS_FULL_URI=$METADATA/container
	with_role web
	# The exchange is unsigned, which moto cannot tell from badly signed.
	check_signatures_after 1
	assert reads
	proxy_start 5000
	proxy_answer 400 '<ErrorResponse><Error><Code>ExpiredTokenException</Code><Message>made.up.jwt</Message>'
	AWS_ENDPOINT_URL_STS=$PROXY fails_with "$PROXY: refused (400): ExpiredTokenException, asking for the web identity's"
	refute_contains "$output" made.up.jwt
	refute grep made.up.jwt proxy.log
	assert prints 0 count_lines metadata.log
}

@test "a container's endpoint is shown the token of its file, or else of its variable" {
	export AWS_CONTAINER_CREDENTIALS_FULL_URI="$METADATA/container?id=1"
	with_role web
	fails_with "$METADATA: refused (401), asking for the container's AWS credentials"
	AWS_CONTAINER_AUTHORIZATION_TOKEN='Bearer container' assert reads
	(umask 077 && echo 'Bearer container' >token)
	AWS_CONTAINER_AUTHORIZATION_TOKEN=wrong AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE=$T/token assert reads
	assert prints 0 count_lines metadata.log latest
}

@test "an instance's role comes by IMDSv2, past any proxy" {
	proxy_start 5001
	with_role web
	http_proxy=$PROXY https_proxy=$PROXY all_proxy=$PROXY assert reads
	assert prints 3 count_lines metadata.log ' 200$'
	assert prints 0 count_lines proxy.log
	AWS_EC2_METADATA_DISABLED=true fails_with 'no variable leads to AWS credentials'
	assert prints 3 count_lines metadata.log
}

@test "each login asks afresh, outlasts a fault of the metadata service, and shows no key" {
	local secret
	with_role brief
	daemon_start
	eventually prints value cat "$MNT/web/s/key"
	mv keys.json good.json
	echo '{"AccessKeyId": "half"' >keys.json
	eventually mentions "an answer of another form, asking for the instance's" leasefs status web
	assert prints stale status_of web .state
	assert prints value cat "$MNT/web/s/key"
	leasefs status --json >status.log
	cp good.json keys.json
	eventually prints fresh status_of web .state
	for secret in AccessKeyId SecretAccessKey SessionToken; do
		refute grep -rF -- "$(element "$secret" role)" daemon.log status.log state "$MNT/web/.leasefs/status.json"
	done
}

@test "new keys after a restart are the same login" {
	use_keys_of role
	proxy_start
	export VAULT_ADDR=$PROXY
	with_role web
	daemon_start
	leasefs wait web
	daemon_stop
	use_keys_of user
	daemon_start
	leasefs refresh web
	assert prints fresh status_of web .state
	assert prints 1 proxied aws/login
}

@test "an STS that does not answer Vault is no refusal" {
	proxy_start 5000
	vault_auth aws behind
	vault_write auth/behind/config/client "sts_endpoint=$PROXY" max_retries=0
	vault_write auth/behind/role/web auth_type=iam "bound_iam_principal_arn=$ACCOUNT:role/web" \
		resolve_aws_unique_ids=false
	server vault "$VAULT_ADDR"
	proxy_answer 503 '<ErrorResponse/>' '' 'Content-Type: text/xml'
	ask login 'auth:={"method": "aws", "mount": "behind", "role": "web"}'
	answered transient
	proxy_heal
	ask login 'auth:={"method": "aws", "mount": "behind", "role": "web"}'
	answered ok
}

@test "no other login contacts a metadata service, and nor does check" {
	with_role web
	leasefs check -c leasefs.hcl
	config <<<'task "web" { secret "s" { path = "kv/app" } }'
	VAULT_TOKEN=$TOKEN assert reads
	fails_with 'no credential'
	assert prints 0 count_lines metadata.log
}

@test "a sandbox can neither name the login nor borrow the host's" {
	sandbox_daemon_start 'vault {' 'auth "aws" { role = "web", header_value = "vault.example" }' '}'
	printf '%s\n' 'task "named" {' 'vault {' 'auth "aws" { role = "web" }' '}' \
		'secret "s" { path = "kv/app" }' '}' >named.hcl
	run -2 sandbox_task named true
	assert_contains "$output" 'a sandbox cannot log in with "aws"'
	echo 'task "bare" { secret "s" { path = "kv/app" } }' >bare.hcl
	run -2 sandbox_task bare true
	assert_contains "$output" 'a sandbox acts under its own identity'
	server vault "$VAULT_ADDR" '{"sandboxed": true}'
	ask login 'auth:={"method": "aws", "role": "web", "header_value": "vault.example"}'
	answered denied 'a sandboxed task needs a login of its own'
	assert prints 0 count_lines metadata.log
}
