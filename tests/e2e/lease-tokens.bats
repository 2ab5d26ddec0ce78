# seconds: 70
# A lease dies with the token that made it, and is revoked with its task.
load lib/harness
load lib/leases

setup_file() {
	vault_start
	postgres_start
}

@test "a token that ends before its lease costs no failed login" {
	db_role "$ROLE" 1h 2h
	vault_approle short token_ttl=6s token_max_ttl=12s
	db_config '' "$(approle_config short)"
	task_start web db-task "$LOGINS"
	eventually -t 60 at_least 4 login_users "$LOGINS"
	stop web
	assert prints 0 login_failures "$LOGINS"
	assert prints 4 minted_users "$ROLE"
	eventually -t 3 prints 0 role_leases
}

@test "a supplied token near its end is not worth a new lease, until its file holds another" {
	db_role "$ROLE" 1h 2h
	vault_token app ttl=16s explicit_max_ttl=16s >"$T/token"
	SPLAY=0s db_config '' "vault { auth \"token\" { file = \"$T/token\" } }"
	db_daemon_start
	eventually grep -q 'token ends in .* cannot be renewed' "$T/daemon.log"
	assert prints 1 minted_users "$ROLE"
	vault_token app >"$T/token.new" && mv "$T/token.new" "$T/token"
	eventually prints 2 login_users "$LOGINS"
	assert prints 0 login_failures "$LOGINS"
}

@test "where the policy forbids revoking, a task's own token takes its lease along" {
	db_role "$ROLE" 1h 2h
	vault_approle own token_policies=no-revoke
	db_config "$(approle_config own)"
	daemon_start
	leasefs wait web
	assert prints 1 role_leases
	leasefs task rm web
	eventually prints 0 live_users "$ROLE"
	refute grep -q 'cannot be revoked' "$T/daemon.log"
}

@test "a supplied token is never revoked, and leases that it cannot revoke are mentioned once" {
	db_role "$ROLE" 1h 2h
	db_role "other$ROLE" 1h 2h
	db_config "secret \"other\" { path = \"database/creds/other$ROLE\" }"
	VAULT_TOKEN=$(vault_token no-revoke)
	leasefs run -c "$T/leasefs.hcl" -- true 2>"$T/run.log"
	assert prints 1 count_lines "$T/run.log" 'cannot be revoked'
	assert prints 1 role_leases
	vault_write auth/token/lookup "token=$VAULT_TOKEN"
}

@test "the lease of a run that was killed outright is revoked by the next leasefs" {
	local pids
	db_role "$ROLE" 1h 2h
	db_config
	task_start web db-task "$LOGINS"
	eventually at_least 1 login_successes "$LOGINS"
	mapfile -t pids < <(scope_pids)
	kill -STOP "${pids[@]}" 2>/dev/null || true
	kill -KILL "${pids[@]}" 2>/dev/null || true
	await_exit web
	consistently -t 1 prints 1 role_leases

	config <<<'task "other" {}'
	env -u VAULT_TOKEN -u VAULT_ADDR leasefs run -c "$T/leasefs.hcl" -- true
	assert prints 0 role_leases
	assert prints 0 live_users "$ROLE"
}

@test "a revocation that a sealed Vault missed is made later" {
	db_role "$ROLE" 1h 2h
	db_config
	task_start web db-task "$LOGINS"
	eventually at_least 1 login_successes "$LOGINS"
	vault_seal
	stop web
	eventually grep -q 'could not be revoked yet' "$T/web.log"

	config <<<'task "other" {}'
	daemon_start
	vault_unseal
	eventually prints 0 live_users "$ROLE"
}
