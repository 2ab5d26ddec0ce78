# seconds: 150
load lib/harness
load lib/load

export BATS_TEST_TIMEOUT=300

before_each() {
	counter_config
	daemon_start
	leasefs wait web
	leasefs wait steady
}

quick_worker_pid() {
	[[ $("$PLAIN_BIN/leasefs" status --json) =~ \"worker_pid\":\ *([0-9]+) ]] && echo "${BASH_REMATCH[1]}"
}

@test "200 kills of the worker under load give no failed, torn or stale read and no extra notification" {
	lease=$(status_of steady '.secrets[0].lease_id')
	load_start
	RANDOM=1
	for _ in $(seq 200); do
		worker=$(quick_worker_pid)
		# Not a wait: it spreads the kills over what the worker does.
		sleep "0.0$((RANDOM % 60))"
		kill -9 "$worker"
	done
	load_stop
	assert prints "$lease" status_of steady '.secrets[0].lease_id'
	eventually at_least 200 count_lines "$T/daemon.log" 'the worker died of SIGKILL'
}

@test "a dead publisher is replaced, and no change is lost" {
	load_start
	worker=$(worker_pid)
	for _ in $(seq 10); do
		publisher=$(child_named leasefs-publish)
		written=$(stat -c %s "$T/floor")
		kill -9 "$publisher"
		eventually prints_other_than "$publisher" child_named leasefs-publish
		eventually at_least $((written + 2)) stat -c %s "$T/floor"
	done
	load_stop
	assert prints "$worker" worker_pid
}

@test "a worker that is stopped is replaced, and its readers go on" {
	worker=$(worker_pid)
	kill -STOP "$worker"
	assert prints 0:x timeout 20 cat "$MNT/web/s/a"
	assert prints_other_than "$worker" worker_pid
}

@test "a worker that hangs in its loop is replaced" {
	need strace
	worker=$(worker_pid)
	background strace strace -p "$worker" -e trace=accept4 -e inject=accept4:delay_enter=60s
	eventually grep -q attached "$T/strace.log"
	assert prints_other_than "$worker" worker_pid
	eventually grep -q 'the worker hung' "$T/daemon.log"
}

@test "open files, pins and waiting opens outlive the worker" {
	exec {file}<"$MNT/web/s/a" {pin}<"$MNT/web/.leasefs/current/"
	counter_put 1
	leasefs refresh web
	kill -9 "$(worker_pid)"
	eventually prints 1 status_of web '.generations[0] | select(.pinned_by != []) | .generation'
	assert prints 0:x cat "/dev/fd/$pin/s/b"
	assert prints 0:x cat <&"$file"
	exec {pin}<&- {file}<&-
	eventually prints '[2]' status_of web '[.generations[].generation] | tojson'
}

@test "a crash loop is slowed down, and ends when its cause does" {
	# The sanitizers would report these faults as faults.
	daemon_stop
	use_plain_build
	daemon_start
	for _ in $(seq 5); do
		worker=$(worker_pid)
		kill -SEGV "$worker"
		eventually prints_other_than "$worker" worker_pid
	done
	eventually mentions 'died of SIGSEGV; starting another in 200ms' cat "$T/daemon.log"
	assert prints 0:x cat "$MNT/web/s/a"
}

@test "after everything was killed, mount clears the dead mount and notifiers carry on" {
	notifier_start steady sh -c "echo \$PASSWORD >>$T/starts; exec sleep 1000"
	eventually test -s "$T/starts"
	lease=$(status_of steady '.secrets[0].lease_id')
	kill -9 "$(keeper_pid)" "$(worker_pid)" "$(child_named leasefs-publish)"
	await_exit daemon
	leasefs mount -c leasefs.hcl "$MNT"
	leasefs wait steady
	assert prints 1 grep -c " $MNT " /proc/mounts
	assert prints "$lease" status_of steady '.secrets[0].lease_id'
	consistently prints 1 count_lines "$T/starts"
	leasefs rotate steady
	eventually prints "$(<"$MNT/steady/db/password")" sed -n 2p "$T/starts"
}

@test "with only the keeper killed the mount serves on, and the next mount takes it over" {
	mkdir bound
	mount --bind "$MNT/web" bound
	stop daemon KILL
	counter_put 1
	eventually prints 1:xx cat bound/s/a
	daemon_start
	eventually prints "$(pid_of daemon)" keeper_pid
	counter_put 2
	eventually prints 2:xxx cat bound/s/a
}

@test "a task that is in hand at two faults is set aside, and the others go on" {
	need strace
	daemon_stop
	use_plain_build
	echo text >input
	cat >>leasefs.hcl <<-EOT
		task "poison" {
		  template {
		    destination = "out"
		    data        = "{{ file \`$T/input\` }}"
		  }
		}
	EOT
	# Every worker faults as the template reads its file.
	background daemon strace -f -o /dev/null -P input -e trace=read -e inject=read:signal=SEGV \
		leasefs mount -f -c leasefs.hcl "$MNT"
	eventually prints failed status_of poison .state
	assert mentions 'set aside' status_of poison '.files[0].error'
	eventually prints 2 count_lines "$T/daemon.log" 'died of SIGSEGV'
	counter_put 1
	eventually prints 1:xx cat "$MNT/web/s/a"
}

@test "a task that the loop hangs on twice is set aside" {
	need strace
	# Only names that the kernel knows go to the publisher, and sending them is what hangs.
	assert prints 0:x cat "$MNT/web/s/a"
	for round in 1 2; do
		leasefs refresh web
		worker=$(worker_pid)
		background "strace$round" strace -p "$worker" -e trace=sendto -e inject=sendto:delay_enter=60s
		eventually grep -q attached "$T/strace$round.log"
		counter_put "$round"
		eventually prints "$round" count_lines "$T/daemon.log" 'the worker hung'
	done
	eventually prints failed status_of web .state
	assert mentions 'set aside' status_of web '.files[0].error'
	assert prints fresh status_of steady .state
}

# Kills the worker, and holds the next in the midst of its restore until strace is killed: there it
# waits for a thread to end.
crash_and_hold_restore() {
	local worker
	worker=$(worker_pid)
	background strace strace -f -p "$(keeper_pid)" -e trace=exit -e inject=exit:delay_enter=100s
	eventually grep -q attached "$T/strace.log"
	kill -9 "$worker"
	eventually grep -q 'exit(' "$T/strace.log"
}

@test "while a successor restores, files are served and audited, and what needs a task waits" {
	need strace
	daemon_stop
	use_plain_build
	cat >>leasefs.hcl <<-EOT
		audit_log = "$T/audit"
		task "bounded" {
		  max_stale = "1s"
		  secret "s" { path = "doomed" }
		}
	EOT
	leasefs store put doomed a=value
	daemon_start
	leasefs wait web
	leasefs wait bounded
	assert prints value cat "$MNT/bounded/s/a"
	leasefs store rm doomed
	eventually prints withheld status_of bounded .state
	exec {pin}<"$MNT/web/.leasefs/current/"
	crash_and_hold_restore
	exec {pin}<&-
	assert prints 0:x timeout 20 cat "$MNT/web/s/a"
	eventually prints 's/a 1 ok' jq -r 'select(.task == "web" and .event == "open") | "\(.file) \(.generation) \(.result)"' audit
	background withheld cat "$MNT/bounded/s/a"
	background status cat "$MNT/web/.leasefs/status.json"
	consistently -t 1 eval 'alive withheld && alive status'
	# They wait through another crash too.
	kill -9 "$(pgrep -P "$(pid_of daemon)" -x leasefs-worker)"
	stop strace KILL
	await_exit withheld
	assert mentions 'Key has expired' cat withheld.log
	await_exit status
	assert prints web jq -r .name status.log
	assert prints '[]' status_of web '[.generations[].pinned_by[]] | tojson'
}
