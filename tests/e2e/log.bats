#!/usr/bin/env bats
# seconds: 25
# No process waits for its log, whatever standard error is.
load lib/harness

before_each() {
	leasefs store put app key=one
	config <<<'task "web" { secret "app" { path = "app", env = { KEY = "key" }, splay = "0s" } }'
}

STARTS='echo "$KEY" >>starts; exec sleep 600'

# stalled NAME KIND COMMAND...: as `background`, with a standard error that takes nothing until
# SIGUSR1 is sent to the process "NAME-reader".
stalled() {
	background "$1" stalled-log "$2" "$T/$1-reader.pid" "${@:3}"
	eventually test -s "$T/$1-reader.pid"
}

kill_worker() {
	local worker
	worker=$(worker_pid) && kill -9 "$worker" && eventually prints_other_than "$worker" worker_pid
}

@test "a daemon whose log is stalled replaces its worker, reloads, upgrades and stops" {
	for kind in pipe socket terminal; do
		stalled "$kind" "$kind" leasefs mount -f -c leasefs.hcl "$MNT"
		leasefs wait web --timeout 20s
		kill_worker
		leasefs reload
		leasefs upgrade
		kill_worker
		assert prints one cat "$MNT/web/app/key"
		leasefs unmount
		await_exit "$kind"
		assert_eq "$status" 0
	done
}

@test "a run whose log is stalled restarts its command and ends, and leaves the file's flags alone" {
	for kind in pipe socket terminal; do
		stalled "$kind" "$kind" leasefs run -c leasefs.hcl -- sh -c "grep ^flags /proc/self/fdinfo/2 >>flags; $STARTS"
		eventually test -s starts
		kill_worker
		leasefs store put app "key=$kind"
		eventually grep -qx "$kind" starts
		stop "$kind"
		assert_eq "$status" 143
		rm starts
	done
	assert prints 6 count_lines flags
	while read -r _ bits; do assert_eq $((bits & 04000)) 0; done <flags
}

@test "a notifier whose log is stalled restarts its command, and its lines come when there is room" {
	daemon_start
	stalled web pipe leasefs-notify --dir "$MNT/web" -- sh -c "$STARTS"
	eventually test -s starts
	for value in two three; do
		leasefs store put app "key=$value"
		eventually grep -qx "$value" starts
	done
	signal USR1 web-reader
	eventually prints 2 count_lines web.log restarting
}

@test "every line is written or counted as lost" {
	install "$BIN/leasefs" leasefs
	stalled daemon pipe ./leasefs mount -f -c leasefs.hcl "$MNT"
	leasefs wait web --timeout 20s
	rm leasefs
	# Each is a line of the keeper's.
	for _ in {1..150}; do run -1 "$PLAIN_BIN/leasefs" upgrade; done
	signal USR1 daemon-reader
	eventually grep -q 'too slow, and lost' daemon.log
	lost=$(sed -n 's/.*too slow, and lost \([0-9]*\) lines/\1/p' daemon.log)
	eventually prints $((150 - lost)) count_lines daemon.log 'cannot upgrade'
}

@test "a command whose messages are its result waits for room" {
	stalled check pipe leasefs check -c absent.hcl
	consistently alive check
	signal USR1 check-reader
	eventually grep -q 'absent.hcl: No such file' check.log
}

@test "the daemon's lines have a time, unless the journal adds its own" {
	timed='^[0-9]{4}-[0-9-]{5}T[0-9:.]{12}Z leasefs: '
	export JOURNAL_STREAM=1:1
	daemon_start
	leasefs upgrade
	leasefs reload
	eventually grep -q reloaded daemon.log
	kill_worker
	daemon_stop
	eventually at_least 3 count_lines daemon.log
	refute grep -vE "$timed" daemon.log

	: >daemon.log
	JOURNAL_STREAM=$(stat -c %d:%i daemon.log)
	daemon_start
	leasefs reload
	eventually grep -q '^leasefs: reloaded' daemon.log
}
