#!/usr/bin/env bats
# seconds: 120
# `listen` and `overlap`, as a client sees them.
load lib/harness
load lib/leases
load lib/sandbox

setup_file() {
	vault_start
	postgres_start
}

URL=http://127.0.0.1:8080/
LISTEN='listen = ["127.0.0.1:8080"]'
OVERLAP=$LISTEN$'\noverlap = true\n'
HTTP='ready { http = "http://127.0.0.1:8080/health" }'

# key_start SETTINGS [OPTION...]: http-service on the stored value "one". "two" works as well.
key_start() {
	printf 'one\ntwo\n' >good
	leasefs store put app key=one
	config <<-EOT
		task "web" {
		  secret "app" {
		    provider = "local"
		    path     = "app"
		    env      = { KEY = "key" }
		    splay    = "0s"
		  }
		  $1
		}
	EOT
	daemon_start && notifier_start web http-service -v KEY -f good -g gate "${@:2}" served &&
		eventually prints true status_of web .applied
}

# db_start SETTINGS [OPTION...]: the same on a database lease.
db_start() {
	db_role "$ROLE" 1h 1h
	SPLAY=0s db_config "$1"
	daemon_start && notifier_start web http-service -d -g gate "${@:2}" served &&
		eventually prints true status_of web .applied
}

# client_start: 100 requests a second. Returns after the first answer.
client_start() {
	background client http-load "$URL" 100
	eventually at_least 1 answers
}

# answers [VALUE]: how many requests have succeeded.
answers() {
	count_lines client.log "^ok [0-9]+ [0-9]+ ${1:+$1 }"
}

# goes_on_answering VALUE: another 30 are answered with it.
goes_on_answering() {
	eventually at_least $(($(answers "$1") + 30)) answers "$1"
}

client_lost_nothing() {
	stop client && assert_match "$(tail -n 1 client.log)" '^total ok=[0-9]+ refused=0 failed=0 '
}

# The connections that nobody has accepted yet.
queued() {
	ss -Hltn 'sport = :8080' | awk '{ n += $2 } END { print n + 0 }'
}

sockets() {
	ss -Hltn 'sport = :8080' | wc -l
}

# rotate_behind_gate: rotates the lease, and returns once the new process is held in its start.
rotate_behind_gate() {
	local starts
	starts=$(task_starts served)
	touch gate
	leasefs rotate web && eventually prints $((starts + 1)) task_starts served
}

@test "without listen, a client is refused while the service starts" {
	db_start "$HTTP" -l 127.0.0.1:8080
	client_start
	rotate_behind_gate
	eventually at_least 30 count_lines client.log ^refused
}

@test "with listen, no request is refused through ten rotations of a database lease" {
	db_start "$LISTEN"
	client_start
	for _ in {1..10}; do
		rotate_behind_gate
		eventually at_least 20 queued
		rm gate
		goes_on_answering "$(task_user served)"
	done
	client_lost_nothing
	assert prints 11 login_users served
	eventually prints 1 live_users "$ROLE"
}

@test "with overlap, no request waits for a start through ten rotations of a database lease" {
	db_start "$OVERLAP$HTTP"
	client_start
	for _ in {1..10}; do
		old=$(task_user served) old_pid=$(task_pid served)
		rotate_behind_gate
		goes_on_answering "$old"
		opened=$(now_ms)
		rm gate
		goes_on_answering "$(task_user served)"
		eventually gone "$old_pid"
		# No request from before the gate opened was left for the new process.
		assert prints '' awk -v user="$(task_user served)" -v at="$opened" '$4 == user && $3 < at' client.log
	done
	client_lost_nothing
	assert prints 11 login_users served
	eventually prints 1 live_users "$ROLE"
	eventually prints 1 sockets
}

# is_untouched_by_a_bad_value: and a good one takes over afterwards.
is_untouched_by_a_bad_value() {
	local old_pid
	old_pid=$(task_pid served)
	client_start
	leasefs store put app key=wrong
	eventually prints app status_of web '.rejected[].block'
	assert prints 1 count_lines served '^start wrong '
	eventually gone "$(task_pid served)"
	goes_on_answering one
	assert prints one cat "$MNT/web/app/key"
	assert alive "$old_pid"
	assert prints 2 task_starts served
	refute grep -E '^(ok|failed) wrong .* /$' served
	eventually prints 1 sockets

	leasefs store put app key=two
	goes_on_answering two
	eventually gone "$old_pid"
	client_lost_nothing
}

@test "with overlap, a process that fails its HTTP probe gets no request, and the old is untouched" {
	key_start "${OVERLAP}ready { http = \"${URL}health\", timeout = \"3s\" }"
	is_untouched_by_a_bad_value
	assert at_least 1 count_lines served '^failed wrong .* /health$'
}

@test "with overlap, a process that accepts but never says READY=1 gets no request" {
	key_start "${OVERLAP}ready { notify = true, timeout = \"3s\" }" -n
	is_untouched_by_a_bad_value
}

@test "with overlap, a process that exits is not made ready by a TCP probe of the held socket" {
	key_start "${OVERLAP}ready { tcp = \"127.0.0.1:8080\" }" -x -s 500
	is_untouched_by_a_bad_value
}

@test "with overlap, the old process is stopped only when it has accepted all its clients" {
	key_start "$OVERLAP$HTTP"
	old_pid=$(task_pid served)
	client_start
	signal STOP "$old_pid"
	eventually at_least 20 queued
	leasefs store put app key=two
	goes_on_answering two
	consistently at_least 20 queued
	signal CONT "$old_pid"
	eventually gone "$old_pid"
	client_lost_nothing
}

@test "an address without a host overlaps on IPv4 and IPv6, as a user without rights" {
	[[ -n $(ip -6 address show lo) ]] || cannot_run "this host has no IPv6"
	key_start 'user = "nobody"
		listen = [":8080", "127.0.0.1:8081"]
		overlap = true
		ready { http = "http://[::1]:8080/health" }'
	stop web
	chmod 666 served
	background web setpriv --reuid nobody --regid 65534 --clear-groups \
		leasefs-notify --dir "$MNT/web" -- http-service -v KEY -g gate served
	eventually listening 8080
	client_start
	touch gate
	leasefs store put app key=two
	eventually prints two task_user served
	for address in 127.0.0.2:8080 '[::1]:8080' 127.0.0.1:8081; do
		assert mentions 'one ' curl -fsS "http://$address/"
	done
	rm gate
	goes_on_answering two
	for address in 127.0.0.2:8080 '[::1]:8080' 127.0.0.1:8081; do
		assert mentions 'two ' curl -fsS "http://$address/"
	done
	client_lost_nothing
}

@test "the sockets are passed as systemd passes them, to the command alone, and end with the notifier" {
	key_start 'listen = ["127.0.0.1:8081", "127.0.0.1:8080"]
		ready { command = ["sh", "-c", "env >helper; ls -l /proc/self/fd >>helper"] }'
	pid=$(task_pid served)
	assert prints 2 environ_of "$pid" LISTEN_FDS
	assert prints "$pid" environ_of "$pid" LISTEN_PID
	assert prints 8081:8080 environ_of "$pid" LISTEN_FDNAMES
	assert mentions "pid=$pid,fd=3" ss -Hltnp 'sport = :8081'
	assert mentions "pid=$pid,fd=4" ss -Hltnp 'sport = :8080'
	refute grep -E 'LISTEN_|socket:' helper
	stop web
	refute listening 8080
}

@test "a port in use exits 125 naming it, also if another notifier holds it for overlap" {
	key_start "$OVERLAP$HTTP"
	run -125 leasefs-notify --dir "$MNT/web" -- touch ran
	assert_contains "$output" '127.0.0.1:8080: Address already in use'
	assert mentions 'one ' curl -fsS "$URL"
	stop web

	background other http-service -l :8080 other.served
	eventually listening 8080
	run -125 leasefs-notify --dir "$MNT/web" -- touch ran
	assert_contains "$output" '127.0.0.1:8080: Address already in use'
	refute test -e ran
}

@test "a reload that adds an address loses no request on the one that stays" {
	key_start "$OVERLAP$HTTP"
	client_start
	sed -i 's/^\( *listen = \[\)/\1"127.0.0.1:8081", /' leasefs.hcl
	leasefs reload
	leasefs store put app key=two
	goes_on_answering two
	eventually mentions 'two ' curl -fsS http://127.0.0.1:8081/
	client_lost_nothing
}

@test "the sockets follow those that systemd passes, in every mode that has a command" {
	need systemd-socket-activate
	key_start "$LISTEN"
	stop web
	# A port each: a --keep-pid notifier outlives its command by a moment.
	port=8400
	for mode in --exec --keep-pid ''; do
		background web systemd-socket-activate -l "127.0.0.1:$((++port))" -E PATH \
			leasefs-notify --dir "$MNT/web" ${mode:+"$mode"} -- http-service -v KEY served
		eventually mentions 'one ' curl -fsS "http://127.0.0.1:$port/"
		assert mentions 'one ' curl -fsS "$URL"
		assert prints unknown:8080 environ_of "$(task_pid served)" LISTEN_FDNAMES
		stop web
	done
}

@test "a notifier that is killed in an overlap leaves the port free for the next" {
	key_start "$OVERLAP$HTTP"
	touch gate
	leasefs store put app key=two
	eventually prints 2 sockets
	stop web KILL
	eventually prints 0 sockets
	rm gate
	notifier_start web http-service -v KEY served
	eventually mentions 'two ' curl -fsS "$URL"
}

@test "a sandbox overlaps as a host's task does" {
	need bwrap
	db_role "$ROLE" 1h 1h
	sandbox_daemon_start
	spec web <<-EOT
		secret "db" {
		  path  = "database/creds/$ROLE"
		  env   = { PGUSER = "username", PGPASSWORD = "password" }
		  splay = "0s"
		}
		$OVERLAP$HTTP
	EOT
	sandbox_start web http-service -d -g gate served
	eventually prints true status_of "$(sandbox_name web)" .applied
	client_start
	old=$(task_user out/served)
	touch out/gate
	leasefs rotate "$(sandbox_name web)"
	eventually prints 2 task_starts out/served
	goes_on_answering "$old"
	rm out/gate
	goes_on_answering "$(task_user out/served)"
	eventually prints 1 live_users "$ROLE"
	client_lost_nothing
}
