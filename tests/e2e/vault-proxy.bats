# Behind a real Vault Proxy: its cache, and the token that it lends or forces.
# seconds: 30
load lib/harness
load lib/leases
load lib/sandbox

setup_file() {
	vault_start
	postgres_start
	kv_put kv/app key=value
}

# vault_proxy_start USE_AUTO_AUTH_TOKEN: one that caches, and has the policy "app". Sets $PROXY.
vault_proxy_start() {
	PROXY=http://127.0.0.1:8100
	vault_approle proxy
	cat >proxy.hcl <<-EOT
		vault { address = "$VAULT_ADDR" }
		cache {}
		api_proxy { use_auto_auth_token = $1 }
		listener "tcp" { address = "127.0.0.1:8100", tls_disable = true }
		auto_auth {
		  method "approle" {
		    config = { role_id_file_path = "$T/proxy.role_id", secret_id_file_path = "$T/proxy.secret_id" }
		  }
		}
	EOT
	background proxy env -u VAULT_TOKEN vault proxy -config proxy.hcl
	eventually curl -fsS -o /dev/null "$PROXY/v1/kv/data/app"
}

logs_in() {
	can_log_in "$(<"$MNT/$1/db/username")" "$(<"$MNT/$1/db/password")"
}

two_tasks_rotate() {
	db_role "$ROLE" 1h 2h
	db_config '' "vault { address = \"$PROXY\" }
		task \"api\" { secret \"db\" { path = \"database/creds/$ROLE\" } }"
	daemon_start
	eventually leasefs status --check
	assert prints 2 minted_users "$ROLE"
	leasefs rotate web
	assert prints 3 minted_users "$ROLE"
	eventually prints 2 live_users "$ROLE"
	assert logs_in web
	assert logs_in api
}

@test "tasks behind a cache each have their own lease, and rotate revokes only the old one" {
	vault_proxy_start true
	two_tasks_rotate
}

@test "with use_auto_auth_token the host's tasks need no token, and the proxy's is not revoked" {
	vault_proxy_start true
	unset VAULT_TOKEN
	two_tasks_rotate
	daemon_stop --revoke
	assert prints 0 live_users "$ROLE"
	curl -fsS -o /dev/null "$PROXY/v1/kv/data/app"
}

# sandbox_reads TOKEN: runs a sandbox that has it.
sandbox_reads() {
	spec web <<<'startup_timeout = "3s"
		secret "s" { path = "kv/app" }'
	echo "$1" >web.token
	run sandbox_task web cat /mnt/secrets/s/key
}

@test "a sandbox gets through a proxy on its own token, and never on the one that it lends" {
	vault_proxy_start true
	sandbox_daemon_start "vault { address = \"$PROXY\" }"
	sandbox_reads "$(vault_token app)"
	assert_eq "$status $output" '0 value'
	for token in x ''; do
		sandbox_reads "$token"
		assert_ne "$status" 0
		refute grep -x value <<<"$output"
	done
	run -0 leasefs doctor
}

@test "sandboxes are refused at a proxy that forces its token, and doctor says why" {
	vault_proxy_start '"force"'
	sandbox_daemon_start "vault { address = \"$PROXY\" }" 'task "host" { secret "s" { path = "kv/app" } }'
	sandbox_reads x
	assert_eq "$status" 125
	assert_contains "$output" 'use_auto_auth_token = "force"'
	assert prints value cat "$MNT/host/s/key"
	run -1 leasefs doctor
	assert_match "$output" 'FAIL  sandboxes are refused at http://127.0.0.1:8100.*fix: set use_auto_auth_token'
}
