# `run --no-mount`, on a host that has no FUSE device.
# seconds: 45
# shellcheck disable=SC2016,SC2030,SC2031 # the commands are for their own shells; exports for one test
load lib/harness
load lib/no_fuse

setup_file() {
	remove_fuse_device
	vault_start
	postgres_start
}

before_each() {
	leasefs store put a value=one other=one
}

after_each() {
	leave_scope
	eventually prints '' private_dirs
}

# web_config [MORE OF THE BLOCK [MORE OF THE TASK]]
web_config() {
	config <<-EOT
		task "web" {
		  kill_timeout = "1s"
		  secret "a" {
		    provider = "local"
		    path     = "a"
		    splay    = "0s"
		    env      = { VALUE = "value" }
		    ${1-}
		  }
		  ${2-}
		}
	EOT
}

# start COMMAND...: as the process "web". Returns once it is ready, with its directory in $DIR.
start() {
	background web leasefs run --no-mount -c leasefs.hcl -- "$@"
	applied
	DIR=$(leasefs status --json | jq -r .mountpoint)
}

start_recorder() {
	start sh -c 'trap "cat $LEASEFS_DIR/a/value >>signals" HUP; echo "$VALUE" >>starts
		while :; do sleep 100 & wait; done'
	eventually test -s starts
}

applied() {
	eventually prints true status_of web .applied
}

starts() {
	paste -sd' ' starts
}

generations() {
	find "$DIR/.leasefs" -name 'generation-*' | wc -l
}

child_named() {
	pgrep -P "$(keeper_pid)" -x "$1"
}

@test "the layout is the mount's, in a private directory that goes with the command" {
	web_config '' 'template {
		destination = "deep/er/run.sh"
		data        = "#!/bin/sh\necho ran"
		perms       = "500"
		lazy        = true
	}'
	run -7 leasefs run --no-mount -c leasefs.hcl -- sh -c 'cd "$LEASEFS_DIR" && pwd >"$T/dir" &&
		stat -c "%A %n" . a a/* deep/er/run.sh .leasefs/env .leasefs/status.json .leasefs/current &&
		deep/er/run.sh && . .leasefs/env && cat .leasefs/current/a/other && echo " $VALUE" &&
		jq -r .state .leasefs/status.json; exit 7'
	assert_eq "$output" "$(printf '%s\n' 'drwx------ .' 'drwx------ a' '-r-------- a/other' '-r-------- a/value' \
		'-r-x------ deep/er/run.sh' '-r-------- .leasefs/env' '-r-------- .leasefs/status.json' \
		'lrwxrwxrwx .leasefs/current' ran 'one one' fresh)"
	assert_match "$(<dir)" '^/dev/shm/'
	refute test -e "$(<dir)"
	assert prints '' find "$LEASEFS_STATE_DIR/control" "$LEASEFS_STATE_DIR/state" -mindepth 1

	mkdir -m 700 runtime
	run -0 env XDG_RUNTIME_DIR="$T/runtime" leasefs run --no-mount -c leasefs.hcl -- printenv LEASEFS_DIR
	assert_match "$output" "^$T/runtime/"
	assert prints '' ls -A runtime
	mount -t tmpfs -o ro,mode=700 none runtime
	run -125 env XDG_RUNTIME_DIR="$T/runtime" leasefs run --no-mount -c leasefs.hcl -- true
	assert_match "$output" 'XDG_RUNTIME_DIR.*Read-only'
	run -2 leasefs run --no-mount --at "$T/at" -c leasefs.hcl -- true
	assert_contains "$output" link
}

@test "a task logs in through rotations and a worker's crash, and leaves no lease behind" {
	db_role app 3s 7s
	config <<<'task "web" {
		secret "db" {
			path  = "database/creds/app"
			env   = { PGUSER = "username", PGPASSWORD = "password" }
			splay = "0s"
		}
	}'
	start db-task logins
	eventually at_least 2 login_users logins
	kill -KILL "$(worker_pid)"
	eventually at_least 3 login_users logins
	assert prints "$(task_user logins)" cat "$DIR/db/username"
	stop web
	assert prints 0 login_failures logins
	assert prints 3 minted_users app
	assert prints 0 live_leases database/creds/app
	eventually prints 0 live_users app
}

@test "a process keeps its lease, also through a crash, until it has been restarted" {
	local first
	db_role held 1h 2h
	config <<<'task "web" {
		kill_timeout = "1m"
		secret "db" {
			path  = "database/creds/held"
			env   = { PGUSER = "username", PGPASSWORD = "password" }
			splay = "0s"
		}
	}'
	start sh -c 'trap "touch asked; until [ -e go ]; do sleep 0.1; done; exit" TERM
		echo "$PGUSER $PGPASSWORD" >>starts; sleep 100 & wait'
	eventually test -s starts
	read -ra first <starts
	background rotate leasefs rotate web
	eventually test -e asked
	kill -KILL "$(worker_pid)"
	consistently -t 3 can_log_in "${first[@]}"
	assert prints false status_of web .applied
	touch go
	eventually prints 2 count_lines starts
	eventually prints 1 live_users held
	refute -2 can_log_in "${first[@]}"
	applied
}

@test "files that change together are one generation and one restart, and the rest stay" {
	local round inode
	web_config '' 'template {
		destination = "fixed"
		data        = "text"
	}'
	start_recorder
	inode=$(stat -c %i "$DIR/fixed")
	background pairs sh -c 'until [ -e "$T/enough" ]; do
		cd -P "$0/.leasefs/current" && cat a/value a/other && echo; done >"$T/pairs" 2>&1' "$DIR"
	for round in 1 2 3 4 5; do
		leasefs store put a value="v$round" other="v$round"
		eventually prints $((round + 1)) count_lines starts
	done
	touch enough
	await_exit pairs
	refute grep -vxE '(one|v[1-5])\1' pairs
	assert at_least 3 count_lines <(sort -u pairs)
	assert prints 'one v1 v2 v3 v4 v5' starts
	assert prints "$inode" stat -c %i "$DIR/fixed"
	leasefs store put a value=last
	eventually prints value ls "$DIR/a"
	eventually prints 1 generations
}

@test "a signal, a script, a link and a copy follow a change" {
	config <<-EOT
		task "web" {
		  secret "a" {
		    provider      = "local"
		    path          = "a"
		    change_mode   = "signal"
		    change_signal = "SIGHUP"
		    splay         = "0s"
		  }
		  template {
		    destination = "kv"
		    data        = "{{ with secret \"kv/followed\" }}{{ .Data.data.value }}{{ end }}"
		    link        = "$T/linked"
		    copy_to     = "$T/copied"
		    change_mode = "script"
		    splay       = "0s"
		    change_script {
		      command = "/bin/cp"
		      args    = ["$T/copied", "$T/scripted"]
		    }
		  }
		}
	EOT
	kv_put kv/followed value=one
	start_recorder
	assert prints oneone cat linked copied
	leasefs store put a value=two
	eventually prints two cat signals
	kv_put kv/followed value=two
	leasefs refresh web
	assert prints two cat linked
	leasefs wait web --applied
	assert prints two cat scripted
	assert prints 1 count_lines starts
}

@test "a value that validate rejects is never shown" {
	web_config 'validate {
		command = "grep"
		args    = ["-qv", "bad", "a/value"]
	}'
	start_recorder
	leasefs store put a value=bad
	eventually prints a status_of web '.rejected[].block'
	eventually prints a jq -r '.rejected[].block' "$DIR/.leasefs/status.json"
	assert prints one cat "$DIR/a/value"
	eventually prints '' find "$DIR/.leasefs" -name 'candidate-*'
	leasefs store put a value=two
	eventually prints 'one two' starts
	stop web
	leasefs store put a value=bad
	run -125 leasefs run --no-mount -c <(sed 's/kill_timeout/startup_timeout/' leasefs.hcl) -- true
	assert_contains "$output" 'is rejected'
}

@test "a value on which the command does not get ready is taken back" {
	echo one >good
	web_config '' 'ready {
		http    = "http://127.0.0.1:8080/"
		timeout = "1s"
	}'
	start http-service -l 127.0.0.1:8080 -v VALUE -f good service.log
	leasefs store put a value=bad
	eventually prints a status_of web '.rejected[].block'
	eventually prints $'one\nbad\none' awk '$1 == "start" { print $2 }' service.log
	applied
	assert prints one cat "$DIR/a/value"
}

@test "past max_stale the files go, and the command is stopped" {
	kv_put kv/fading value=one
	config <<<'task "web" {
		refresh_interval = "1s"
		max_stale        = "1s"
		secret "app" { path = "kv/fading" }
	}'
	start sh -c 'trap "find $LEASEFS_DIR -name value >left; exit" TERM; sleep 100 & wait'
	kv_delete kv/fading
	await_exit web
	assert grep -q 'withheld past max_stale' web.log
	assert prints '' cat left
}

@test "changes go on after the publisher or the keeper is killed" {
	web_config
	start_recorder
	kill -KILL "$(child_named leasefs-publish)"
	leasefs store put a value=two
	eventually prints 'one two' starts
	kill -KILL "$(keeper_pid)"
	leasefs store put a value=three
	eventually prints 'one two three' starts
	stop web
	refute test -e "$DIR"
	assert prints '' ls -A "$LEASEFS_STATE_DIR/control"
}

@test "after SIGKILL the files and the lease go; if nothing survives, at the next run" {
	local pids
	db_role killed 1h 2h
	web_config '' 'secret "db" { path = "database/creds/killed" }'
	start sleep 100
	stop web KILL
	eventually prints '' private_dirs
	assert prints 0 live_leases database/creds/killed

	start sleep 100
	leasefs run --no-mount --secret a --provider local -- true
	mapfile -t pids < <(scope_pids | grep -Fxf <(pgrep leasefs))
	kill -STOP "${pids[@]}"
	kill -KILL "${pids[@]}"
	await_exit web
	assert prints one cat "$DIR/a/value"
	leasefs run --no-mount --secret a --provider local -- true
	refute test -e "$DIR"
	eventually prints 0 live_leases database/creds/killed
}

@test "on a full filesystem the old files stay together, and the change follows once there is room" {
	mkdir small && mount -t tmpfs -o size=256k small small
	export XDG_RUNTIME_DIR=$T/small
	web_config
	start_recorder
	refute dd if=/dev/zero of=small/filler bs=4k
	leasefs store put a value=two other=two
	eventually grep -q 'cannot publish its files: No space left on device' web.log
	assert prints oneone cat "$DIR/a/value" "$DIR/a/other"
	rm small/filler
	eventually prints 'one two' starts
	assert prints twotwo cat "$DIR/a/value" "$DIR/a/other"
}

@test "root's task of another user can read its files, and change nothing that the notifier obeys" {
	mkdir -m 700 runtime
	mkdir -m 777 out
	export XDG_RUNTIME_DIR=$T/runtime
	web_config 'validate {
		command = "cat"
		args    = ["a/value"]
	}' 'user = "nobody"'
	start sh -c 'echo $(id -un; ls "$LEASEFS_DIR/a"; cat "$LEASEFS_DIR/a/value") >>out/starts; exec sleep 100'
	eventually test -s out/starts
	leasefs store put a value=two
	eventually prints $'nobody other value one\nnobody value two' cat out/starts
	assert prints '' find "$DIR" ! -user root ! -name value ! -name other ! -name env ! -name .environ
	assert prints '' find "$DIR" ! -type l -perm /027
	refute as_user 1234 cat "$DIR/a/value"
	# CAP_CHOWN, CAP_DAC_OVERRIDE and CAP_FOWNER, under a filter.
	assert_match "$(<"/proc/$(child_named leasefs-publish)/status")" 'CapPrm:.0+b.*Seccomp:.2'
}

@test "listen and overlap hand a socket from one process to the next" {
	printf 'one\ntwo\n' >good
	web_config '' 'listen = ["127.0.0.1:8080"], overlap = true, restart_group = "g"
		ready { http = "http://127.0.0.1:8080/health" }'
	start http-service -v VALUE -f good served
	background client http-load http://127.0.0.1:8080/ 100
	eventually at_least 1 count_lines client.log '^ok [0-9]+ [0-9]+ one '
	leasefs store patch a value=two
	eventually at_least 30 count_lines client.log '^ok [0-9]+ [0-9]+ two '
	applied
	refute grep -v '^ok ' client.log
}
