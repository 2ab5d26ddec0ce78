#!/usr/bin/env bats
# A supplied token that comes in a response-wrapping token.
# seconds: 15
# shellcheck disable=SC2016,SC2030,SC2031,SC2153
load lib/harness
load lib/provider
load lib/sandbox

setup_file() {
	vault_start
	kv_put kv/app key=value
}

before_each() {
	unset VAULT_TOKEN
	proxy_start
	TASK='task "web" { refresh_interval = "1s", secret "s" { path = "kv/app" } }'
}

# wrap PATH JSON: prints the wrap_info for what Vault answers to that.
wrap() {
	curl -sSf -H "X-Vault-Token: $(<"$VAULT_DIR/root")" -H 'X-Vault-Wrap-TTL: 1h' -d "$2" \
		"$VAULT_ADDR/v1/$1" | jq -e .wrap_info
}

# wrapped_token: prints one, and leaves the accessor of the token in it in $T/accessor.
wrapped_token() {
	wrap auth/token/create-orphan '{"policies": ["app"], "ttl": "1h"}' >wrap.json &&
		jq -r .wrapped_accessor wrap.json >accessor && jq -r .token wrap.json
}

# from_file: the host's token is wrapped in $T/token.
from_file() {
	config <<-EOT
		vault {
		  address = "$PROXY"
		  auth "token" { file = "$T/token" }
		}
		$TASK
	EOT
}

reads() {
	prints value leasefs run -c leasefs.hcl -- sh -c 'cat "$LEASEFS_DIR/s/key"'
}

is_served() {
	leasefs refresh web && prints fresh status_of web .state
}

@test "a wrapped VAULT_TOKEN is left by check and doctor, and serves one run after another" {
	VAULT_TOKEN=$(wrapped_token)
	export VAULT_TOKEN VAULT_ADDR=$PROXY
	config <<<"$TASK"
	leasefs check -c leasefs.hcl
	assert mentions 'the wrapped token is unspent' leasefs doctor -c leasefs.hcl
	assert reads
	assert reads
	assert prints 1 proxied unwrap
	run -1 leasefs doctor -c leasefs.hcl
	assert_contains "$output" 'was revoked or is not valid here'
	run -1 leasefs render -c leasefs.hcl
	assert_contains "$output" 'was revoked or is not valid here'
	refute_contains "$output" "$VAULT_TOKEN"
}

@test "what was unwrapped outlasts a crash, a reload, a restart and its file" {
	local worker
	wrapped_token >token
	from_file
	daemon_start
	leasefs wait web
	worker=$(worker_pid)
	kill -9 "$worker"
	eventually prints_other_than "$worker" worker_pid
	eventually is_served
	leasefs reload
	assert is_served
	daemon_stop
	rm token
	daemon_start
	eventually is_served
	assert prints 1 proxied unwrap
	refute grep -r 'hvs\.' daemon.log state
}

@test "when the token ends, the next wrapping token in the file is taken, also as a sink writes it" {
	wrapped_token >token
	from_file
	daemon_start
	leasefs wait web
	wrap sys/wrapping/wrap "{\"token\": \"$(vault_token app)\"}" >next
	mv next token
	vault_write auth/token/revoke-accessor "accessor=$(<accessor)"
	eventually is_served
	assert prints 2 proxied unwrap
}

@test "a wrapper that holds no token is refused with its cause" {
	config <<<"$TASK"
	VAULT_TOKEN=$(wrap sys/wrapping/wrap '{"a": "b"}' | jq -r .token) run -1 leasefs render -c leasefs.hcl
	assert_contains "$output" 'what was wrapped is not a token'
}

@test "a refusal does not spend the wrapping token that an operator answers it with" {
	vault_token default >token
	from_file
	daemon_start
	eventually prints denied status_of web .state
	wrapped_token >next
	mv next token
	eventually is_served
	assert prints 1 proxied unwrap
}

@test "an outage spends no wrapping token, and a proxy that bars the question stops no ordinary one" {
	wrapped_token >token
	from_file
	proxy_answer 503 '{"errors":["Vault is sealed"]}' wrapping/lookup
	daemon_start
	eventually at_least 2 proxied wrapping/lookup
	proxy_heal
	eventually is_served
	daemon_stop
	vault_token app >token
	proxy_answer 403 '<html>Forbidden</html>' wrapping/lookup
	assert reads
}

@test "a task's own token is unwrapped too, and a sandbox's is not" {
	wrapped_token >token
	sandbox_daemon_start "vault { address = \"$PROXY\" }" \
		"task \"own\" { vault { auth \"token\" { file = \"$T/token\" } }, secret \"s\" { path = \"kv/app\" } }"
	eventually prints value cat "$MNT/own/s/key"
	spec box <<<'secret "s" { path = "kv/app" }'
	run -0 sandbox_task box cat /mnt/secrets/s/key
	assert_eq "$output" value
	assert prints 1 proxied wrapping/lookup
}
