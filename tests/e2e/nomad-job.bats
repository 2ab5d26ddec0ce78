# The example job under real Nomad, from its start to its removal. The tests are one story.
# seconds: 115
load lib/harness
load lib/nomad_jobs

setup_file() {
	vault_start
	postgres_start
	db_role app 6s 12s
	nomad_site_start
	nomad_chroot_add db-task
}

logins() {
	nomad_logs web >"$T/logins" && "$@" "$T/logins"
}

nomad_saw_no_failure() {
	assert prints 1 nomad_read job/web/allocations length &&
		assert prints 'running 0 false' nomad_alloc web '.TaskStates.web | "\(.State) \(.Restarts) \(.Failed)"'
}

@test "the example job logs in through two rotations, and Nomad counts no failure" {
	nomad_run "$REPO/docs/examples/nomad/web.nomad.hcl" -var 'command=["/bin/db-task", "-"]'
	eventually -t 90 at_least 3 logins login_users
	assert prints 0 logins login_failures
	nomad_saw_no_failure
	assert_eq "$(findmnt -rn -t fuse.leasefs -o TARGET)" "$FILE_DIR/mnt"
}

@test "restarting the Nomad agent mints nothing and restarts nothing" {
	db_role app 1h 2h
	on_site leasefs rotate "$(ls "$FILE_DIR/mnt/.sandboxes")"
	eventually -t 60 prints true on_site eval \
		'leasefs status --json | jq ".tasks[0].secrets[0].expires_at | fromdate > now + 600"'
	user=$(cat "$FILE_DIR"/mnt/.sandboxes/web@*/db/username)
	eventually prints "$user" logins task_user
	minted=$(minted_users) starts=$(logins task_starts)
	nomad_restart
	eventually at_least $(($(logins login_successes) + 10)) logins login_successes
	assert prints "$minted" minted_users
	assert prints "$starts" logins task_starts
	assert prints 0 logins login_failures
	assert prints 0 nomad_restarts
	nomad_saw_no_failure
}

@test "after a stop, linger and garbage collection no lease, user, directory or mount remains" {
	dir=$(nomad_alloc_dir web)
	nomad_cli job stop -detach web
	eventually -t 60 prints complete nomad_alloc web .ClientStatus
	eventually -t 60 eval "nomad_api PUT system/gc && [[ ! -e $dir ]]"
	eventually -t 60 prints 0 live_leases
	assert prints 0 live_users
	assert prints '[]' on_site eval 'leasefs status --json | jq -c .tasks'
	assert prints '' ls -A "$FILE_DIR/mnt/.sandboxes"
	# A process may end while it is read.
	cat /proc/[0-9]*/mountinfo >mounts 2>/dev/null || true
	assert grep -q " $FILE_DIR/mnt " mounts
	refute grep '/\.sandboxes/' mounts
}
