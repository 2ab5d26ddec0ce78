# `fresh` is never said of a value that has ended, whatever engine made it and however it ends.
# seconds: 90
# shellcheck disable=SC2016 # the templates' and the tasks' own
load lib/harness
load lib/leases
load lib/provider

setup_file() {
	vault_start
	postgres_start
	kv_put kv/app key=value
	vault_policy more <<-'EOT'
		path "ssh/sign/*"            { capabilities = ["update"] }
		path "auth/token/create*"    { capabilities = ["update", "sudo"] }
		path "auth/approle/role/+/secret-id" { capabilities = ["update"] }
		path "identity/oidc/token/*" { capabilities = ["read"] }
		path "totp/code/*"           { capabilities = ["read"] }
	EOT
}

# more_login [KEY=VALUE...]: prints a `vault` block that logs in with the policies "app" and "more".
more_login() {
	vault_approle "$ROLE" token_policies=app,more "$@" && approle_config "$ROLE"
}

# writing PATH PARAMETER FIELD: a task whose file "out" is that field of what the write gives.
writing() {
	cat <<-EOT
		task "web" {
		  template {
		    destination = "out"
		    data        = "{{ with secret \`$1\` \`$2\` }}{{ .$3 }}{{ end }}"
		  }
		}
	EOT
}

token_lives() {
	vault_write auth/token/lookup "token=$1"
}

# outlasts VALUES CONDITION...: CONDITION holds at every look, until that many values were in "out".
outlasts() {
	local deadline=$((SECONDS + 60))
	until (($(sort -u seen | wc -l) >= $1)); do
		"${@:2}" && ((SECONDS < deadline)) || return
		cksum <"$MNT/web/out" >>seen
		sleep 0.2
	done
}

start_web() {
	: >seen
	daemon_start && leasefs wait web
}

@test "an SSH certificate is signed again before its end, which status shows" {
	need ssh-keygen
	ends_at() { date +%s -d "$(ssh-keygen -Lf - <"$MNT/web/out" | sed -n 's/.*Valid: .* to //p')"; }
	is_valid() { (($(ends_at) > EPOCHSECONDS)); }
	vault_write sys/mounts/ssh type=ssh
	vault_write ssh/config/ca generate_signing_key=true key_type=ed25519
	vault_write ssh/roles/r key_type=ca allow_user_certificates=true allowed_users=me default_user=me ttl=8s
	ssh-keygen -qt ed25519 -N '' -f id
	{ more_login && writing ssh/sign/r "public_key=$(<id.pub)" Data.signed_key; } | config
	start_web
	shown=$(date +%s -d "$(status_of web '.secrets[0].expires_at')")
	assert test $(((shown - $(ends_at)) ** 2)) -le 4
	outlasts 3 is_valid
}

@test "so is a secret ID, which has no lease either" {
	logs_in() { vault_write auth/approle/login "role_id=$(<brief.role_id)" "secret_id=$(<"$MNT/web/out")"; }
	vault_approle brief secret_id_ttl=6s
	{ more_login && writing auth/approle/role/brief/secret-id metadata={} Data.secret_id; } | config
	start_web
	outlasts 3 logs_in
}

@test "a child token is replaced before its parent ends" {
	child_lives() { token_lives "$(<"$MNT/web/out")"; }
	{ more_login token_ttl=4s token_max_ttl=9s && writing auth/token/create ttl=1h Auth.ClientToken; } | config
	start_web
	assert test "$(date +%s -d "$(status_of web '.secrets[0].expires_at')")" -le $((EPOCHSECONDS + 10))
	outlasts 3 child_lives
}

@test "a token's block has token and accessor; an orphan is renewed past its parent, then revoked" {
	config <<-EOT
		$(more_login token_ttl=3s token_max_ttl=4s)
		task "web" {
		  secret "t" {
		    path   = "auth/token/create-orphan"
		    params = { ttl = "4s" }
		  }
		}
	EOT
	start_web
	token=$(<"$MNT/web/t/token")
	vault_write auth/token/lookup-accessor "accessor=$(<"$MNT/web/t/accessor")"
	consistently -t 9 eval 'token_lives "$token" && prints "$token" cat "$MNT/web/t/token"'
	refute_contains "$(leasefs status --json; cat daemon.log "$MNT/web/.leasefs/status.json")" "$token"
	daemon_stop --revoke
	refute token_lives "$token"
}

@test "a token with a limit of uses takes no lease along unnoticed, and doctor names the limit" {
	db_role "$ROLE" 4s 2h
	vault_approle "$ROLE" token_num_uses=10
	SPLAY=0s db_config 'refresh_interval = "1s"
		secret "kv" { path = "kv/app" }' "$(approle_config "$ROLE")"
	db_daemon_start
	eventually -t 60 at_least 3 login_users "$LOGINS"
	assert prints 0 login_failures "$LOGINS"
	run -0 leasefs doctor -c leasefs.hcl
	assert_match "$output" 'warn  the token is limited to [0-9]+ more uses.*token_num_uses=0'
}

@test "a lease that was revoked since the state directory was copied is replaced after the start" {
	db_role "$ROLE" 1h 2h
	db_config
	start_web
	user=$(<"$MNT/web/db/username")
	daemon_stop
	cp -a state copy
	daemon_start
	daemon_stop --revoke
	rm -r state && mv copy state
	daemon_start
	eventually -t 10 prints_other_than "$user" cat "$MNT/web/db/username"
	can_log_in "$(<"$MNT/web/db/username")" "$(<"$MNT/web/db/password")"
}

@test "an answer that only wraps a value is no value" {
	proxy_start
	config <<<"vault { address = \"$PROXY\" }"$'\n''task "web" { secret "s" { path = "kv/app" } }'
	start_web
	proxy_answer 200 '{"request_id":"1","data":null,"wrap_info":{"token":"hvs.wrapper","ttl":60}}' \
		kv/data/app 'Content-Type: application/json'
	run -1 leasefs refresh web
	assert prints 'stale value' echo "$(status_of web .state) $(<"$MNT/web/s/key")"
	assert mentions wrap status_of web '.secrets[0].error'
	sed -i 's/task "web" {/&\nstartup_timeout = "2s"\n/' leasefs.hcl
	run -125 leasefs run -c leasefs.hcl -- touch started
	assert_contains "$output" denied
	refute_contains "$output" hvs.wrapper
	refute test -e started
}

# many_leases N: the daemon, behind the proxy, with N leases of this test's role.
many_leases() {
	db_role "$ROLE" 1h 2h
	proxy_start
	{
		echo "vault { address = \"$PROXY\" }"
		printf "task \"t%s\" { secret \"db\" { path = \"database/creds/$ROLE\" } }\n" $(seq "$1")
	} | config
	daemon_start
	eventually leasefs status --check
	assert prints "$1" live_users "$ROLE"
}

@test "unmount --revoke goes on while there is progress" {
	many_leases 40
	vault_write "database/roles/$ROLE" 'revocation_statements=select pg_sleep(0.2); drop role "{{name}}";'
	leasefs unmount --revoke
	assert prints 0 live_users "$ROLE"
}

@test "unmount --revoke exits 1, and says how many are left" {
	many_leases 3
	proxy_answer 500 '{"errors":["not now"]}' sys/leases/revoke
	run -1 leasefs unmount --revoke
	assert_contains "$output" '3 leases'
	assert prints 3 live_users "$ROLE"
}
