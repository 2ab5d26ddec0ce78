# A shell, a script and systemd find things as they would be without leasefs.
# seconds: 30
# shellcheck disable=SC2016 # the tasks' scripts are for their own shells
load lib/harness
load lib/terminal

before_each() {
	leasefs store put app value=one
	config <<<'task "web" { secret "app" { path = "app", env = { VALUE = "value" }, splay = "0s" } }'
}

@test "Ctrl-C ends a loop around the command, unless the command takes it for itself" {
	need script
	echo 'for turn in 1 2; do leasefs run -c leasefs.hcl -- sh -c "$1; echo turn $turn; read x"; done; echo over' >loop
	on_terminal 'bash --norc -i'
	press 'PS1="code=\\$? "\n' && shows code=0
	press 'bash loop :; echo never\n' && shows 'turn 1'
	press '\003' && shows code=130
	refute grep -E '^(turn 2|over)' terminal.log
	press 'bash loop "trap exit INT; echo -n again"\n' && shows 'againturn 1'
	press '\003' && shows 'againturn 2'
	press '\n' && shows '^over'
	run -130 leasefs run -c leasefs.hcl -- sh -c 'exit 130'
}

@test "a template can be a program, and a change_script can name it" {
	config <<-'EOT'
		task "web" {
		  template {
		    destination = "local/reload.sh"
		    perms       = "755"
		    splay       = "0s"
		    data        = "#!/bin/sh\necho {{ (secret `app`).Data.value }} >>ran\n"
		    change_mode = "script"
		    change_script { command = "local/reload.sh" }
		  }
		}
	EOT
	task_start web sh -c '"$LEASEFS_DIR/reload.sh" && exec sleep 600'
	eventually prints one cat ran
	leasefs store put app value=two
	eventually prints 'one two' paste -sd' ' ran
}

@test "a command that goes into the background is told why it was ended" {
	run -0 leasefs run -c leasefs.hcl -- setsid -f sleep 600
	assert_match "$output" 'setsid has exited and left processes in the background.*foreground.*--pidfile'
}

@test "socket activation works, across restarts" {
	need systemd-socket-activate
	daemon_start
	background web systemd-socket-activate -l 127.0.0.1:8400 -E PATH leasefs-notify --dir "$MNT/web" -- \
		sh -c '[ "$LISTEN_PID $LISTEN_FDS" = "$$ 1" ] && [ -S /proc/self/fd/3 ] && echo "$VALUE" >>starts; exec sleep 600'
	eventually bash -c ': </dev/tcp/127.0.0.1/8400'
	eventually prints one cat starts
	leasefs store put app value=two
	eventually prints 'one two' paste -sd' ' starts
}

@test "a Type=notify unit becomes ready on its command's word, and stays so across restarts" {
	need systemctl systemd-notify
	unit() { on_machine systemctl show web --value -p "$1"; }
	machine_start --systemd
	cat >task <<-'EOT'
		trap 'systemd-notify STOPPING=1; exit' TERM
		touch waiting
		until [ -e go ]; do sleep 0.1; done
		systemd-notify --ready --pid=$$ --status="on $VALUE"
		sleep 600 & wait
	EOT
	machine_write /etc/systemd/system/web.service <<-EOT
		[Unit]
		DefaultDependencies=no
		[Service]
		Type=notify
		WorkingDirectory=$T
		ExecStart=$PLAIN_BIN/leasefs --state-dir $LEASEFS_STATE_DIR run -c leasefs.hcl -- sh task
	EOT
	on_machine systemctl start --no-block web
	eventually test -e waiting
	assert prints activating unit ActiveState
	touch go
	eventually prints 'on one' unit StatusText
	leasefs store put app value=two
	eventually prints 'on two' unit StatusText
	assert prints active unit ActiveState
}

@test "another allocator may be preloaded" {
	use_plain_build
	run -0 env LD_PRELOAD=libjemalloc.so.2 leasefs run -c leasefs.hcl -- \
		sh -c 'grep -q jemalloc /proc/$$/maps && echo "$VALUE"'
	# Only libc's heap can be locked in advance, where the limit on locked memory cannot be lifted.
	if (ulimit -l unlimited 2>/dev/null); then
		assert_eq "$output" one
	else
		assert_match "$output" $'^leasefs: warning: cannot lock all memory[^\n]*\none$'
	fi
}

# limited FLAG AMOUNT COMMAND...
limited() (
	ulimit "$1" "$2" && exec "${@:3}"
)

@test "a limit that leaves enough works, and one that does not is named at once" {
	use_plain_build
	for limit in '-v 8000000' '-v 200000' '-d 60000' '-n 48' '-f 1024'; do
		# shellcheck disable=SC2086
		assert prints one limited $limit leasefs run -c leasefs.hcl -- printenv VALUE
	done
	for limit in '-v 90000' '-d 20000' '-n 16' '-f 100'; do
		# shellcheck disable=SC2086
		run -1 limited $limit leasefs mount -c leasefs.hcl "$MNT"
		assert_contains "$output" "ulimit ${limit% *}"
		refute mounted
	done
	run -1 limited -f 0 leasefs store put app value=two
	assert_contains "$output" 'ulimit -f'
}

@test "the directories of runs that were killed outright are cleared by the next, and no other" {
	for name in a b c; do
		background "$name" leasefs run -c leasefs.hcl -- sh -c 'echo "$LEASEFS_DIR" >>dirs; exec sleep 600'
	done
	eventually prints 3 count_lines dirs
	mapfile -t pids < <(scope_pids)
	kill -STOP "${pids[@]}" 2>/dev/null || true
	kill -KILL "${pids[@]}" 2>/dev/null || true
	for name in a b c; do await_exit "$name"; done
	xargs stat <dirs >/dev/null
	task_start web sh -c 'echo "$LEASEFS_DIR" >live; while cat "$LEASEFS_DIR/app/value" >/dev/null; do sleep 0.1; done'
	eventually test -s live
	eventually eval 'leasefs run -c leasefs.hcl -- true && prints "$(<live)" find /run -maxdepth 1 -name "leasefs.*"'
	consistently -t 1 alive web
}
