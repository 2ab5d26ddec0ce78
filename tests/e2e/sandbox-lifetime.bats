# A task that registers itself: what it gets, what it outlives, and what is left when it ends.
# seconds: 75
# shellcheck disable=SC2016 # the tasks' scripts are for their own shells
load lib/harness
load lib/sandbox

setup_file() {
	need bwrap
	vault_start
	postgres_start
}

before_each() {
	ROLE=role$BATS_TEST_NUMBER
	db_role "$ROLE" 1h 2h
	sandbox_daemon_start
	spec web <<-EOT
		secret "db" {
		  path  = "database/creds/$ROLE"
		  env   = { PGUSER = "username", PGPASSWORD = "password" }
		  splay = "0s"
		}
	EOT
}

nothing_is_left() {
	prints '' sandbox_names && prints 0 live_users "$ROLE" && prints '' find "$MNT" -path "$MNT/.sandboxes/*"
}

# It has the credential that it started with, in its files too, and can still be rotated.
carries_on() {
	eventually prints "$(environ_of "$2" PGUSER)" sandbox_cat "$1" db/username &&
		assert prints 1 minted_users "$ROLE" &&
		assert prints 1 count_lines out/web.starts &&
		leasefs rotate "$(sandbox_name web)" &&
		eventually prints 2 count_lines out/web.starts
}

start_web() {
	sandbox_start web
	NOTIFIER=$(sandbox_pid web)
	TASK=$(ps -o pid= --ppid "$(ps -o pid= --ppid "$NOTIFIER" | xargs)" | xargs)
}

@test "the spec sees the task's environment and its files, and the mount is the sandbox's alone" {
	kv_put kv/eu greeting=hello
	echo '{{ env "REGION" }} {{ with secret "kv/eu" }}{{ .Data.data.greeting }}{{ end }}' >greeting.tpl
	spec web <<-'EOT'
		secret "app" { path = "kv/${REGION}" }
		template {
		  destination = "greeting"
		  source      = "greeting.tpl"
		}
	EOT
	REGION=eu sandbox_start web sh -c 'cd "$LEASEFS_DIR" && cat greeting app/greeting >"$OLDPWD/seen"; exec sleep 600'
	eventually prints $'eu hello\nhello' cat out/seen
	assert_match "$(grep ' /mnt/secrets ' "/proc/$(sandbox_pid web)/mountinfo")" ' ro,nosuid,nodev,noexec'
	assert_eq "$(findmnt -rn -t fuse.leasefs -o TARGET)" "$MNT"
}

@test "its lease is revoked when the command exits" {
	run -3 sandbox_task web sh -c 'psql -XAtqwc "select 1"; exit 3'
	assert_eq "$output" 1
	eventually nothing_is_left
}

@test "its lease is revoked when the whole sandbox is killed" {
	sandbox_start web
	signal KILL web
	eventually nothing_is_left
}

@test "its lease is revoked when it ended while the daemon was down" {
	start_web
	daemon_stop
	signal KILL web
	eventually gone "$NOTIFIER"
	assert prints 1 live_users "$ROLE"
	daemon_start
	eventually nothing_is_left
}

@test "it outlives a crash of the worker and an upgrade" {
	start_web
	worker=$(worker_pid)
	kill -9 "$worker"
	eventually prints_other_than "$worker" worker_pid
	leasefs upgrade
	carries_on "$NOTIFIER" "$TASK"
	signal KILL web
	eventually nothing_is_left
}

@test "its mount is healed after the daemon was killed outright, or stopped" {
	start_web
	for ending in kill_daemon_outright daemon_stop; do
		"$ending"
		refute sandbox_cat "$NOTIFIER" .leasefs/status.json
		daemon_start
		eventually sandbox_cat "$NOTIFIER" .leasefs/status.json
	done
	assert prints 1 count_lines "/proc/$NOTIFIER/mountinfo" ' /mnt/secrets '
	carries_on "$NOTIFIER" "$TASK"
}

reads_by() {
	awk '/^syscr/ { print $2 }' "/proc/$1/io"
}

@test "a notifier on a dead mount does not spin" {
	start_web
	kill_daemon_outright
	eventually grep -q 'runs on without its directory' web.log
	consistently at_most $(($(reads_by "$NOTIFIER") + 200)) reads_by "$NOTIFIER"
}

@test "a notifier waits for a daemon that is not there yet, but not for ever" {
	daemon_stop
	run -125 sandbox_exec leasefs-notify --socket "$T/socket/s" --spec "$T/web.hcl" --at /mnt/s --timeout 1s -- true
	assert_contains "$output" "cannot reach the daemon at $T/socket/s"
	background web sandbox_task web true
	eventually grep -q 'waiting to register the task' web.log
	daemon_start
	await_exit web
	assert_eq "$status" 0
}

@test "one sandbox can run one task after another at the same place" {
	plain_spec first
	plain_spec second
	run -0 sandbox_exec sh -c 'for task in first second first; do
		leasefs-notify --socket "$T/socket/s" --spec "$T/$task.hcl" --at /mnt/s -- cat /mnt/s/name || exit
		done 2>log'
	assert_eq "$output" firstsecondfirst
}

@test "a socket whose path is too long for an address is reached" {
	long=$T/$(printf 'x%.0s' {1..120})
	ln -s socket "$long"
	run -0 sandbox_exec leasefs-notify --socket "$long/s" --spec "$T/web.hcl" --at /mnt/s -- true
}

@test "a token file may have a byte-order mark and CRLF, as on the host" {
	token=$(<web.token)
	printf '\xef\xbb\xbf%s\r\n' "$token" >web.token
	sandbox_start web
	assert prints 1 minted_users "$ROLE"
}

@test "a new token is taken up, and an empty or half-written one is not" {
	kv_put kv/app value=one
	spec web <<<'secret "app" {
		path        = "kv/app"
		change_mode = "noop"
	}'
	sandbox_start web
	name=$(sandbox_name web) notifier=$(sandbox_pid web)
	old=$(<web.token) new=$(vault_token app)
	for written in '' "${new:0:40}"; do
		printf %s "$written" >web.token
		kv_put kv/app "value=${#written}"
		consistently -t 1 leasefs refresh "$name"
		assert prints "${#written}" sandbox_cat "$notifier" app/value
	done
	printf %s "${new:40}" >>web.token
	vault_write auth/token/revoke "token=$old"
	kv_put kv/app value=last
	eventually leasefs refresh "$name"
	assert prints last sandbox_cat "$notifier" app/value
	assert prints 1 count_lines out/web.starts
}

@test "a task that the operator removed stays removed" {
	start_web
	leasefs task rm "$(sandbox_name web)"
	eventually grep -q 'runs on without its directory' web.log
	vault_token app >web.token
	eventually grep -q 'cannot register again: .*removed' web.log
	eventually nothing_is_left
}

@test "it stays removed through an upgrade, a crash and a cold start, until its notifier ends" {
	barred() { find "$LEASEFS_STATE_DIR" -name 'barred-*' | wc -l; }
	is_refused_after() {
		local before
		"$@"
		before=$(count_lines daemon.log 'refused pid .* was removed')
		vault_token app >web.token
		eventually at_least $((before + 1)) count_lines daemon.log 'refused pid .* was removed'
		eventually nothing_is_left
	}
	crash() { kill -9 "$(worker_pid)" && eventually worker_pid; }
	restart() { daemon_stop && daemon_start; }
	echo 'task "web" { vault { auth "token" { file = "web.token" } } }' >web.hcl
	sandbox_start web
	notifier=$(sandbox_pid web)
	leasefs task rm "$(sandbox_name web)"
	is_refused_after leasefs upgrade
	is_refused_after crash
	is_refused_after restart
	assert prints 1 barred
	kill -9 "$notifier"
	eventually prints 0 barred
	run -0 sandbox_task web true
}

@test "reload moves the socket, and running tasks stay" {
	sandbox_start web
	sed -i 's|/socket/s|/socket/other|' leasefs.hcl
	leasefs reload
	assert test -S socket/other
	refute test -e socket/s
	assert sandbox_cat "$(sandbox_pid web)" db/username
}
