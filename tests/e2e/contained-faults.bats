# One path, mount or task in trouble is no trouble for the others.
# seconds: 110
# shellcheck disable=SC2016 # the conditions' own
load lib/harness
load lib/leases
load lib/provider
load lib/sandbox

setup_file() {
	vault_start
	postgres_start
	kv_put kv/app key=value
	kv_put secret/app key=other
}

POLLING='refresh_interval = "1s"
	secret "kv" { path = "kv/app" }'

vault_is_up() {
	prints true daemon_field 'servers | all(.up)'
}

@test "words that Vault echoes for one sandbox are no outage, and reach no other task" {
	jwt_auth
	jwt_sign >jwt
	sandbox_daemon_start "task \"host\" { $POLLING }"
	leasefs wait host
	echo 'task "odd" {
		vault { auth "jwt" { role = "x leadership lost", file = "jwt" } }
		secret "s" { path = "kv/app" }
	}' >odd.hcl
	background odd sandbox_task odd true
	eventually grep -q 'leadership lost' odd.log
	consistently -t 4 eval 'vault_is_up && prints fresh status_of host .state'
	refute grep leadership "$MNT/host/.leasefs/status.json"
}

@test "an answer in plain text is the field raw" {
	vault_write sys/mounts/ssh type=ssh
	vault_write ssh/config/ca generate_signing_key=true key_type=ed25519
	vault_pki web
	config <<<'task "web" {
		secret "ssh" { path = "ssh/public_key" }
		secret "pem" { path = "pki/ca/pem" }
		secret "der" { path = "pki/ca" }
	}'
	daemon_start
	leasefs wait web
	cmp "$MNT/web/ssh/raw" <(curl -fsS "$VAULT_ADDR/v1/ssh/public_key")
	cmp "$MNT/web/pem/raw" <(curl -fsS "$VAULT_ADDR/v1/pki/ca/pem")
	cmp "$MNT/web/der/raw" <(curl -fsS "$VAULT_ADDR/v1/pki/ca")
	refute grep 'is down' daemon.log
}

@test "a rate limit on one mount costs another task's lease nothing" {
	db_role "$ROLE" 6s 1h
	db_config '' 'task "busy" {
		refresh_interval = "1s"
		secret "s" { path = "secret/app" }
	}'
	db_daemon_start
	vault_write sys/quotas/config enable_rate_limit_response_headers=true
	vault_api POST sys/quotas/rate-limit/few '{"path":"secret/","rate":1,"interval":"60s"}'
	eventually mentions 429 status_of busy '.secrets[0].error'
	consistently -t 10 eval 'vault_is_up && prints fresh status_of web .state'
	vault_api DELETE sys/quotas/rate-limit/few
	assert prints '0 1' echo "$(login_failures "$LOGINS") $(minted_users "$ROLE")"
}

@test "tasks on a database that hangs hold up no other, and those that queue say what for" {
	db_role "$ROLE" 6s 12s
	vault_write sys/mounts/hung type=database
	vault_write hung/config/pg plugin_name=postgresql-database-plugin 'allowed_roles=*' \
		"connection_url=postgresql://postgres@/postgres?host=${PG_DIR:?}"
	vault_write hung/roles/r db_name=pg 'creation_statements=select pg_sleep(600);'
	printf 'path "%s/*" { capabilities = ["read", "update"] }\n' hung kv database sys/leases | vault_policy hung
	VAULT_TOKEN=$(vault_token hung)
	export VAULT_TOKEN
	SPLAY=0s db_config '' "$(printf 'task "h%s" { secret "db" { path = "hung/creds/r" } }\n' {1..30})"
	db_daemon_start
	eventually -t 40 at_least 3 login_users "$LOGINS"
	assert prints 0 login_failures "$LOGINS"
	echo "task \"late\" { $POLLING }" >late.hcl
	leasefs task add late.hcl
	leasefs wait late
	assert vault_is_up
	assert mentions "queued behind" daemon_field 'tasks[].files[] | select(.state == "pending") | .error // empty'
	wake_database
}

@test "a Vault that takes 7 s to answer restarts nothing" {
	db_role "$ROLE" 30s 1h
	proxy_start
	db_config '' "vault { address = \"$PROXY\" }"
	db_daemon_start
	proxy_delay 7000
	consistently -t 36 eval 'vault_is_up && prints fresh status_of web .state'
	assert prints '0 1' echo "$(login_failures "$LOGINS") $(task_starts "$LOGINS")"
	proxy_heal
}

@test "a new token that is refused for a moment is tried again, without another login" {
	vault_approle "$ROLE" secret_id_num_uses=1
	proxy_start
	{ approle_config "$ROLE" | sed "1a address = \"$PROXY\"" && echo "task \"web\" { $POLLING }"; } | config
	proxy_delay 700 approle/login
	task_start web sh -c 'cat "$LEASEFS_DIR/kv/key"'
	eventually at_least 1 proxied approle/login
	proxy_answer 403 '{"errors":["permission denied"]}' '' 'Content-Type: application/json'
	eventually at_least 1 proxied 'lookup-self with-token'
	proxy_heal
	await_exit web
	assert_eq "$status" 0
	assert prints 1 proxied approle/login
}

@test "a policy that is added to a role takes effect on a reload, and the old token keeps its lease" {
	db_role "$ROLE" 1h 2h
	vault_write sys/mounts/team type=kv
	vault_write team/app key=later
	vault_policy team <<<'path "team/*" { capabilities = ["read"] }'
	vault_approle "$ROLE" token_period=1h
	db_config '' "$(approle_config "$ROLE")"$'\n''task "new" { secret "s" { path = "team/app" } }'
	db_daemon_start
	eventually prints denied status_of new .state
	vault_write "auth/approle/role/$ROLE" token_policies=app,team
	leasefs reload
	leasefs wait new --timeout 10s
	assert prints later cat "$MNT/new/s/key"
	consistently prints 1 live_users "$ROLE"
	assert prints '0 1' echo "$(login_failures "$LOGINS") $(task_starts "$LOGINS")"
}

@test "a block that never gets its value does not keep a task on a lease that ends" {
	db_role "$ROLE" 5s 10s
	SPLAY=0s db_config
	db_daemon_start
	SPLAY=0s db_config 'secret "typo" { path = "kv/mistyped", env = { TYPO = "key" } }'
	leasefs reload
	eventually -t 40 at_least 3 login_users "$LOGINS"
	assert prints 0 login_failures "$LOGINS"
}

@test "a task that stays away from the configuration is stopped, and one that returns is not" {
	db_role "$ROLE" 1h 2h
	SPLAY=0s db_config
	daemon_start
	mkdir bound && mount --bind "$MNT/web" bound
	background web leasefs-notify --dir bound -- db-task "$LOGINS"
	eventually at_least 1 login_successes "$LOGINS"
	config </dev/null && leasefs reload
	SPLAY=0s db_config && leasefs reload
	eventually prints 2 login_users "$LOGINS"
	config </dev/null && leasefs reload
	await_exit web
	assert_eq "$status" 125
	eventually grep -q 'the task was removed' web.log
}

@test "signals, exits and timeouts work while every process of the daemon is stopped" {
	db_role "$ROLE" 4s 1h
	db_config
	db_daemon_start
	background ends leasefs-notify --dir "$MNT/web" -- sh -c 'touch up; until [ -e go ]; do sleep 0.1; done; exit 7'
	eventually test -e up
	keeper=$(keeper_pid)
	kill -STOP "$keeper"
	pkill -STOP -P "$keeper"
	run -125 timeout 20 leasefs-notify --dir "$MNT/web" --timeout 2s -- true
	assert_contains "$output" 'does not answer'
	run -1 timeout 20 leasefs wait web --timeout 1s
	touch go
	await_exit ends
	assert_eq "$status" 7
	stop web
	assert gone "$(task_pid "$LOGINS")"
	pkill -CONT -P "$keeper"
	kill -CONT "$keeper"
}
