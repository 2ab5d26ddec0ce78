# For tests of one task, "web", on a database lease. Load it after the harness.

# Each test has a database role of its own, so that it can count what was minted.
before_each() {
	export ROLE=role$BATS_TEST_NUMBER LOGINS=$T/logins
}

# db_config [MORE OF THE TASK [MORE OF THE FILE]]
db_config() {
	config <<-EOT
		${2-}
		task "web" {
		  secret "db" {
		    path = "database/creds/$ROLE"
		    env  = { PGUSER = "username", PGPASSWORD = "password" }
		    splay = "${SPLAY:-5s}"
		  }
		  ${1-}
		}
	EOT
}

# db_daemon_start: the daemon, and db-task under a notifier. Returns after its first login.
db_daemon_start() {
	daemon_start && notifier_start web db-task "$LOGINS" &&
		eventually at_least 1 login_successes "$LOGINS"
}

# db_status FIELD: of the database secret in the task's status.
db_status() {
	status_of web ".secrets[] | select(.path == \"database/creds/$ROLE\") | .$1"
}

# lease_field LEASE_ID FIELD: what Vault says of it.
lease_field() {
	local reply
	reply=$(vault_api PUT sys/leases/lookup "$(json_object "lease_id=$1")") &&
		jq -r ".data.$2" <<<"$reply"
}

# role_leases: how many leases of this test's role Vault holds.
role_leases() {
	live_leases "database/creds/$ROLE"
}
