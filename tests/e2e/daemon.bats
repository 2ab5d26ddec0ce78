# seconds: 30
load lib/harness

before_each() {
	leasefs store put app key=one
	leasefs store generate db password --ttl 1h --max-ttl 2h
	web 'secret "app" { path = "app" }'
}

# web BLOCK...: the configuration has the task web, with a lease and those blocks.
web() {
	{
		echo 'task "web" {'
		echo 'secret "db" { path = "db" }'
		printf '%s\n' "$@"
		echo '}'
	} | config
}

lease_of() {
	status_of "$1" '.secrets[] | select(.path == "db") | .lease_id'
}

@test "mount returns once the mount answers, and unmount works while files are open" {
	output=$(leasefs mount -c leasefs.hcl "$T/new/dir" 2>&1)
	assert_eq "$output" ''
	assert prints one cat "$T/new/dir/web/app/key"
	exec {held}<"$T/new/dir/web/app/key"
	keeper=$(keeper_pid)
	leasefs unmount
	refute mounted "$T/new/dir"
	eventually gone "$keeper"
	exec {held}<&-
	run -1 leasefs unmount
	assert_contains "$output" 'no daemon is running'
}

@test "a second daemon on the state directory or on the mount is refused" {
	daemon_start
	run -1 leasefs mount -c leasefs.hcl "$T/other"
	assert_contains "$output" "already running for $LEASEFS_STATE_DIR, mounted on $MNT"
	run -1 leasefs mount --state-dir "$T/state2" -c leasefs.hcl "$MNT"
	assert_contains "$output" 'another leasefs is mounted'
	assert prints one cat "$MNT/web/app/key"
}

@test "a broken configuration gives exit 2 with its place, and mounts nothing" {
	web 'secret "x" { paht = "x" }'
	run -2 leasefs mount -c leasefs.hcl "$MNT"
	assert_contains "$output" 'leasefs.hcl:3:14: unknown attribute "paht"'
	refute mounted
}

@test "SIGTERM, unmount and umount keep the lease, the generation and the mtime; --revoke does not" {
	daemon_start
	leasefs wait web
	state() { lease_of web && status_of web .generation && stat -c %y "$MNT/web/db/password"; }
	before=$(state)
	for how in 'signal TERM daemon' 'leasefs unmount' "umount $MNT"; do
		$how
		await_exit daemon
		assert_eq "$status" 0
		refute mounted
		daemon_start
		leasefs wait web
		assert prints "$before" state
	done
	daemon_stop --revoke
	daemon_start
	leasefs wait web
	refute_contains "$before" "$(lease_of web)"
}

@test "reload changes what changed, and keeps leases and inodes; a bad one changes nothing" {
	daemon_start
	leasefs wait web
	kept() { lease_of web && stat -c %i "$MNT/web" "$MNT/web/db/password"; }
	before=$(kept)
	web 'template {' 'destination = "app"' 'data = "{{ (secret \"app\").Data.key }}!"' '}'
	echo 'task "other" {' 'secret "app" { path = "app" }' '}' >>leasefs.hcl
	leasefs reload
	eventually prints 'one!' cat "$MNT/web/app"
	assert prints one cat "$MNT/other/app/key"
	echo 'task {' >>leasefs.hcl
	run -2 leasefs reload
	assert_contains "$output" leasefs.hcl:
	kill -9 "$(worker_pid)"
	assert prints one cat "$MNT/other/app/key"
	web
	signal HUP daemon
	eventually prints web ls "$MNT"
	eventually prints db ls "$MNT/web"
	assert prints "$before" kept
}

@test "a renamed block keeps its lease, and a new owner takes effect in place" {
	daemon_start
	leasefs wait web
	lease=$(lease_of web)
	config <<<'task "web" {
		user = "1000"
		secret "database" { path = "db" }
	}'
	leasefs reload
	eventually as_user 1000 cat "$MNT/web/database/password"
	assert prints "$lease" lease_of web
}

@test "an added task survives a crash and a restart, until it is removed" {
	daemon_start
	echo 'task "extra" {' 'secret "db" { path = "db" }' '}' >extra.hcl
	leasefs task add extra.hcl
	run -1 leasefs task add extra.hcl
	assert_contains "$output" 'task extra exists already'
	rm extra.hcl
	password=$(<"$MNT/extra/db/password")
	kill -9 "$(worker_pid)"
	leasefs reload
	daemon_stop
	daemon_start
	assert prints "$password" cat "$MNT/extra/db/password"
	leasefs task rm extra
	assert prints web ls "$MNT"
	run -1 leasefs task rm extra
	assert_contains "$output" 'no task is named "extra"'
	daemon_stop
	daemon_start
	assert prints web ls "$MNT"
}

@test "a task that is removed and added again starts afresh" {
	cp leasefs.hcl web.hcl
	daemon_start
	password=$(<"$MNT/web/db/password")
	leasefs task rm web
	kill -9 "$(worker_pid)"
	run -1 leasefs wait web
	leasefs task add web.hcl
	assert prints_other_than "$password" cat "$MNT/web/db/password"
}

@test "wait names what is lacking, and returns once it exists" {
	web 'secret "late" { path = "late" }'
	daemon_start
	run -1 leasefs wait web --timeout 1s
	assert_contains "$output" 'task web: late: missing: local read late'
	background waiter leasefs wait web
	leasefs store put late key=here
	await_exit waiter
	assert_eq "$status" 0
	assert prints here cat "$MNT/web/late/key"
}

@test "files that share a lease advance together, or not at all" {
	web 'template {' 'destination = "both"' \
		'data = "{{ (secret \"db\").Data.password }} {{ (secret \"app\").Data.key }}"' '}'
	daemon_start
	password=$(<"$MNT/web/db/password")
	leasefs store put app other=x
	eventually prints stale status_of web .state
	run -1 leasefs rotate web
	assert prints "$password" cat "$MNT/web/db/password"
	leasefs store put app key=two
	eventually prints_other_than "$password" cat "$MNT/web/db/password"
	eventually prints "$(<"$MNT/web/db/password") two" cat "$MNT/web/both"
}

@test "persist = false leaves no lease state on disk, and still survives a worker crash" {
	echo 'persist = false' >>leasefs.hcl
	daemon_start
	password=$(<"$MNT/web/db/password")
	kill -9 "$(worker_pid)"
	leasefs refresh web
	assert prints "$password" cat "$MNT/web/db/password"
	daemon_stop
	assert prints '' find "$LEASEFS_STATE_DIR" -path '*/state/state/*' -type f
}

@test "the control socket answers only the daemon's user and root" {
	daemon_start
	chmod 755 "$LEASEFS_STATE_DIR" "$LEASEFS_STATE_DIR/control"
	chmod 666 "$LEASEFS_STATE_DIR"/control/*.sock
	run -1 as_user 1000 leasefs unmount
	assert_contains "$output" "only the daemon's user and root"
	assert mounted
}

@test "a state directory too long for a socket address works" {
	LEASEFS_STATE_DIR=$T/$(printf 'long%.0s' $(seq 40))
	leasefs store put app key=far
	daemon_start
	assert prints far cat "$MNT/web/app/key"
	daemon_stop
}

@test "the worker's memory is locked and cannot be dumped" {
	use_plain_build
	daemon_start
	worker=$(worker_pid)
	assert at_least 1 awk '/^VmLck/ { print $2 }' "/proc/$worker/status"
	ulimit -c unlimited
	daemon_stop
	daemon_start
	kill -SEGV "$(worker_pid)"
	eventually grep -q 'died of SIGSEGV' "$T/daemon.log"
	refute grep -q 'core dumped' "$T/daemon.log"
}

@test "a daemon that is started without standard streams keeps its own descriptors" {
	leasefs mount -c leasefs.hcl "$MNT" <&- >&- 2>&-
	assert prints one cat "$MNT/web/app/key"
}
