# seconds: 65
# What happens to a lease between its fetch and its end, and what must leave it alone.
load lib/harness
load lib/leases

export SPLAY=0s

setup_file() {
	vault_start
	postgres_start
}

@test "a lease that an operator revokes is replaced by the next renewal, with one restart" {
	db_role "$ROLE" 6s 1h
	db_config
	db_daemon_start
	vault_revoke "$(db_status lease_id)"
	eventually -t 8 prints 2 login_users "$LOGINS"
	consistently -t 4 prints 2 task_starts "$LOGINS"
	assert prints 2 minted_users "$ROLE"
	assert prints fresh db_status state
}

@test "a database that is down at renewal time and back in time costs no lease and no restart" {
	local lease
	db_role "$ROLE" 24s 1h
	db_config
	db_daemon_start
	lease=$(db_status lease_id)
	postgres_stop
	eventually prints stale db_status state
	assert mentions 'connection refused' db_status error
	postgres_resume
	eventually prints fresh db_status state
	assert prints "$lease" db_status lease_id
	assert prints 1 task_starts "$LOGINS"
	assert prints 1 minted_users "$ROLE"
}

@test "a static role's new password arrives within 2 s of Vault having it" {
	local old
	db_static_role "$ROLE" 5s
	config <<<"task \"web\" { secret \"db\" { path = \"database/static-creds/$ROLE\" } }"
	daemon_start
	leasefs wait web
	for _ in 1 2; do
		old=$(<"$MNT/web/db/password")
		eventually prints_other_than "$old" vault_read "database/static-creds/$ROLE" .data.password
		eventually -t 2 prints_other_than "$old" cat "$MNT/web/db/password"
		assert can_log_in "$ROLE" "$(<"$MNT/web/db/password")"
	done
}

@test "refresh returns with the new version in the file, notifies once and leaves leases alone" {
	local lease
	db_role "$ROLE" 1h 2h
	kv_put kv/app key=old
	db_config 'refresh_interval = "1h"
		secret "kv" { path = "kv/app", splay = "0s" }'
	db_daemon_start
	lease=$(db_status lease_id)
	kv_put kv/app key=new
	leasefs refresh web
	assert prints new cat "$MNT/web/kv/key"
	eventually prints 2 task_starts "$LOGINS"
	consistently prints 2 task_starts "$LOGINS"
	assert prints "$lease" db_status lease_id
	assert prints 1 minted_users "$ROLE"
}

@test "a restart resumes the lease and the certificate, even while Vault is sealed" {
	local lease certificate
	db_role "$ROLE" 1h 2h
	vault_pki day ttl=24h
	db_config 'secret "tls" { path = "pki/issue/day", params = { common_name = "web.test" } }'
	db_daemon_start
	lease=$(db_status lease_id) certificate=$(<"$MNT/web/tls/certificate")

	for before in true vault_seal; do
		daemon_stop
		"$before"
		daemon_start
		leasefs wait web
		assert prints "$certificate" cat "$MNT/web/tls/certificate"
		assert prints "$lease" db_status lease_id
	done
	vault_unseal
	consistently -t 3 prints 1 task_starts "$LOGINS"
	assert prints 1 minted_users "$ROLE"
	assert prints 0 login_failures "$LOGINS"
}

@test "rotate revokes the old lease only once the task has left it" {
	db_role "$ROLE" 1h 2h
	SPLAY=2s db_config
	db_daemon_start
	leasefs rotate web
	eventually prints 2 login_users "$LOGINS"
	eventually prints 1 role_leases
	assert prints "$(db_status lease_id)" lease_ids "database/creds/$ROLE"
	assert prints 0 login_failures "$LOGINS"
}
