# seconds: 75
# A task runs on one database lease at a time, and never on a dead one.
load lib/harness
load lib/leases

setup_file() {
	vault_start
	postgres_start
}

# Either the process, the files and the status name one user, or the task is being restarted.
views_agree() {
	local user pid
	pid=$(task_pid "$LOGINS") && user=$(environ_of "$pid" PGUSER) &&
		prints "$user" cat "$MNT/web/db/username" &&
		mentions "PGUSER" cat "$MNT/web/.leasefs/env" &&
		mentions "$user" cat "$MNT/web/.leasefs/env" &&
		prints "$user" user_of_lease "$(status_of web '.secrets[0].lease_id')"
}

# Vault names no user in a lease, but revoking one drops its user; so count them in order of issue.
user_of_lease() {
	local id place
	place=$(for id in $(lease_ids "database/creds/$ROLE"); do
		echo "$(lease_field "$id" issue_time) $id"
	done | sort -r | awk -v id="$1" '$2 == id { print NR - 1 }')
	sql "select name from minted where role = '$ROLE' order by at desc offset $place limit 1"
}

@test "a task logs in through three rotations, with one lease each, and leaves none behind" {
	db_role "$ROLE" 6s 18s
	db_config
	task_start web db-task "$LOGINS"
	eventually -t 70 at_least 4 login_users "$LOGINS"
	stop web
	assert prints 0 login_failures "$LOGINS"
	assert prints 4 task_starts "$LOGINS"
	assert prints 4 minted_users "$ROLE"
	eventually -t 3 prints 0 live_leases "database/creds/$ROLE"
	assert prints 0 live_users "$ROLE"
}

@test "environment, files and status name one user, and a renewal changes nothing" {
	local before lease
	db_role "$ROLE" 6s 18s
	db_config
	db_daemon_start
	assert views_agree
	before=$(stat -c '%i %y' "$MNT"/web/db/*) lease=$(status_of web '.secrets[0].lease_id')

	eventually prints_other_than null lease_field "$lease" last_renewal
	eventually prints_other_than "$(lease_field "$lease" last_renewal)" lease_field "$lease" last_renewal
	assert prints "$before" stat -c '%i %y' "$MNT"/web/db/*
	assert prints 1 status_of web .generation
	assert prints 1 task_starts "$LOGINS"
	assert views_agree

	eventually prints 2 login_users "$LOGINS"
	assert views_agree
	assert prints 0 login_failures "$LOGINS"
}

@test "200 first opens of a lazy secret at once mint one credential" {
	db_role "$ROLE" 1h 2h
	config <<<"task \"web\" { secret \"db\" { path = \"database/creds/$ROLE\", lazy = true } }"
	daemon_start
	leasefs wait web
	assert prints 0 minted_users "$ROLE"

	# Vault stands still until every reader is waiting in open.
	signal STOP vault
	background readers read_at_once 200 "$MNT/web/db/username"
	eventually prints 200 pgrep -cxf "cat $MNT/web/db/username"
	signal CONT vault
	await_exit readers
	assert prints 200 grep -cxF "$(<"$MNT/web/db/username")" "$T/all"
	assert prints 1 minted_users "$ROLE"
}

read_at_once() {
	local i
	for ((i = 0; i < $1; i++)); do cat "$2" >"$T/read.$i" & done
	wait
	awk 1 "$T"/read.* >"$T/all"
}
