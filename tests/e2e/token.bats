# The `token` block, against a real Vault.
# seconds: 25
# shellcheck disable=SC2016 # the tasks' scripts are for their own shells
load lib/harness

setup_file() {
	vault_start
}

# web [ROLE_SETTING...]: a task with a login of its own, and its token.
web() {
	vault_approle web "$@"
	config <<-EOT
		task "web" {
		  $(approle_config web)
		  kill_timeout = "1s"
		  token {
		    env   = "VAULT_TOKEN"
		    splay = "0s"
		  }
		}
	EOT
}

# token_lives TOKEN: a condition.
token_lives() {
	vault_write auth/token/lookup "token=$1"
}

USE_TOKEN='echo "start $VAULT_TOKEN"; while :; do
	curl -fsS -o /dev/null -H "X-Vault-Token: $VAULT_TOKEN" "$VAULT_ADDR/v1/auth/token/lookup-self" && echo ok || echo refused
	sleep 0.1; done'

@test "it is the task's own token, is in no status or log, and is revoked with the task" {
	web
	run -0 leasefs run -c leasefs.hcl -- sh -c 'echo $VAULT_TOKEN $(cat $LEASEFS_DIR/vault_token); leasefs status web; leasefs status --json'
	read -r variable file <<<"${lines[0]}"
	assert_eq "$variable" "$file"
	assert_ne "$variable" "$VAULT_TOKEN"
	assert_eq "$(grep -cF "$variable" <<<"$output")" 1
	assert_match "$output" 'vault +token +fresh'
	refute token_lives "$variable"
	assert mentions 'vault login by approle' leasefs doctor -c leasefs.hcl
}

@test "it is renewed, and replaced before its maximum TTL ends" {
	web token_ttl=3 token_max_ttl=8
	task_start web sh -c "$USE_TOKEN"
	eventually -t 40 at_least 3 count_lines web.log ^start
	assert at_least 20 count_lines web.log ^ok
	assert prints 0 count_lines web.log ^refused
}

@test "it outlasts the daemon, and one that is revoked is replaced" {
	web token_ttl=4 token_max_ttl=1h
	daemon_start
	leasefs wait web
	first=$(<"$MNT/web/vault_token")
	daemon_stop
	daemon_start
	leasefs wait web
	leasefs rotate web --revoke-now
	consistently -t 5 token_lives "$first"
	assert prints "$first" cat "$MNT/web/vault_token"
	vault_write auth/token/revoke "token=$first"
	eventually prints_other_than "$first" cat "$MNT/web/vault_token"
	assert token_lives "$(<"$MNT/web/vault_token")"
}
