#!/usr/bin/env bats
# seconds: 15
# What an operator is told of a change: wait --applied, status, the metrics and the audit log.
# shellcheck disable=SC2016 # the scripts' own
load lib/harness
load lib/sandbox

# start BODY: the daemon, with that in the task "web". The secret "app" has the value "one".
start() {
	leasefs store put app value=one
	config <<-EOT
		audit_log       = "$T/audit"
		metrics_address = "127.0.0.1:9463"
		task "web" {
		  $1
		}
	EOT
	daemon_start && leasefs wait web
}

# app_block ATTRIBUTES
app_block() {
	printf 'secret "app" {\npath = "app"\nsplay = 0\n%s\n}\n' "$1"
}

# shell NAME SCRIPT: a change_script or validate block.
shell() {
	printf '%s {\ncommand = "sh"\nargs = ["-c", "%s"]\n}\n' "$1" "$2"
}

# The notifier with no command.
watcher_start() {
	background watcher leasefs-notify --dir "$MNT/web"
	eventually prints 1 status_of web '[.notifiers[] | select(.pid)] | length'
}

change() {
	leasefs store put app "value=$1" && leasefs refresh web
}

# metric SERIES
metric() {
	curl -fsS -m 10 http://127.0.0.1:9463/metrics | awk -v series="leasefs_$1" '$1 == series { print $2 }'
}

# audited EVENT FILTER: that of the last such line.
audited() {
	jq -rs --arg event "$1" "map(select(.event == \$event)) | last | $2" audit
}

@test "a task that wants no notifier is applied, and status says nothing of it" {
	start "$(app_block 'change_mode = "noop"')"
	change two
	leasefs wait web --applied
	run -0 leasefs status --check
	refute_contains "$output" applied
	assert prints 1 metric 'task_applied{task="web"}'
}

@test "wait --applied returns once the new process is ready, and not before" {
	start "ready { http = \"http://127.0.0.1:8080/\" }
		$(app_block 'env = { VALUE = "value" }')"
	notifier_start web http-service -l 127.0.0.1:8080 -v VALUE -g "$T/gate" "$T/log"
	eventually mentions one curl -fsS 127.0.0.1:8080
	leasefs wait web --applied
	touch gate
	change two
	run -1 leasefs wait web --applied --timeout 300ms
	assert_contains "$output" "the change is not applied after 300ms: $(status_of web .unapplied)"
	# It is on its way, which is no failure.
	assert mentions "not applied" leasefs status --check
	eventually prints 0 metric 'task_applied{task="web"}'

	background waiter leasefs wait web --applied
	eventually grep -q "waiting for task web: " waiter.log
	rm gate
	await_exit waiter
	assert_eq "$status" 0
	assert mentions two curl -fsS 127.0.0.1:8080
	assert mentions ", applied" leasefs status web
	eventually prints "ok $(status_of web .generation)" audited applied '"\(.result) \(.generation)"'
	eventually at_least 1 metric 'change_events_total{event="applied"}'
}

@test "a script block with no notifier says so, until one comes and makes the change up" {
	start "$(app_block "change_mode = \"script\" $(shell change_script "echo >>$T/ran")")"
	assert mentions "no notifier" leasefs status
	watcher_start
	stop watcher
	change two
	run -1 leasefs wait web --applied --timeout 200ms
	assert_contains "$output" notifier
	watcher_start
	leasefs wait web --applied
	assert prints 1 count_lines ran
	refute mentions notifier leasefs status
}

@test "a failed script fails status --check, and is waited for until it succeeds" {
	start "$(app_block "change_mode = \"script\"
		$(shell change_script "cat \$LEASEFS_DIR/app/value; test -e $T/mended || exit 7")")"
	watcher_start
	change hunter2
	eventually refute leasefs status --check
	run -1 leasefs status --check
	assert_match "$output" "1 with a failed change.*web: fresh.*action failed: .*app.*exit code 7"
	run -1 leasefs wait web --applied --timeout 200ms
	assert_match "$output" "not applied after 200ms: .*app"
	eventually prints 1 metric 'task_action_failed{task="web"}'
	eventually prints "failed app" audited action-failed '"\(.result) \(.block)"'

	touch mended
	leasefs wait web --applied
	leasefs status --check
	eventually prints 0 metric 'task_action_failed{task="web"}'
	refute grep -q hunter2 audit daemon.log
}

@test "a rejected change fails wait --applied at once, and is named everywhere without its value" {
	start "$(app_block "change_mode = \"noop\" $(shell validate '! grep hunter app/value')")"
	watcher_start
	leasefs store put app value=hunter2
	run -1 leasefs refresh web
	run -1 timeout 20 leasefs wait web --applied --timeout 1h
	assert_contains "$output" "task web: app: rejected: "
	leasefs wait web
	run -1 leasefs status --check
	assert_contains "$output" "app: rejected: "
	refute_contains "$output$(leasefs status --json)$(cat audit daemon.log)" hunter2
	eventually prints 1 metric 'task_rejected_blocks{task="web"}'
	eventually prints "failed app" audited rejected '"\(.result) \(.block)"'
	eventually at_least 1 metric 'change_events_total{event="rejected"}'

	leasefs store put app value=two
	leasefs wait web --applied
	assert prints two cat "$MNT/web/app/value"
	leasefs status --check
	eventually prints 0 metric 'task_rejected_blocks{task="web"}'
}

@test "a value that is taken back fails wait --applied, though the task serves again" {
	echo one >good
	start "ready { http = \"http://127.0.0.1:8080/\" }
		$(app_block 'env = { VALUE = "value" }')"
	notifier_start web http-service -l 127.0.0.1:8080 -v VALUE -f "$T/good" -x "$T/log"
	eventually mentions one curl -fsS 127.0.0.1:8080
	leasefs wait web --applied
	change wrong
	run -1 timeout 20 leasefs wait web --applied --timeout 1h
	assert_contains "$output" "task web: app: rejected: "
	eventually mentions one curl -fsS 127.0.0.1:8080
	run -1 leasefs wait web --applied
}

@test "rotate --block replaces one block's lease, and refuses a block that is not there" {
	for name in a b c; do leasefs store generate "$name" key --ttl 1h; done
	start 'secret "a" { path = "a" }
		secret "b" { path = "b" }
		template {
		  destination = "secrets/c.txt"
		  data        = "{{ (secret `c`).Data.key }}"
		}'
	changed() { (cd "$MNT/web" && cksum a/key b/key c.txt) | grep -vxFf before | cut -d' ' -f3; }
	remember() { (cd "$MNT/web" && cksum a/key b/key c.txt) >before; }
	remember
	run -1 leasefs rotate web --block d
	assert_match "$output" 'web.*block.*"d"'
	run -2 leasefs rotate web --block ''
	run -2 leasefs rotate web --block a --block b
	leasefs rotate web --block a
	assert prints a/key changed
	remember
	leasefs rotate web --block c.txt --revoke-now
	assert prints c.txt changed
}

@test "rotate --block answers for its own block, not for another's rejection" {
	leasefs store generate session key --ttl 1h
	start "secret \"session\" { path = \"session\" }
		$(app_block "$(shell validate '! grep wrong app/value')")"
	watcher_start
	refute change wrong
	before=$(<"$MNT/web/session/key")
	leasefs rotate web --block session
	assert prints_other_than "$before" cat "$MNT/web/session/key"
	run -1 leasefs rotate web --block app
	assert_contains "$output" rejected
}

@test "under leasefs run, --block and --applied work as they do with the daemon" {
	leasefs store generate session key --ttl 1h
	config <<-'EOT'
		task "web" {
		  listen = ["127.0.0.1:8080"]
		  ready { notify = true }
		  secret "session" { path = "session", splay = 0, env = { VALUE = "key" } }
		}
	EOT
	task_start web http-service -v VALUE -n -s 300 "$T/log"
	eventually at_least 1 count_lines log ^serving
	leasefs wait web --applied
	leasefs rotate web --block session
	leasefs wait web --applied
	assert prints 2 count_lines log ^serving
}

@test "the daemon takes every attribute from a sandbox, and says which it cannot honour" {
	need bwrap
	sandbox_daemon_start
	cat >web.hcl <<-'EOT'
		task "web" {
		  ready { command = ["true"] }
		  listen             = "127.0.0.1:8080"
		  restart_group      = "web/front end"
		  restart_group_size = 3
		  restart_by         = "nomad"
		  shutdown_delay     = "1s"
		  template {
		    destination = "name"
		    data        = "web"
		    validate { command = "test", args = ["-s", "name"] }
		  }
		}
	EOT
	sandbox_start web
	leasefs wait "$(sandbox_name web)" --applied
	assert mentions "note: restart_group: " leasefs status --check
}
