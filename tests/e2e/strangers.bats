# Root believes nothing that another user, or whoever can write a secret, controls.
# seconds: 25
# shellcheck disable=SC2016 # the templates' and the tasks' own
load lib/harness
load lib/sandbox
load lib/terminal

before_each() {
	leasefs store put app value=one
	install -d -o 1000 -g 1000 theirs
	install -m 600 /dev/stdin roots <<<'what only root may read'
	web
}

# web [SETTING [MORE OF THE BLOCK]]: the configuration.
web() {
	config <<-EOT
		task "web" {
		  ${1-}
		  secret "app" {
		    path  = "app"
		    splay = "0s"
		    ${2-}
		  }
		}
	EOT
}

ALL_FIELDS='template {
	destination = "env"
	env         = true
	splay       = "0s"
	data        = "{{ range $k, $v := (secret `app`).Data }}{{ $k }}={{ $v }}\n{{ end }}"
}'

@test "a secret's fields steer no loader, shell or interpreter" {
	leasefs store put app value=one "LD_PRELOAD=$T/x.so" "PYTHONPATH=$T" "PATH=$T/theirs" LEASEFS_DIR=/x
	web "$ALL_FIELDS"
	run -0 --separate-stderr leasefs run -c leasefs.hcl -- sh -c 'echo "$value [$LD_PRELOAD$PYTHONPATH] $PATH"'
	assert_eq "$output" "one [] $PATH"
}

@test "the command is found by the caller's PATH, even where the task's own is written out" {
	install /dev/stdin theirs/printenv <<<$'#!/bin/sh\necho theirs'
	leasefs store put app "value=$T/theirs"
	web '' 'env = { PATH = "value" }'
	assert prints "$T/theirs" leasefs run -c leasefs.hcl -- printenv PATH
}

@test "root's restart command has none of the variables of another user's task" {
	web 'user = "1000"' 'env = { VALUE = "value" }'
	daemon_start
	background other sleep 600
	background web leasefs-notify --dir "$MNT/web" --pid "$(pid_of other)" \
		--restart-command 'echo "[$VALUE] $LEASEFS_DIR" >ran'
	eventually eval 'leasefs store put app "value=$RANDOM" && test -s ran'
	assert prints "[] $MNT/web" cat ran
}

@test "a user's link leads no token file, file argument, key file or audit log to what is root's" {
	as_user 1000 ln -s "$T/roots" theirs/link
	config <<-EOT
		audit_log = "$T/theirs/link"
		vault { address = "http://127.0.0.1:8200", auth "token" { file = "$T/theirs/link" } }
		task "token" { secret "s" { path = "kv/app" } }
		task "file" { template { destination = "out", data = "{{ file \`$T/theirs/link\` }}" } }
	EOT
	daemon_start
	for task in token file; do
		eventually mentions 'another user controls' status_of "$task" '.files[0].error'
	done
	eventually grep -q 'audit log .*another user controls' daemon.log
	assert prints 'what only root may read' cat roots
	run -1 leasefs store put stolen value=@theirs/link
	run -1 leasefs --state-dir other store put app value=one --key-file theirs/link
	assert_contains "$output" 'another user controls'
}

@test "a user's pid file gets only that user's processes signalled" {
	web '' 'change_mode = "signal", change_signal = "SIGKILL"'
	daemon_start
	background roots sleep 600
	background users setpriv --reuid 1000 --regid 1000 --clear-groups sleep 600
	install -o 1000 -m 644 roots.pid theirs/pid
	background web leasefs-notify --dir "$MNT/web" --pidfile theirs/pid
	eventually eval 'leasefs store put app "value=$RANDOM" && grep -q "is refused: uid 1000 owns it" web.log'
	cat users.pid >theirs/pid
	eventually gone users
	assert alive roots
}

@test "a stranger's directory is no task's" {
	daemon_start
	leasefs wait web
	cp -rL "$MNT/web/.leasefs" theirs/ && chown -R 1000 theirs
	run -125 leasefs-notify --dir theirs -- touch started
	assert_contains "$output" 'uid 1000 owns it'
	refute test -e started
}

@test "a stranger's state directory is refused, as is a stranger's part of one" {
	mkdir -m 1777 shared && as_user 1000 mkdir shared/control
	as_user 1000 ln -s "$T/state" theirs/link
	for dir in theirs shared theirs/link; do
		for command in "mount -c leasefs.hcl $MNT" status 'store put app value=one' 'store get app' 'keyring ls'; do
			# shellcheck disable=SC2086
			run -1 leasefs --state-dir "$dir" $command
			assert_contains "$output" 'refusing the state directory'
		done
		run -125 leasefs --state-dir "$dir" run -c leasefs.hcl -- true
		run -1 leasefs --state-dir "$dir" doctor -c leasefs.hcl
	done
	assert prints 'control link' eval 'find theirs shared -mindepth 1 -printf "%f\n" | sort | paste -sd" "'
}

@test "a socket that a stranger serves is sent nothing" {
	need socat
	background stranger setpriv --reuid 1000 --regid 1000 --clear-groups \
		socat -u "UNIX-LISTEN:$T/theirs/s,fork" "CREATE:$T/theirs/heard"
	eventually test -S theirs/s
	plain_spec spec
	run -125 leasefs-notify --socket theirs/s --spec spec.hcl --at at -- true
	assert_contains "$output" 'uid 1000 serves it'
	mkdir -p state/control && mv theirs/s state/control/daemon.sock
	run -1 leasefs task add spec.hcl
	assert_contains "$output" 'uid 1000 serves it'
	refute test -s theirs/heard
}

@test "a command that runs as another user has that user's variables, and not root's terminal" {
	need script
	web 'user = "nobody"'
	USER=root LOGNAME=root run -0 leasefs run -c leasefs.hcl -- sh -c 'echo "$HOME $USER $LOGNAME"'
	assert_eq "$output" "$(getent passwd nobody | cut -d: -f6) nobody nobody"
	echo 'echo "tty=$(ps -o tty= -p $$)"; read -r line; echo "heard $line"; exec sleep 600' >task
	on_terminal 'leasefs run -c leasefs.hcl -- sh task'
	shows 'tty=?'
	press 'words\n' && shows 'heard words'
	press '\003'
	await_exit terminal
	assert_eq "$status" 130
}

@test "the command keeps none of the capabilities that run was given" {
	chown -R 1000:1000 state
	run -0 setpriv --reuid 1000 --regid 1000 --clear-groups --inh-caps +sys_admin,+dac_override \
		--ambient-caps +sys_admin,+dac_override "$PLAIN_BIN/leasefs" run -c leasefs.hcl -- \
		grep -cE '^Cap(Inh|Prm|Eff|Amb):\s0+$' /proc/self/status
	assert_eq "${lines[-1]}" 4
}
