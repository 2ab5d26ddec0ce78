# The notifier as the parent of a task: exit codes, signals, the process tree and the terminal.
# seconds: 25
# shellcheck disable=SC2016 # the tasks' scripts are for their own shells
load lib/harness
load lib/terminal

before_each() {
	leasefs store put app value=one
	config <<-EOT
		task "web" {
		  kill_timeout = "1s"
		  secret "app" {
		    path  = "app"
		    env   = { VALUE = "value" }
		    splay = "0s"
		  }
		}
	EOT
}

starts() {
	paste -sd' ' starts
}

# A task with a child, a child in a session of its own, and an orphan. Each writes its pid.
start_family() {
	daemon_start
	cat >member <<<'echo $$ >>family; exec sleep 600'
	notifier_start web sh -c 'sh member & setsid sh member & (setsid sh member &); . ./member'
	eventually prints 4 count_lines family
}

family_gone() {
	local pid
	while read -r pid; do gone "$pid" || return; done <family
}

state_of() {
	ps -o state= -p "$(<"$1")"
}

@test "the exit code is the command's, and success says nothing" {
	daemon_start
	run -0 leasefs-notify --dir "$MNT/web" -- true
	assert_eq "$output" ''
	run -42 leasefs-notify --dir "$MNT/web" -- sh -c 'exit 42'
	run -137 leasefs-notify --dir "$MNT/web" -- sh -c 'kill -9 $$'
	run -127 leasefs-notify --dir "$MNT/web" -- no-such-program
	assert_contains "$output" 'cannot run no-such-program'
	run -126 leasefs-notify --dir "$MNT/web" -- "$T/leasefs.hcl"
}

@test "the command gets the variables, its standard input, and nothing of the notifier's" {
	daemon_start
	VALUE=inherited OTHER=kept run -0 leasefs-notify --dir mnt/web -- \
		sh -c 'echo "$VALUE $OTHER $LEASEFS_DIR $(cat)"' <<<typed
	assert_eq "$output" "one kept $MNT/web typed"
	assert prints "$(ls /proc/self/fd)" leasefs-notify --dir "$MNT/web" -- ls /proc/self/fd
	assert_match "$(leasefs-notify --dir "$MNT/web" -- grep SigBlk /proc/self/status)" $'\t0+$'
}

@test "signals are forwarded, once each" {
	daemon_start
	background web setsid leasefs-notify --dir "$MNT/web" -- sh -c \
		'for s in HUP USR1 WINCH; do trap "echo $s >>got" $s; done; touch up; while :; do sleep 1 & wait; done'
	eventually test -e up
	signal HUP web && eventually prints 1 count_lines got
	signal WINCH web && eventually prints 2 count_lines got
	kill -USR1 -- "-$(pid_of web)"
	eventually prints 3 count_lines got
	consistently -t 1 prints 'HUP WINCH USR1' paste -sd' ' got
}

@test "the whole tree is gone before the next starts, even a server that ignores TERM" {
	daemon_start
	cat >server <<-'EOT'
		trap '' TERM
		flock -n port true || echo busy >>starts
		exec flock port sh -c 'echo "$VALUE" >>starts; exec sleep 600'
	EOT
	notifier_start web sh -c 'setsid sh server; true'
	eventually prints one starts
	leasefs store put app value=two
	eventually prints 'one two' starts
	eventually grep -q 'has not stopped on SIGTERM' web.log
	signal KILL web
}

@test "what a command leaves behind ends with it" {
	start_family
	kill "$(ps -o pid= --ppid "$(ps -o pid= --ppid "$(pid_of web)" | xargs)" --sort start_time | head -n 1)"
	await_exit web
	assert_eq "$status" 143
	assert family_gone
}

@test "the guard inherits no lock from the notifier's threads" {
	# Only `run` has the sanitizer's allocator, whose locks stay held across fork().
	for _ in $(seq 50); do
		timeout -s KILL 20 leasefs run -c leasefs.hcl -- sh -c 'sleep 600 &'
	done
	refute pgrep -x leasefs-guard
}

@test "nothing runs on after kill -9 of the notifier" {
	start_family
	signal KILL web
	eventually family_gone
}

@test "nothing runs on after kill -9 of the guard" {
	start_family
	kill -9 "$(ps -o pid= --ppid "$(pid_of web)")"
	await_exit web
	assert_eq "$status" 125
	assert family_gone
}

@test "as PID 1 it reaps orphans, and takes none of them for the task" {
	daemon_start
	run -7 unshare --pid --fork --mount-proc leasefs-notify --dir "$MNT/web" -- sh -c '
		for i in $(seq 50); do (sh -c "sleep 0.1; exit 3" &); done
		while [ "$(ps -e -o comm= | grep -cE "^(sleep|sh)")" -gt 2 ]; do sleep 0.1; done
		ps -e -o state= | grep -c Z; exit 7'
	assert_eq "$output" 0
}

@test "a change during a restart leaves the task on the newest value" {
	sed -i 's/"1s"/"60s"/' leasefs.hcl
	daemon_start
	notifier_start web sh -c 'trap "touch stopping; until [ -e go ]; do sleep 0.1; done; exit" TERM
		echo "$VALUE" >>starts; sleep 600 & wait'
	eventually prints one starts
	leasefs store put app value=two
	eventually test -e stopping
	leasefs store put app value=three
	eventually prints three cat "$MNT/web/.leasefs/current/app/value"
	touch go
	eventually prints 'one three' starts
	consistently -t 1 prints 'one three' starts
}

@test "a change does not revive a task that was told to end" {
	daemon_start
	notifier_start web sh -c 'trap "touch stopping; until [ -e go ]; do sleep 0.1; done; exit 7" TERM
		echo "$VALUE" >>starts; sleep 600 & wait'
	eventually prints one starts
	signal TERM web
	eventually test -e stopping
	leasefs store put app value=two
	eventually prints two cat "$MNT/web/app/value"
	consistently -t 2 alive web
	touch go
	await_exit web
	assert_eq "$status $(starts)" '7 one'
}

@test "on a terminal Ctrl-Z, fg and Ctrl-C work as without leasefs" {
	need script
	cat >task <<-'EOT'
		trap 'echo INT >>got' INT
		echo $$ >task.pid
		while :; do read -r line && echo "heard $line $VALUE" && [ "$line" != bye ] || [ -z "$line" ] || exit 9; done
	EOT
	on_terminal 'bash --norc -i'
	press 'leasefs run -c leasefs.hcl -- sh task\n'
	eventually test -s task.pid
	press 'first\n' && shows 'heard first one'
	press '\032' && shows Stopped
	assert prints T state_of task.pid
	press 'fg\n'
	eventually prints S state_of task.pid
	press '\003'
	eventually prints INT cat got
	press 'second\n' && shows 'heard second one'
	assert prints INT cat got
	# It has lived through Ctrl-C, so it is still restarted.
	first=$(<task.pid)
	leasefs store put app value=two
	eventually prints_other_than "$first" cat task.pid
	press 'bye\n' && shows 'heard bye two'
	press 'echo "code=$?"\n' && shows code=9
}

@test "an interactive shell gets the terminal, and so does its successor" {
	need script
	on_terminal 'leasefs run -c leasefs.hcl -- bash --norc -i'
	press 'echo "value=$VALUE"\n' && shows value=one
	press 'sh -c "echo \\$\\$ >job.pid; exec sleep 600"\n'
	eventually test -s job.pid
	press '\032' && shows Stopped
	leasefs store put app value=two
	eventually gone "$(<job.pid)"
	shows 'killing it'
	press 'echo "value=$VALUE"; exit 5\n' && shows value=two
	await_exit terminal
	assert_eq "$status" 5
}
