# What the notifier does about a change, in each mode, and for a process that it did not start.
# seconds: 75
# shellcheck disable=SC2016 # the tasks' scripts are for their own shells
load lib/harness

before_each() {
	leasefs store put a value=one
	cat >task <<-'EOT'
		for s in HUP USR1; do trap "echo $s \$(cat $MNT/web/a/value) >>events" $s; done
		echo $$ >task.pid
		echo start $VALUE >>events
		while :; do sleep 1 & wait; done
	EOT
}

# blocks SETTINGS...: a daemon whose task "web" has the blocks a, b, c..., all on the secret "a".
# Semicolons separate the lines of each block's settings.
blocks() {
	local names=(a b c d) n=0 settings
	{
		echo 'task "web" {'
		for settings; do
			printf 'secret "%s" {\npath = "a"\nsplay = "0s"\n%s\n}\n' "${names[n++]}" "${settings//;/$'\n'}"
		done
		echo '}'
	} | config
	daemon_start
}

# script BODY [SETTINGS]: the settings of a block that runs BODY.
script() {
	echo "change_mode = \"script\"; change_script {; command = \"/bin/sh\"; args = [\"-c\", \"$1\"]; ${2-}; }"
}

HUP='change_mode = "signal"; change_signal = "SIGHUP"'
USR1='change_mode = "signal"; change_signal = "SIGUSR1"'
ENV='env = { VALUE = "value" }'

events() {
	paste -sd, events
}

# settles_on EVENTS
settles_on() {
	eventually prints "$1" events && consistently -t 1 prints "$1" events
}

start_task() {
	notifier_start web sh task
	eventually grep -q start events
}

# watch OPTION...: a notifier for a process of the test's own. Returns once it has a pin.
watch() {
	background web leasefs-notify --dir "$MNT/web" "$@"
	eventually mentions generation ls -l "/proc/$(pid_of web)/fd"
}

@test "each distinct signal is sent once, and then each distinct script runs" {
	blocks "$HUP" "$HUP" "$USR1" "$(script 'sleep 0.5 && echo script $(cat $LEASEFS_DIR/d/value) >>events')"
	start_task
	leasefs store put a value=two
	eventually grep -q script events
	assert prints 'HUP two,USR1 two,script two,start' eval 'LC_ALL=C sort events | paste -sd,'
}

@test "a restart beats signals and scripts" {
	blocks "$HUP" "$ENV" "$(script 'echo script >>events')"
	start_task
	leasefs store put a value=two
	settles_on 'start one,start two'
}

@test "noop leaves the task alone, and status says that its environment is behind" {
	blocks "$ENV; change_mode = \"noop\""
	start_task
	leasefs store put a value=two
	eventually prints two cat "$MNT/web/a/value"
	settles_on 'start one'
	assert prints true status_of web .environment_behind
	assert prints "$(pid_of web)" status_of web '.generations[0].pinned_by[]'
}

@test "a script sees the new variables, and can run once at the start" {
	blocks "$ENV; $(script 'echo $VALUE >>ran' 'run_on_first_render = true')"
	start_task
	eventually prints one cat ran
	leasefs store put a value=two
	eventually prints 'one two' paste -sd' ' ran
	assert prints 'start one' events
}

@test "a script past its timeout is killed with its children, and the task runs on" {
	blocks "$(script 'setsid sleep 600 & echo $! >script.pid && wait' 'timeout = "1s"')"
	start_task
	leasefs store put a value=two
	eventually grep -q 'ran past its timeout' web.log
	assert gone script
	assert alive task
}

@test "a failed script ends the task under fail_on_error" {
	blocks "$(script 'exit 3' 'fail_on_error = true')"
	start_task
	leasefs store put a value=two
	await_exit web
	assert_eq "$status" 125
	eventually grep -q 'failed with exit code 3' web.log
	assert gone task
}

@test "a signal is held back until the task has a handler for it" {
	blocks "$HUP"
	notifier_start web sh -c 'touch up; until [ -e go ]; do sleep 0.1; done; . ./task'
	eventually test -e up
	leasefs store put a value=two
	eventually grep -q signalling web.log
	leasefs store put a value=three
	consistently -t 1 alive web
	touch go
	eventually grep -q 'HUP three' events
	consistently -t 1 prints 1 count_lines events HUP
}

@test "a signal is not held back for ever" {
	blocks "$HUP"
	notifier_start web sh -c 'touch up; exec sleep 600'
	eventually test -e up
	leasefs store put a value=two
	await_exit web 30
	assert_eq "$status" 129
}

@test "a burst of updates under wait ends in one signal, after the last value" {
	use_plain_build
	blocks "$HUP; wait {; min = \"3s\"; max = \"60s\"; }"
	start_task
	for n in $(seq 50); do leasefs store put a "value=$n"; done
	settles_on 'start,HUP 50'
}

@test "a lazy file's first value notifies nobody, and its second does" {
	blocks "$HUP; lazy = true"
	start_task
	assert prints one cat "$MNT/web/a/value"
	settles_on start
	leasefs store put a value=two
	settles_on 'start,HUP two'
}

@test "a task that loses its directory runs on, and follows the next mount" {
	blocks "$ENV"
	start_task
	daemon_stop
	eventually grep -q 'runs on without its directory' web.log
	daemon_start
	eventually grep -q 'has its directory again' web.log
	settles_on 'start one'
	leasefs store put a value=two
	settles_on 'start one,start two'
}

@test "--pid signals a process that something else started, and ends with it" {
	blocks "$HUP"
	background other sh task
	eventually grep -q start events
	watch --pid "$(pid_of other)"
	leasefs store put a value=two
	settles_on 'start,HUP two'
	signal TERM other
	await_exit web
	assert_eq "$status" 0
}

@test "--restart-command restarts it with the new variables, and is retried if it fails" {
	blocks "$ENV"
	background other sh task
	eventually grep -q start events
	watch --pidfile task.pid --restart-command \
		'[ -e tried ] || { touch tried; exit 1; }; kill $(cat task.pid); sh task &'
	leasefs store put a value=two
	settles_on 'start,start two'
	eventually grep -q 'restart command failed with exit code 1' web.log
	assert gone other
	stop web
	assert_eq "$status" 0
	assert alive task
}

@test "--pidfile is read at each change" {
	blocks "$HUP"
	echo nonsense >task.pid
	watch --pidfile task.pid
	leasefs store put a value=two
	eventually grep -q 'task.pid does not hold a pid' web.log
	background other sh task
	settles_on 'start,HUP two'
	stop other
	background other sh task
	eventually prints 2 count_lines events start
	leasefs store put a value=three
	settles_on 'start,HUP two,start,HUP three'
}

@test "a signal is held until there is a pid file, is sent once, and holds no script back" {
	blocks "$HUP" "$(script 'echo script >>events')"
	watch --pidfile task.pid
	leasefs store put a value=two
	eventually prints script events
	leasefs store put a value=three
	eventually prints script,script events
	eventually grep -q 'holding the signal back: task.pid: No such file' web.log
	background other sh task
	settles_on 'script,script,start,HUP three'
}

@test "a signal is held while the pid file names a process that has ended" {
	blocks "$HUP"
	sh -c 'echo $$ >task.pid'
	watch --pidfile task.pid
	leasefs store put a value=two
	eventually grep -q 'holding the signal back' web.log
	background other sh task
	settles_on 'start,HUP two'
}

@test "a task that restarts needs --restart-command" {
	blocks "$ENV"
	run -2 leasefs-notify --dir "$MNT/web" --pid $$
	assert_contains "$output" 'a/value has change_mode "restart", which needs --restart-command'
}
