# seconds: 70
# Every way to log in to Vault, through the mount.
load lib/harness
load lib/provider
load lib/tls

setup_file() {
	vault_start_tls
	kv_put kv/app key=value
	jwt_auth
}

before_each() {
	TOKEN=$VAULT_TOKEN
	unset VAULT_TOKEN
}

# with_vault BODY: a task that reads kv/app every second, under that vault block.
with_vault() {
	config <<-EOT
		vault {
		  $1
		}
		task "web" {
		  refresh_interval = "1s"
		  startup_timeout  = "${STARTUP:-20s}"
		  secret "s" { path = "kv/app" }
		}
	EOT
}

with_approle() {
	with_vault "auth \"approle\" {
		role_id_file   = \"$T/$1.role_id\"
		secret_id_file = \"$T/$1.secret_id\"
		${2-}
	}"
}

# reads [VARIABLE=VALUE...]: `leasefs run` gets the secret.
reads() {
	# shellcheck disable=SC2016
	prints value env "$@" leasefs run -c "$T/leasefs.hcl" -- sh -c 'cat "$LEASEFS_DIR/s/key"'
}

# refused PART [VARIABLE=VALUE...]: it gives up, and says so.
refused() {
	run env "${@:2}" leasefs run -c "$T/leasefs.hcl" -- true
	assert_eq "$status" 125
	assert_contains "$output" "$1"
}

state() {
	status_of web .state
}

error() {
	status_of web '.secrets[0].error'
}

through_proxy() {
	proxy_start
	VAULT_ADDR=$PROXY
}

@test "the VAULT_ variables are honoured, and the BAO_ ones win" {
	with_vault ''
	assert reads "VAULT_TOKEN=$TOKEN"
	assert reads VAULT_TOKEN=wrong "BAO_TOKEN=$TOKEN" VAULT_ADDR=http://127.0.0.1:8399 "BAO_ADDR=$VAULT_ADDR"
	assert reads "VAULT_TOKEN=$TOKEN" VAULT_ADDR=http://127.0.0.1:8399 "VAULT_AGENT_ADDR=$VAULT_ADDR"
	echo "$TOKEN" >.vault-token
	assert reads "HOME=$T"
	export VAULT_TOKEN=$TOKEN
	assert reads VAULT_ADDR=https://127.0.0.1:8443 VAULT_SKIP_VERIFY=true
	assert reads VAULT_ADDR=https://127.0.0.1:8453 "VAULT_CACERT=$TLS/ca.pem" VAULT_TLS_SERVER_NAME=vault.test
	assert reads VAULT_ADDR=https://127.0.0.1:8463 "BAO_CACERT=$TLS/ca.pem" \
		"VAULT_CLIENT_CERT=$TLS/client.pem" "VAULT_CLIENT_KEY=$TLS/client.key"
}

@test "without a credential or with the wrong CA, run gives up and names the cause" {
	STARTUP=2s with_vault ''
	refused "set VAULT_TOKEN"
	refused "certificate is not trusted" "VAULT_TOKEN=$TOKEN" VAULT_ADDR=https://127.0.0.1:8443
}

@test "a token file that is emptied or half written costs nothing, and its next token is used" {
	vault_token app >token
	first=$(<token)
	with_vault "auth \"token\" { file = \"$T/token\" }"
	daemon_start
	eventually prints fresh state
	: >token
	consistently prints fresh state
	printf %s "${TOKEN:0:30}" >token
	consistently prints fresh state
	vault_write auth/token/revoke "token=$first"
	eventually prints stale state
	echo "$TOKEN" >token
	eventually prints fresh state
	daemon_stop --revoke
	vault_write auth/token/lookup "token=$TOKEN"
}

@test "a JWT is read afresh for each login" {
	vault_write auth/jwt/role/brief role_type=jwt user_claim=sub bound_audiences=vault \
		token_policies=app token_ttl=3s token_max_ttl=3s
	jwt=$(jwt_sign)
	echo "${jwt:0:-20}" >jwt
	through_proxy
	with_vault "auth \"jwt\" { role = \"brief\", file = \"$T/jwt\" }"
	daemon_start
	eventually mentions "not a whole JWT" error
	assert prints 0 proxied login
	echo "$jwt" >jwt
	eventually at_least 2 proxied login
	eventually prints fresh state
	jwt_sign '{"aud":"another"}' >jwt
	eventually mentions audience error
	assert prints value cat "$MNT/web/s/key"
	echo "$jwt" >jwt
	eventually prints fresh state
}

@test "a Kubernetes service account logs in" {
	# The proxy stands in for the cluster's TokenReview API.
	proxy_start
	proxy_answer 201 '{"status":{"authenticated":true,"audiences":["vault"],
		"user":{"username":"system:serviceaccount:shop:web","uid":"1"}}}' '' 'Content-Type: application/json'
	vault_auth kubernetes cluster/one
	vault_write auth/cluster/one/config "kubernetes_host=$PROXY" disable_local_ca_jwt=true \
		"kubernetes_ca_cert=$(<"$TLS/ca.pem")"
	vault_write auth/cluster/one/role/web bound_service_account_names=web audience=vault \
		bound_service_account_namespaces=shop token_policies=app
	mkdir -p /run/secrets/kubernetes.io/serviceaccount
	jwt_sign '{"aud":["vault"],"kubernetes.io":{"namespace":"shop","serviceaccount":{"name":"web","uid":"1"}}}' \
		>/run/secrets/kubernetes.io/serviceaccount/token
	with_vault 'auth "kubernetes" { role = "web", mount = "cluster/one/" }'
	assert reads
	assert prints 1 proxied tokenreviews
}

@test "a certificate logs in, and its replacement on disk is used for the next login" {
	tls_leaf first ca && tls_leaf second ca
	vault_auth cert
	vault_write auth/cert/certs/web "certificate=$(<"$TLS/ca.pem")" allowed_common_names=second \
		token_policies=app
	cp "$TLS/first.pem" cert && cp "$TLS/first.key" key
	with_vault "address = \"https://127.0.0.1:8463\", ca_cert = \"$TLS/ca.pem\"
		client_cert = \"$T/cert\", client_key = \"$T/key\"
		auth \"cert\" { name = \"web\" }"
	daemon_start
	eventually prints denied state
	cp "$TLS/second.pem" cert && cp "$TLS/second.key" key
	eventually prints fresh state
}

@test "a wrong secret ID is tried once, however often leasefs retries and restarts" {
	vault_approle careful
	mv careful.secret_id good
	echo wrong >careful.secret_id
	through_proxy
	with_approle careful
	for _ in 1 2; do
		daemon_start
		eventually mentions "invalid role or secret ID" error
		daemon_stop
	done
	daemon_start
	consistently prints 1 proxied approle/login
	mv good careful.secret_id
	eventually prints fresh state
}

@test "runs with a wrong secret ID, together or in turn, lock no role out" {
	vault_approle batch
	mv batch.secret_id good
	echo wrong >batch.secret_id
	through_proxy
	STARTUP=2s with_approle batch
	for n in {1..6}; do background "run$n" leasefs run -c leasefs.hcl -- true; done
	for n in {1..6}; do
		await_exit "run$n"
		assert_eq "$status" 125
	done
	refused "invalid role or secret ID"
	assert prints 1 proxied approle/login
	mv good batch.secret_id
	with_approle batch
	assert reads
}

@test "one wrong secret ID after another stops short of the lockout" {
	vault_approle many
	mv many.secret_id good
	server vault "$VAULT_ADDR"
	auth=$(jq -cn --arg t "$T" '{method: "approle", role_id_file: "\($t)/many.role_id", secret_id_file: "\($t)/many.secret_id"}')
	for attempt in {1..7}; do
		echo "wrong-$attempt" >many.secret_id
		ask login "auth:=$auth" times:=3
		answered denied
	done
	refusals=$(cat state/logins/approle-*)
	refute_contains "$refusals" wrong
	vault_write auth/approle/login "role_id=$(<many.role_id)" "secret_id=$(<good)"
	mv good many.secret_id
	ask login "auth:=$auth"
	answered denied "no login will be tried"
	jq -c '.refused_at -= 17 * 60000' <<<"$refusals" | tee state/logins/approle-* >/dev/null
	ask login "auth:=$auth"
	answered ok
}

@test "a wrapped secret ID serves later logins, also after a restart and without its file" {
	vault_approle wrapped token_ttl=3s token_max_ttl=3s
	wrap_secret_id wrapped
	through_proxy
	with_approle wrapped 'secret_id_wrapped = true'
	daemon_start
	eventually at_least 2 proxied approle/login
	daemon_stop
	rm wrapped.secret_id
	logins=$(proxied approle/login)
	daemon_start
	eventually at_least $((logins + 2)) proxied approle/login
	eventually prints fresh state
	assert prints 1 proxied unwrap
}

@test "a wrapped secret ID serves one run after another" {
	vault_approle again
	wrap_secret_id again
	with_approle again 'secret_id_wrapped = true'
	assert reads
	assert reads
}

@test "a task's own login is its only identity" {
	vault_policy nothing <<<'path "kv/data/other" { capabilities = ["read"] }'
	vault_write auth/jwt/role/nothing role_type=jwt user_claim=sub bound_audiences=vault token_policies=nothing
	jwt_sign >jwt
	through_proxy
	config <<-EOT
		task "host" { secret "s" { path = "kv/app" } }
		task "web" {
		  vault { auth "jwt" { role = "nothing", file = "$T/jwt" } }
		  secret "s" { path = "kv/app" }
		}
	EOT
	VAULT_TOKEN=$TOKEN daemon_start
	eventually prints value cat "$MNT/host/s/key"
	eventually prints denied state
	assert mentions "the token's policies are default, nothing" error
	consistently prints 1 proxied jwt/login
}
