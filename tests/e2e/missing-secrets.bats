# seconds: 25
# Nothing waits forever: a secret that cannot be had is named, and picked up once it exists.
load lib/harness

setup_file() {
	vault_start
}

two_are_lacking() {
	kv_put kv/there key=value
	config <<-EOT
		task "web" {
		  startup_timeout = "2s"
		  secret "there"  { path = "kv/there" }
		  secret "absent" { path = "kv/absent" }
		  secret "barred" { path = "sys/mounts" }
		}
	EOT
}

# shellcheck disable=SC2154 # `run` sets them
names_both() {
	assert_eq "$status" 125
	assert_match "$output" 'absent.*(no such|not found|missing)'
	assert_match "$output" 'sys/mounts.*permission denied'
	refute_contains "$output" kv/there
	refute test -e "$T/started"
}

@test "run exits 125 within startup_timeout, and lists each secret that is lacking and why" {
	two_are_lacking
	run timeout 15 leasefs run -c "$T/leasefs.hcl" -- touch "$T/started"
	names_both
}

@test "so does the notifier" {
	two_are_lacking
	daemon_start
	run timeout 15 leasefs-notify --dir "$MNT/web" -- touch "$T/started"
	names_both
}

@test "a secret created during the wait is in use within 2 s, however long the wait has been" {
	config <<<'task "web" { secret "late" { path = "kv/late", env = { KEY = "key" } } }'
	# shellcheck disable=SC2016
	task_start web sh -c 'echo "$KEY" >"$T/seen"'
	eventually prints missing status_of web .state
	# By now an ordinary backoff would have passed 2 s.
	consistently -t 8 prints missing status_of web .state
	kv_put kv/late key=here
	eventually -t 2 prints here cat "$T/seen"
}

@test "an optional secret gives its default while it is missing, then its value" {
	config <<-EOT
		vault { retry { max_backoff = "1s" } }
		task "web" {
		  secret "flags" { path = "kv/flags", optional = true, default = { mode = "plain" } }
		  secret "extra" { path = "kv/extra", optional = true }
		}
	EOT
	daemon_start
	leasefs wait web
	assert prints plain cat "$MNT/web/flags/mode"
	refute cat "$MNT/web/extra/key"
	kv_put kv/flags mode=fancy
	eventually prints fancy cat "$MNT/web/flags/mode"
}

@test "an optional secret that is denied does not fall back to its default" {
	config <<-EOT
		task "web" {
		  startup_timeout = "1s"
		  secret "flags" { path = "sys/mounts", optional = true, default = { mode = "plain" } }
		}
	EOT
	run leasefs run -c "$T/leasefs.hcl" -- true
	assert_eq "$status" 125
	assert_contains "$output" 'permission denied'
}

@test "a secret deleted under a running task leaves its last value, and its return is no change" {
	kv_put kv/app key=kept
	config <<-EOT
		vault { retry { max_backoff = "1s" } }
		task "web" {
		  refresh_interval = "1s"
		  secret "app" { path = "kv/app", splay = "0s" }
		}
	EOT
	daemon_start
	# shellcheck disable=SC2016
	notifier_start web sh -c 'echo >>"$T/starts"; exec sleep 100'
	eventually prints 1 count_lines "$T/starts"
	kv_delete kv/app
	eventually prints stale status_of web .state
	assert prints kept cat "$MNT/web/app/key"
	kv_put kv/app key=kept
	eventually prints fresh status_of web .state
	consistently -t 1 prints 1 count_lines "$T/starts"
}
