# For tests in which Vault goes away under running tasks. Load it after the harness.

# db_task_config TASK ROLE: prints a task whose environment holds a database login, beside a KV file.
db_task_config() {
	cat <<-EOT
		task "$1" {
		  refresh_interval = "1s"
		  secret "db" {
		    path  = "database/creds/$2"
		    env   = { PGUSER = "username", PGPASSWORD = "password" }
		    splay = "0s"
		  }
		  secret "kv" { path = "kv/app", splay = "0s" }
		}
	EOT
}

# outage_begin: the daemon with two tasks, "long" on an hour's lease and "short" on one of 6 s.
# Retries back off to a second at most, so that an outage of 8 s outlasts any backoff.
outage_begin() {
	local task
	db_role "long$BATS_TEST_NUMBER" 1h 2h && db_role "short$BATS_TEST_NUMBER" 6s 2h || return
	{
		echo "vault { address = \"$1\", retry { max_backoff = \"1s\" } }"
		for task in long short; do db_task_config "$task" "$task$BATS_TEST_NUMBER"; done
	} | config
	daemon_start || return
	for task in long short; do
		notifier_start "$task" db-task "$T/$task.logins"
		eventually at_least 1 login_successes "$T/$task.logins" || return
	done
}

undisturbed() {
	local task
	for task in long short; do
		prints 1 task_starts "$T/$task.logins" && alive "$(task_pid "$T/$task.logins")" &&
			prints "$(task_user "$T/$task.logins")" cat "$MNT/$task/db/username" &&
			prints value cat "$MNT/$task/kv/key" || return
	done
}

short_has_expired() {
	undisturbed || touch "$T/disturbed"
	prints expired status_of short .state && prints stale status_of long .state
}

# outage_endure: waits until the short lease has ended, and every read meanwhile must succeed.
outage_endure() {
	eventually -t 40 short_has_expired
	consistently -t 3 undisturbed
	refute test -e "$T/disturbed"
}

# outage_recovered: the live lease caused no notification, and the dead one exactly one.
outage_recovered() {
	eventually -t 40 prints 2 login_users "$T/short.logins"
	eventually prints fresh status_of long .state
	eventually prints fresh status_of short .state
	consistently -t 3 prints 2 task_starts "$T/short.logins"
	assert prints 1 task_starts "$T/long.logins"
	assert prints 0 login_failures "$T/long.logins"
	assert prints 1 minted_users "long$BATS_TEST_NUMBER"
}
