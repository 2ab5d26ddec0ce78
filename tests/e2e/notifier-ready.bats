# A new process that does not get ready, in each way of asking and of starting it.
# seconds: 60
# shellcheck disable=SC2016 # the tasks' scripts are for their own shells
load lib/harness

before_each() {
	leasefs store put a value=one
	printf '%s\n' one two three >good
}

SERVICE=(http-service -l 127.0.0.1:8080 -v VALUE -f good -g gate)
HTTP='http = "http://127.0.0.1:8080/"'
LISTEN='listen = ["127.0.0.1:8080"]'

# web_config READY [SETTING...]
web_config() {
	config <<-EOT
		task "web" {
		  kill_timeout = "1s"
		  ready {
		    $1
		    timeout = "${TIMEOUT:-2s}"
		  }
		  $(printf '%s\n' "${@:2}")
		  secret "a" {
		    path  = "a"
		    splay = "0s"
		    env   = { VALUE = "value" }
		  }
		}
	EOT
}

# serve OPTION...
serve() {
	daemon_start
	notifier_start web "${SERVICE[@]}" "$@" service.log
	applied
}

applied() {
	eventually prints true status_of web .applied
}

starts() {
	awk '$1 == "start" { print $2 }' service.log | paste -sd' '
}

served() {
	curl -fsS -m 5 http://127.0.0.1:8080/ | cut -d' ' -f1
}

# goes_back_with STARTS: a bad value is taken back, after which those have been the starts.
goes_back_with() {
	leasefs store put a value=bad
	eventually prints a status_of web '.rejected[].block'
	eventually prints "$1" starts
	applied
	assert prints one served
	consistently -t 1 prints "$1" starts
}

@test "a process that is not ready in time is followed by one on the old value, and then a good one" {
	web_config "$HTTP"
	serve
	goes_back_with 'one bad one'
	leasefs store put a value=two
	eventually prints two served
	applied
	assert prints 0 status_of web '.rejected | length'
}

@test "a process that exits before it is ready is taken back too, also under run" {
	web_config 'tcp = "127.0.0.1:8080"' "$LISTEN"
	task_start web "${SERVICE[@]}" -x service.log
	eventually prints one served
	eventually prints true jq .applied "/proc/$(pid_of web)/root$(environ_of "$(task_pid service.log)" LEASEFS_DIR)/.leasefs/status.json"
	leasefs store put a value=bad
	eventually prints 'one bad one' starts
	assert prints one served
}

@test "with nothing to go back to, an exit ends the notifier with its code" {
	leasefs store put a value=bad
	web_config "$HTTP" && daemon_start
	run -3 leasefs-notify --dir "$MNT/web" -- "${SERVICE[@]}" -x service.log
	assert prints bad starts
}

@test "with nothing to go back to, a slow process runs on, and the failure stands until it is ready" {
	touch gate
	web_config "$HTTP" && daemon_start
	notifier_start web "${SERVICE[@]}" service.log
	eventually mentions ready status_of web .action_error
	rm gate
	applied
	assert prints one starts
}

@test "when the old value fails too, the tries are few" {
	web_config "$HTTP"
	serve -x
	: >good
	leasefs store put a value=two
	await_exit web
	assert_eq "$status" 3
	assert prints 'one two one two one' starts
}

@test "a process that is still starting gets the next change at once" {
	TIMEOUT=1h web_config "$HTTP"
	serve
	leasefs store put a value=bad
	eventually prints 'one bad' starts
	leasefs store put a value=two
	eventually prints two served
}

# fails_after_a_detour STARTS: the bad value goes and returns unseen, while its process is starting.
fails_after_a_detour() {
	local value
	touch gate
	leasefs store put a value=bad
	eventually prints 'one bad' starts
	signal STOP web
	for value in two bad; do
		leasefs store put a "value=$value"
		eventually prints "$value" cat "$MNT/web/a/value"
	done
	rm gate
	signal CONT web
	goes_back_with "$1"
}

@test "a value that went and returned is taken back when its process exits" {
	TIMEOUT=1h web_config "$HTTP"
	serve -x
	fails_after_a_detour 'one bad one'
}

@test "a value that went and returned is taken back when its process is not ready" {
	web_config "$HTTP"
	serve
	fails_after_a_detour 'one bad one'
}

@test "a value that went and returned is taken back under overlap" {
	TIMEOUT=1h web_config "$HTTP" "$LISTEN" 'overlap = true'
	serve -x
	fails_after_a_detour 'one bad'
}

@test "a script that keeps failing does not send the process back further than its last good value" {
	web_config "$HTTP" 'secret "b" {' 'path = "b"' 'splay = "0s"' 'change_mode = "script"' \
		'change_script { command = "false" }' '}'
	leasefs store put b value=one
	serve
	leasefs store put b value=two
	eventually mentions change_script status_of web .action_error
	leasefs store put a value=two
	eventually prints two served
	eventually prints true status_of web '[.notifiers[].acted] == [.generation]'
	leasefs store put a value=bad
	eventually prints 'one two bad two' starts
}

@test "a stop while the process is starting rejects nothing, however often" {
	TIMEOUT=1h web_config "$HTTP"
	serve
	touch gate
	leasefs store put a value=two
	eventually prints 'one two' starts
	stop web
	notifier_start web "${SERVICE[@]}" service.log
	eventually prints 'one two two' starts
	stop web
	consistently -t 1 prints 0 status_of web '.rejected | length'
}

@test "a ready command is silent, and is killed with its children if it hangs" {
	echo 'echo $VALUE; [ $VALUE = bad ] || exec curl -fs http://127.0.0.1:8080/
		setsid sleep 600 & echo $! >hung.pid; wait' >probe
	web_config 'command = ["sh", "probe"]'
	serve
	goes_back_with 'one bad one'
	assert gone hung
	refute grep -qw 'one\|bad' web.log
}

@test "notify needs no systemd, and a process outside the tree cannot answer" {
	web_config 'notify = true'
	serve -n
	goes_back_with 'one bad one'
	leasefs store put a value=worse
	eventually prints 'one bad one worse' starts
	background stranger socat -u SYSTEM:'echo READY=1; sleep 600' \
		"ABSTRACT-SENDTO:$(environ_of "$(task_pid service.log)" NOTIFY_SOCKET | cut -c2-)"
	eventually prints 'one bad one worse one' starts
}

@test "under systemd each process's messages are relayed, but for those that would end the unit" {
	web_config 'notify = true' && daemon_start
	background manager socat -u UNIX-RECV:manager.sock -
	eventually test -S manager.sock
	NOTIFY_SOCKET=$T/manager.sock notifier_start web sh -c \
		'systemd-notify --no-block --ready --status=$VALUE STOPPING=1; exec sleep 600'
	applied
	leasefs store put a value=two
	eventually grep -q STATUS=two manager.log
	applied
	assert prints 2 count_lines manager.log READY=1
	refute grep -q STOPPING manager.log
}

@test "a process that is starting is reported to the next daemon" {
	TIMEOUT=1h web_config "$HTTP"
	serve
	touch gate
	leasefs store put a value=two
	eventually prints 'one two' starts
	daemon_stop && daemon_start
	eventually prints "$(pid_of web)" status_of web '.notifiers[].pid'
	assert prints false status_of web .applied
	rm gate
	applied
	assert prints 'one two' starts
}

@test "--restart-command goes back when it fails, and when its process is not ready" {
	cat >again <<-EOT
		[ ! -e service.pid ] || { kill \$(cat service.pid); flock running true; }
		rm -f service.pid
		[ \$VALUE != unusable ] || exit 1
		flock -F running ${SERVICE[*]} service.log &
		echo \$! >service.pid
	EOT
	web_config "$HTTP" && daemon_start
	VALUE=one background first sh again
	eventually prints one served
	background web leasefs-notify --dir "$MNT/web" --pidfile service.pid --restart-command 'sh again'
	applied
	goes_back_with 'one bad one'
	leasefs store put a value=unusable
	eventually prints 'one bad one one' starts
	applied
}

@test "--keep-pid ends a process that is not ready, and the next starts on the old value" {
	web_config 'notify = true' "$LISTEN" && daemon_start
	background web sh -c 'while :; do "$@"; done' - \
		leasefs-notify --dir "$MNT/web" --keep-pid -- http-service -v VALUE -f good -n service.log
	applied
	goes_back_with 'one bad one'
}

@test "a notifier that comes before the last has gone takes over its way back" {
	web_config "$HTTP"
	daemon_start
	background last leasefs-notify --dir "$MNT/web" -- "${SERVICE[@]}" service.log
	applied
	signal STOP last
	kill "$(task_pid service.log)"
	leasefs store put a value=bad
	eventually prints bad cat "$MNT/web/a/value"
	touch gate
	notifier_start web "${SERVICE[@]}" -x service.log
	eventually prints 'one bad' starts
	stop last KILL
	rm gate
	eventually prints 'one bad one' starts
	applied
	assert prints 1 status_of web '.notifiers | length'
}

@test "under overlap the old process is untouched by a bad value, and gone after a good one" {
	web_config "$HTTP" "$LISTEN" 'overlap = true'
	serve
	old=$(task_pid service.log)
	goes_back_with 'one bad'
	assert gone "$(task_pid service.log)"
	assert alive "$old"
	leasefs store put a value=two
	eventually prints two served
	applied
	assert gone "$old"
}

@test "under overlap a later value replaces a process that is starting, and an end reaches both" {
	TIMEOUT=1h web_config 'notify = true' "$LISTEN" 'overlap = true'
	serve -n
	leasefs store put a value=bad
	eventually prints 'one bad' starts
	leasefs store put a value=worse
	eventually prints 'one bad worse' starts
	assert prints 2 pgrep -cf '^http-service'
	assert prints one served
	stop web
	assert_eq "$status" 0
	refute pgrep -f '^http-service'
}

@test "a port in use gives 125 and its name, but a reload to one leaves the task on its old port" {
	web_config "$HTTP" "$LISTEN"
	serve
	run -125 leasefs-notify --dir "$MNT/web" --exec -- true
	assert_contains "$output" 'cannot listen on 127.0.0.1:8080: Address already in use'
	background squatter http-service -l 127.0.0.1:8081 -
	eventually listening 8081
	web_config "$HTTP" 'listen = ["127.0.0.1:8080", "127.0.0.1:8081"]' && leasefs reload
	leasefs store put a value=two
	eventually prints two served
	eventually grep -q 'stays on its old addresses: cannot listen on 127.0.0.1:8081' web.log
	stop squatter
	leasefs store put a value=three
	eventually mentions three curl -fsS http://127.0.0.1:8081/
}

@test "--exec passes the sockets" {
	web_config "$HTTP" "$LISTEN" && daemon_start
	background web leasefs-notify --dir "$MNT/web" --exec -- http-service -v VALUE service.log
	eventually prints "one $(pid_of web)" curl -fsS http://127.0.0.1:8080/
}
