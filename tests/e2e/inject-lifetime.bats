# An injected docker job from its start to its removal. The tests are one story.
# seconds: 130
load lib/harness
load lib/inject

setup_file() {
	vault_start
	postgres_start
	db_role app 6s 12s
	sandbox_dir_mount
	docker_start
	nomad_start
	rootfs_make "$T/root"
	rootfs_add "$T/root" db-task
	image_make localhost/database:1 "$T/root" --entrypoint '["db-task", "-"]' --user 1000 \
		--env PGHOST=127.0.0.1 --env PGDATABASE=postgres --env PGSSLMODE=disable --env PGGSSENCMODE=disable
	host_start "audit_log = \"$T/audit\"" 'metrics_address = "127.0.0.1:9477"'
}

after_each() {
	keep_job_logs
}

# Nomad copies a container's whole log again when Docker restarts.
logins() {
	nomad_logs database | awk '!seen[$0]++' >"$T/logins" && "$@" "$T/logins"
}

logs_in_again() {
	eventually -t 60 at_least $(($(logins login_successes) + 10)) logins login_successes
}

@test "it logs in through two rotations, with no failed login and no restart by Nomad" {
	run_injected "$JOBS/database.nomad.hcl"
	eventually -t 90 at_least 3 logins login_users
	assert prints 0 logins login_failures
	assert prints 'running 0' nomad_alloc database '.TaskStates.t | "\(.State) \(.Restarts)"'
}

@test "its labels are in the status, the metrics and the audit log, and name it to commands" {
	alloc=$(nomad_alloc database)
	labels='{"alloc":"'$alloc'","job":"database","namespace":"default","task":"t"}'
	for name in database "${alloc:0:8}"; do assert prints "$labels" host_tasks '.[].labels' "$name"; done
	assert mentions "job database in namespace default, task t, allocation ${alloc:0:8}" on_host leasefs status
	assert mentions "nomad_job=\"database\",nomad_task=\"t\",nomad_alloc=\"$alloc\"} 1" curl -fsS 127.0.0.1:9477/metrics
	assert prints "$labels" jq -sc 'map(select(.event == "fetch") | .labels) | unique[]' "$FILE_DIR/audit"
	run -1 on_host leasefs rotate "${alloc:0:2}"
	assert_contains "$output" 'no task is named'

	db_role app 1h 2h
	on_host leasefs rotate database
	eventually prints "$(sql 'select name from minted order by at desc limit 1')" logins task_user
}

@test "restarting Nomad, Docker or leasefs mints nothing and restarts nothing" {
	minted=$(minted_users) starts=$(logins task_starts) container=$(docker ps -q)
	nomad_restart
	logs_in_again
	assert prints 0 nomad_restarts
	# Nomad counts the end of dockerd as the task's, and then takes up the same container.
	docker_restart
	logs_in_again
	restarts=$(nomad_restarts)
	assert at_least 1 nomad_restarts
	on_host leasefs upgrade
	on_host leasefs unmount
	eventually gone daemon
	host_resume
	eventually docker exec "$container" grep -q PGUSER= /secrets/db.env
	logs_in_again
	assert prints "$container" docker ps -q
	assert prints "$minted" minted_users
	assert prints "$starts" logins task_starts
	assert prints 0 logins login_failures
	assert prints "$restarts" nomad_restarts
	assert prints database host_tasks '.[].labels.job'
}

@test "killed while Vault is sealed, it comes back on its old lease, which no other allocation gets" {
	minted=$(minted_users) user=$(logins task_user) starts=$(logins task_starts) first=$(nomad_alloc database)
	vault_seal
	docker kill "$(docker ps -q)"
	eventually -t 60 prints $((starts + 1)) logins task_starts
	assert prints "$user" logins task_user
	logs_in_again

	nomad_cli alloc stop -detach "$first"
	eventually -t 60 prints '["true fresh","false pending"]' host_tasks \
		'sort_by(.ready | not) | map("\(has("linger_ends_at")) \(.state | sub("stale"; "fresh"))")'
	assert prints 0 logins task_starts
	vault_unseal
	eventually -t 60 prints_other_than "$user" logins task_user
	assert prints $((minted + 1)) minted_users
}

@test "after a stop, linger and garbage collection no lease, user, directory or mount remains" {
	alloc=$(nomad_alloc database)
	nomad_cli job stop -detach database
	eventually -t 60 prints complete nomad_alloc database .ClientStatus
	assert at_least 1 live_leases
	eventually -t 60 eval "nomad_api PUT system/gc && [[ -z \$(ls $NOMAD_DIR/data/alloc) ]]"
	eventually -t 60 prints '[]' host_tasks .
	eventually prints 0 live_leases
	assert prints 0 live_users
	assert prints '' ls -A "$FILE_DIR/mnt/.sandboxes"
	assert prints 0 eval 'cat /proc/[0-9]*/mountinfo 2>/dev/null | grep -cE "/\.sandboxes/|leasefs-link" || true'
	eventually prints "$alloc" jq -sr 'map(select(.event == "revoke")) | last.labels.alloc' "$FILE_DIR/audit"
}
