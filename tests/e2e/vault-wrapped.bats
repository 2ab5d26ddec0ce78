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
		  address      = "$PROXY"
		  unwrap_token = true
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
	export VAULT_TOKEN VAULT_UNWRAP_TOKEN=true VAULT_ADDR=$PROXY
	config <<<"$TASK"
	leasefs check -c leasefs.hcl
	assert mentions 'the wrapped token is unspent' leasefs doctor -c leasefs.hcl
	assert reads
	assert reads
	assert prints 1 proxied unwrap
	assert mentions 'VAULT_TOKEN holds no live wrapping token' leasefs doctor -c leasefs.hcl
	run -1 leasefs render -c leasefs.hcl
	assert_contains "$output" 'wrapping token is not valid'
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

@test "what is no wrapped token is refused with its cause" {
	config <<<"$TASK"
	export VAULT_UNWRAP_TOKEN=true
	VAULT_TOKEN=$(wrap sys/wrapping/wrap '{"a": "b"}' | jq -r .token) run -1 leasefs render -c leasefs.hcl
	assert_contains "$output" 'what was wrapped is not a token'
	VAULT_TOKEN=$(vault_token app) run -1 leasefs render -c leasefs.hcl
	assert_contains "$output" 'wrapping token is not valid'
}

@test "the host's unwrap_token leaves the tokens of tasks and sandboxes as they are" {
	wrapped_token >token
	vault_token app >plain
	sandbox_daemon_start "vault { unwrap_token = true, auth \"token\" { file = \"$T/token\" } }" \
		"task \"own\" { vault { auth \"token\" { file = \"$T/plain\" } }, secret \"s\" { path = \"kv/app\" } }"
	eventually prints value cat "$MNT/own/s/key"
	spec box <<<'secret "s" { path = "kv/app" }'
	run -0 sandbox_task box cat /mnt/secrets/s/key
	assert_eq "$output" value
	sed -i 's/^vault {/&\nunwrap_token = true/' box.hcl
	run -2 sandbox_task box true
	assert_contains "$output" 'a sandbox cannot name a wrapped token'
}
