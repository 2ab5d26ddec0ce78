# What a notifier reports, what it makes up after an absence, and what it tries again.
# seconds: 45
# shellcheck disable=SC2016 # the tasks' scripts are for their own shells
load lib/harness

before_each() {
	leasefs store put a value=one
	leasefs store put b value=one
	cat >task <<-'EOT'
		trap "echo HUP \$(cat $MNT/web/a/value) >>events" HUP
		echo $$ >task.pid
		echo start $(cat $MNT/web/a/value) >>events
		while :; do sleep 1 & wait; done
	EOT
	# It fails while there is a file named "broken".
	echo '[ ! -e broken ] || { echo failed >>runs; exit 3; }; echo $(grep -h . $LEASEFS_DIR/?/value) >>runs' >hook
}

HUP='change_mode = "signal"; change_signal = "SIGHUP"'
HOOK='change_mode = "script"; change_script {; command = "sh"; args = ["hook"]; }'
RESTART='change_mode = "restart"'
AGAIN=(--pidfile task.pid --restart-command '[ ! -e broken ] && { kill $(cat task.pid); sh task & }')

# blocks SETTINGS...: the task "web" has the blocks a and b, on the secrets of those names.
# Semicolons separate the lines of each block's settings.
blocks() {
	local names=(a b) n=0 settings
	{
		echo 'task "web" {'
		echo "${TASK-}"
		for settings; do
			printf 'secret "%s" {\npath = "%s"\nsplay = "0s"\n%s\n}\n' "${names[n]}" "${names[n]}" "${settings//;/$'\n'}"
			n=$((n + 1))
		done
		echo '}'
	} | config
}

joined() {
	paste -sd, "$1"
}

applied() {
	eventually prints true status_of web .applied
}

other_start() {
	rm -f task.pid
	background other sh task
	eventually test -s task.pid
}

watch() {
	background web leasefs-notify --dir "$MNT/web" "$@"
	eventually prints "$(pid_of web)" status_of web '.notifiers[].pid | values'
}

# change NAME VALUE
change() {
	leasefs store put "$1" "value=$2"
	eventually prints "$2" cat "$MNT/web/$1/value"
}

@test "a notifier reports through a read-only bind, and again to the next worker" {
	blocks "$HUP" && daemon_start
	mkdir bound && mount --bind -o ro "$MNT/web" bound
	background web leasefs-notify --dir bound -- sh task
	applied
	assert prints command status_of web '.notifiers[].key'
	kill -9 "$(worker_pid)"
	change a two
	eventually prints 'start one,HUP two' joined events
	applied
	assert prints true status_of web '[.notifiers[].acted] == [.generation]'
	stop web
	eventually prints null status_of web .applied
}

@test "a signal that a --pidfile notifier missed is made up once, also after the daemon's restart" {
	blocks "$HUP" && daemon_start
	other_start
	watch --pidfile task.pid && applied
	stop web KILL
	change a two
	assert prints false status_of web .applied
	daemon_stop && daemon_start
	watch --pidfile task.pid && applied
	eventually prints 'start one,HUP two' joined events
	stop web
	watch --pidfile task.pid && applied
	consistently -t 1 prints 'start one,HUP two' joined events
}

@test "a missed restart is made up without its splay" {
	blocks "$RESTART" && sed -i 's/"0s"/"1h"/' leasefs.hcl && daemon_start
	other_start
	watch "${AGAIN[@]}" && applied
	stop web
	change a two
	watch "${AGAIN[@]}" && applied
	eventually prints 'start one,start two' joined events
}

@test "a process that started after the change is owed no signal, but the script still runs" {
	blocks "$HUP" "$HOOK" && daemon_start
	other_start
	watch --pidfile task.pid && applied
	stop web && stop other
	change a two && change b two
	other_start
	watch --pidfile task.pid && applied
	assert prints 'two two' joined runs
	consistently -t 1 prints 'start one,start two' joined events
}

@test "a notifier without a command makes up a script, also for a secret that is gone" {
	blocks "$HOOK; optional = true" "$RESTART" && daemon_start
	watch && applied
	stop web
	leasefs store rm a
	eventually prints a status_of web '.notifiers[].behind | keys[]'
	watch && applied
	assert prints one joined runs
}

@test "a notifier without a command tells systemd when the task is ready, and its scripts cannot" {
	echo 'echo "[$NOTIFY_SOCKET]" >>runs' >hook
	blocks "$HOOK" && daemon_start
	background manager socat -u UNIX-RECV:manager.sock -
	eventually test -S manager.sock
	NOTIFY_SOCKET=$T/manager.sock watch
	eventually prints READY=1 cat manager.log
	change a two
	eventually prints '[]' cat runs
}

@test "a failed script is tried until it succeeds, fails the check meanwhile, and holds no signal up" {
	blocks "$HUP" "$HOOK" && daemon_start
	notifier_start web sh task && applied
	touch broken
	change b two
	eventually at_least 2 count_lines runs failed
	assert_match "$(status_of web .action_error)" 'change_script.*3'
	refute leasefs status --check
	change a two
	eventually prints 'start one,HUP two' joined events
	eventually prints 1 status_of web '.generations | length'
	rm broken
	applied
	assert prints 'two two' tail -n 1 runs
	leasefs status --check
}

@test "a failed script is made up by the next notifier" {
	blocks "$HOOK" && daemon_start
	watch && applied
	touch broken
	change a two
	eventually mentions change_script status_of web .action_error
	stop web
	rm broken
	watch && applied
	assert prints two tail -n 1 runs
}

@test "a failed script is tried as a reload has corrected it" {
	blocks "$HOOK" && daemon_start
	watch && applied
	touch broken
	change a two
	eventually mentions change_script status_of web .action_error
	echo 'echo mended >>runs' >mended
	blocks "${HOOK/hook/mended}" && leasefs reload
	applied
	assert prints mended tail -n 1 runs
}

@test "a failing restart command is a failure until it succeeds" {
	blocks "$RESTART" && daemon_start
	other_start
	watch "${AGAIN[@]}" && applied
	touch broken
	change a two
	eventually mentions restart status_of web .action_error
	rm broken
	applied
	eventually prints 'start one,start two' joined events
}

@test "a signal that finds no process is a failure until it has" {
	blocks "$HUP" && daemon_start
	watch --pidfile task.pid && applied
	change a two
	eventually mentions signal status_of web .action_error
	other_start
	applied
}

@test "a restart that cannot be made is a failure" {
	blocks "$HUP" && daemon_start
	other_start
	watch --pidfile task.pid && applied
	blocks "$HUP" "$RESTART" && leasefs reload
	eventually mentions restart status_of web .action_error
	eventually grep -q 'needs --restart-command' web.log
}

@test "a root notifier validates as the task's user, with the task's variables and none of its own" {
	echo 'echo "$(id -u) $VALUE $(cat a/value) $(cat $LEASEFS_DIR/a/value) [$ROOTS]"' >check
	TASK='user = "nobody"' blocks "env = { VALUE = \"value\" }; validate {; command = \"sh\"; args = [\"$T/check\"]; }"
	daemon_start
	ROOTS=own watch && applied
	change a two
	eventually grep -qxF "$(id -u nobody) two two two []" web.log
}

@test "under run a first value is validated before the command starts, by each command once" {
	echo 'echo checked >>$1; [ $(cat a/value) = one ]' >check
	check="validate {; command = \"sh\"; args = [\"$T/check\", \"$T/runs\"]; }"
	TASK='startup_timeout = "3s"' blocks "$check" "$check"
	run -0 leasefs run -c leasefs.hcl -- cat runs
	assert_eq "$output" checked
	leasefs store put a value=two
	run -125 leasefs run -c leasefs.hcl -- touch started
	assert_contains "$output" 'a is rejected: sh failed with exit code 1'
	refute test -e started
}
