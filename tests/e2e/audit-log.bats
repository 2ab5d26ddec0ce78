#!/usr/bin/env bats
# seconds: 35
load lib/harness
load lib/store

before_each() {
	leasefs store put app password=one
	leasefs store generate session key --ttl 2s --max-ttl 1h
}

# start_with LOG
start_with() {
	config <<-EOT
		audit_log = "$1"
		task "web" {
		  user = "1000"
		  secret "app" { path = "app" }
		  secret "session" { path = "session" }
		}
		task "broken" {
		  secret "absent" { path = "absent" }
		}
	EOT
	daemon_start && leasefs wait web
}

# audited CONDITION [FILE]: how many lines meet the jq condition. Fails on a line that is not JSON.
audited() {
	jq -s "map(select($1)) | length" "${2:-audit}"
}

@test "each open is logged with who made it, even if the opener is gone at once" {
	start_with "$T/audit"
	# shellcheck disable=SC2016
	pid=$(as_user 1000 sh -c 'echo $$; exec cat "$MNT/web/app/password" >/dev/null')
	eventually prints 1 audited '.event == "open"'
	assert prints "web app/password $(status_of web .generation) 1000 $pid $(realpath /bin/cat) ok" \
		jq -r 'select(.event == "open") |
			"\(.task) \(.file) \(.generation) \(.uid) \(.pid) \(.executable) \(.result)"' audit
	for _ in $(seq 100); do : <"$MNT/web/app/password"; done
	eventually prints 101 audited '.event == "open"'
	assert prints 600 stat -c %a audit
}

@test "each open names the program of that moment, also once the keeper's child for that has died" {
	start_with "$T/audit"
	sh -c ': <"$1"; exec cat "$1" >/dev/null' sh "$MNT/web/app/password"
	child=$(pgrep -u 0 -P "$(keeper_pid)")
	kill -KILL "$child"
	head "$MNT/web/app/password" >/dev/null
	eventually prints "$(realpath /bin/sh /bin/cat /usr/bin/head)" \
		jq -r 'select(.event == "open").executable' audit
	assert prints 1 jq -s 'map(select(.event == "open").pid)[:2] | unique | length' audit
}

@test "no way to a value escapes the log" {
	start_with "$T/audit"
	cat "$MNT/web/.leasefs/"{current/app/password,env,current/.environ}
	for file in app/password env .environ; do
		eventually prints 1 audited ".task == \"web\" and (.file // \"\" | endswith(\"$file\"))"
	done
}

@test "a failed open is logged with its error" {
	start_with "$T/audit"
	refute cat "$MNT/broken/absent/password"
	eventually prints 1 audited \
		'.task == "broken" and .file == "absent" and .result == "ENOKEY"'
}

@test "a lease is logged from its fetch to its revocation" {
	start_with "$T/audit"
	lease=$(status_of web '.secrets[] | select(.path == "session") | .lease_id')
	eventually at_least 1 audited ".event == \"renew\" and .lease_id == \"$lease\""
	leasefs rotate web --revoke-now
	eventually prints 1 audited ".event == \"revoke\" and .lease_id == \"$lease\""
	assert prints 1 audited ".event == \"fetch\" and .lease_id == \"$lease\" and .task == \"web\""
	assert prints 1 audited '.event == "fetch" and .replaced'
	assert at_least 1 audited '.event == "fetch" and .path == "absent" and .result == "missing"'
}

@test "a hostile program name stays text" {
	start_with "$T/audit"
	name=$'x"}\n{"uid":7,"event":"open'
	cp /bin/cat "$name"
	"./$name" "$MNT/web/app/password"
	eventually prints 1 audited '.event == "open"'
	assert prints "$T/$name" jq -r '.executable // empty' audit
}

@test "SIGHUP reopens the log, even if the configuration is broken by then" {
	start_with "$T/audit"
	eventually test -s audit
	mv audit audit.1
	echo 'task {' >>leasefs.hcl
	signal HUP daemon
	eventually test -e audit
	cat "$MNT/web/app/password"
	eventually prints 1 audited '.event == "open"'
	assert prints 0 audited '.event == "open"' audit.1
}

@test "the last open before an unmount or the end of a run is logged" {
	start_with "$T/audit"
	cat "$MNT/web/app/password"
	daemon_stop
	assert prints 1 audited '.event == "open"'
	# shellcheck disable=SC2016
	leasefs run -c leasefs.hcl --task web -- sh -c 'cat "$LEASEFS_DIR/app/password"'
	assert prints 2 audited '.file == "app/password"'
}

@test "a full disk blocks no read, and the gap is counted" {
	small_disk disk
	fill_disk disk
	start_with "$T/disk/audit"
	for _ in $(seq 50); do assert_eq "$(<"$MNT/web/app/password")" one; done
	eventually grep -q 'audit log .*No space left on device; lines dropped' daemon.log
	rm disk/filler
	eventually prints 1 audited '.event == "dropped"' disk/audit
	# The last opens may have been in the queue still, and are then written.
	eventually at_least 50 jq -s 'map(if .event == "open" then 1 else .lines end) | add' disk/audit
	eventually grep -q 'audit log .* is written again' daemon.log
}

@test "a hung log blocks no read and no unmount" {
	mkfifo pipe
	background listener sh -c 'exec sleep 1000 <>pipe'
	eventually test "/proc/$(pid_of listener)/fd/0" -ef pipe
	start_with "$T/pipe"
	yes "$MNT/web/app/password" | head -n 30000 | xargs cat | wc -c >total
	assert prints 90000 cat total
	eventually grep -q 'audit log .*does not keep up' daemon.log
	daemon_stop
}
