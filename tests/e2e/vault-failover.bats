# seconds: 120
# A three-node Raft Vault loses its leader under 50 tasks with leases of 60 s.
load lib/harness
load lib/outage

# shellcheck disable=SC2034
export BATS_TEST_TIMEOUT=240
TASKS=50

setup_file() {
	vault_cluster_start
	postgres_start
	db_role app 60s 1h
	kv_put kv/app key=value
}

# Fifty tasks that each logged in five times a second would leave no processor for the election.
start_task() {
	# shellcheck disable=SC2016
	notifier_start "$1" sh -c 'echo start >>"$0"
		while :; do psql -XAtqw -c "select 1" >>"$0" 2>&1 || echo failed >>"$0"; sleep 8; done' \
		"$T/all.logins"
}

# Each line is a lease and its end.
leases() {
	leasefs status --json | jq -r '.tasks[].secrets[] | select(.lease_id) | "\(.lease_id) \(.expires_at)"' | sort
}

leases_renewed_since() {
	leases | join - "$1" | awk '$2 > $3' | wc -l
}

fresh_tasks() {
	leasefs status --json | jq '[.tasks[] | select(.state == "fresh")] | length'
}

every_user_is_valid() {
	prints "$TASKS" sql "select count(*) from minted join pg_roles on rolname = name where rolvaliduntil > now()"
}

# Renewals are due at about 30 s.
renewal_is_near() {
	sleep 0.5
	leasefs status --json | jq -e '[.tasks[].secrets[].expires_at | values | fromdate] | min - now < 38'
}

renewed_or_note_a_lapse() {
	every_user_is_valid || touch "$T/lapsed"
	sleep 1
	prints "$TASKS" leases_renewed_since "$1"
}

# lose_leader SIGNAL: returns once every lease has been renewed by the next.
lose_leader() {
	leader=$(vault_leader)
	eventually -t 40 renewal_is_near
	signal "$1" "vault$leader"
	leases >before
	eventually -t 70 renewed_or_note_a_lapse before
	eventually -t 30 prints "$TASKS" fresh_tasks
}

@test "a frozen leader, then a killed one, cost no restart and no failed login" {
	{
		echo 'vault { address = ["http://127.0.0.1:8210", "http://127.0.0.1:8220", "http://127.0.0.1:8230"] }'
		for ((n = 0; n < TASKS; n++)); do db_task_config "t$n" app; done
	} | config
	daemon_start
	for ((n = 0; n < TASKS; n++)); do start_task "t$n"; done
	eventually -t 60 at_least "$TASKS" count_lines all.logins '^1$'

	lose_leader STOP
	signal CONT "vault$leader"
	eventually -t 60 prints_other_than "$leader" on_node "$leader" vault_leader
	lose_leader KILL

	refute test -e lapsed
	assert prints "$TASKS" count_lines all.logins '^start'
	assert prints 0 count_lines all.logins '^failed'
	assert prints "$TASKS" minted_users
}
