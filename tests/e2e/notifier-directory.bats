# What the notifier makes of a task's directory, in states that a real daemon cannot be held in:
# here the directory is a plain one, and the test renames files into it.
# seconds: 25
load lib/harness

before_each() {
	DIR=$MNT/web MODE=restart EXTRA='' READY=true ENDS=null
	# shellcheck disable=SC2016
	TASK=(sh -c 'echo "$A" >>starts; exec sleep 600')
	mkdir -p "$DIR/.leasefs"
}

# announce N: a status that names generation N, in which the one before it ends at $ENDS.
announce() {
	cat >"$DIR/.leasefs/next" <<-EOT
		{"name": "web", "ready": $READY, "generation": $1, "startup_timeout_ms": 30000,
		 "generations": [{"generation": $(($1 - 1)), "ends_boot_ms": $ENDS,
		                  "environment_ends_boot_ms": $ENDS}]}
	EOT
	mv "$DIR/.leasefs/next" "$DIR/.leasefs/status.json"
}

# publish N VALUE [FORMAT]: generation N, whose variable A is VALUE.
publish() {
	mkdir "$DIR/.leasefs/$1"
	printf 'A=%s\0' "$2" >"$DIR/.leasefs/$1/.environ"
	cat >"$DIR/.leasefs/$1/.manifest.json" <<-EOT
		{"format": ${3:-1}, "generation": $1, "kill_signal": 15, "kill_timeout_ms": 600000, ${TOP-}
		 "files": [{"path": "a", "block": "a", "version": "$2", "change_mode": "$MODE" $EXTRA}]}
	EOT
	ln -s "$1" "$DIR/.leasefs/link"
	mv -T "$DIR/.leasefs/link" "$DIR/.leasefs/current"
}

advance() {
	announce "$1" && publish "$@"
}

starts() {
	paste -sd' ' starts
}

boot_ms() {
	awk '{ printf "%.0f\n", $1 * 1000 }' /proc/uptime
}

wake_ups() {
	awk '/^voluntary_ctxt_switches/ { print $2 }' "/proc/$(pid_of web)/status"
}

sleeps_on() {
	consistently -t 3 prints "$(wake_ups)" wake_ups
}

# overlap_start TIMEOUT_MS: only the first process, on "one", gets ready. Each writes VALUE.pid.
overlap_start() {
	TOP='"overlap": true, "ready": {"notify": true, "timeout_ms": '$1'},'
	advance 1 one
	# shellcheck disable=SC2016
	notifier_start web sh -c 'echo $$ >$A.pid; [ $A != one ] || systemd-notify --ready; exec "$@"' - "${TASK[@]}"
	eventually prints one starts
}

@test "the task does not start on files that are behind the status" {
	publish 1 old
	announce 2
	notifier_start web "${TASK[@]}"
	eventually grep -q 'task web: waiting for its files' web.log
	refute test -e starts
	publish 2 new
	eventually prints new starts
}

@test "a directory that does not exist yet is waited for, and the wait is explained" {
	rm -r "$DIR"
	notifier_start web "${TASK[@]}"
	eventually grep -q "waiting for $DIR/.leasefs: No such file" web.log
	mkdir -p "$DIR/.leasefs"
	advance 1 one
	eventually prints one starts
}

@test "a directory that never comes gives 125 and the cause" {
	run -125 leasefs-notify --dir "$T/nowhere" --timeout 300ms -- true
	assert_contains "$output" "cannot read $T/nowhere/.leasefs: No such file or directory"
}

@test "a manifest of a newer format is refused by name" {
	advance 1 one 2
	run -125 leasefs-notify --dir "$DIR" -- touch started
	assert_contains "$output" 'has format 2, and this notifier knows only 1'
	refute test -e started
}

@test "a restart waits while the task is not ready, and the old process stays" {
	advance 1 one
	notifier_start web "${TASK[@]}"
	eventually prints one starts
	READY=false advance 2 two
	consistently -t 1 prints one starts
	announce 2
	eventually prints 'one two' starts
}

@test "on a new mount versions are compared, not generation numbers" {
	advance 7 one
	notifier_start web "${TASK[@]}"
	eventually prints one starts
	for value in one two; do
		mount -t tmpfs other "$MNT"
		mkdir -p "$DIR/.leasefs"
		advance 1 "$value"
		[[ $value == two ]] || consistently -t 1 prints one starts
	done
	eventually prints 'one two' starts
}

@test "changes are still seen when inotify is used up" {
	advance 1 one
	background web unshare -Ur sh -c 'echo 0 >/proc/sys/user/max_inotify_instances && exec "$@"' - \
		leasefs-notify --dir "$DIR" -- "${TASK[@]}"
	eventually prints one starts
	refute_contains "$(ls -l "/proc/$(pid_of web)/fd")" inotify
	advance 2 two
	eventually prints 'one two' starts
}

@test "an idle notifier never wakes" {
	advance 1 one
	notifier_start web "${TASK[@]}"
	eventually prints one starts
	# The look that the start itself had planned is the last.
	eventually sleeps_on
}

@test "the old lease's end cuts splay, wait and kill_timeout short, also in a time namespace" {
	[[ -e /proc/self/timens_offsets ]] || cannot_run "the kernel has no time namespaces"
	EXTRA=', "splay_ms": 600000, "wait_min_ms": 600000, "wait_max_ms": 600000'
	advance 1 one
	# shellcheck disable=SC2016
	background web unshare --time --boottime 86400 --fork leasefs-notify --dir "$DIR" -- \
		sh -c 'trap "" TERM; echo "$A" >>starts; exec sleep 600'
	eventually prints one starts
	ENDS=$(($(boot_ms) + 7200000)) advance 2 two
	consistently -t 1 prints one starts
	refute grep -q restarting web.log
	ENDS=$(($(boot_ms) + 6000)) announce 2
	eventually prints 'one two' starts
	kill -9 "$(ps -o pid= --ppid "$(pid_of web)")"
}

@test "under overlap with no going back, the old process stays until its lease's end is near" {
	overlap_start 500
	ENDS=$(($(boot_ms) + 7200000)) advance 2 bad
	eventually prints 'one bad' starts
	eventually gone bad
	consistently prints 'one bad' starts
	assert alive one
	ENDS=$(($(boot_ms) + 3000)) announce 2
	eventually prints 'one bad bad' starts
	assert gone one
}

@test "under overlap a process that is still starting takes over as the old lease ends" {
	overlap_start 600000
	ENDS=$(($(boot_ms) + 4000)) advance 2 slow
	eventually prints 'one slow' starts
	assert alive one
	eventually gone one
	assert alive slow
	assert prints 'one slow' starts
}

@test "the whole tree goes down without a /proc of its own pid namespace" {
	advance 1 one
	# shellcheck disable=SC2016
	background web unshare --pid --fork leasefs-notify --dir "$DIR" -- \
		sh -c 'setsid flock -n lock sh -c "echo $A >>starts; exec sleep 600" & wait'
	eventually prints one starts
	advance 2 two
	eventually prints 'one two' starts
}

@test "the task's process group goes down without any /proc" {
	advance 1 one
	# shellcheck disable=SC2016
	background web unshare --mount sh -c 'mount -t tmpfs none /proc && exec "$@"' - \
		leasefs-notify --dir "$DIR" -- \
		sh -c 'flock -n lock sh -c "echo $A >>starts; exec sleep 600"; true'
	eventually prints one starts
	advance 2 two
	eventually prints 'one two' starts
}

@test "bad usage gives 2 and names the mistake" {
	while IFS='|' read -r arguments complaint; do
		# shellcheck disable=SC2086
		run -2 leasefs-notify $arguments
		assert_contains "$output" "$complaint"
	done <<-EOT
		-- true|--dir
		--dir|--dir needs a value
		--dir x --exec|go with a command
		--dir x --restart-command true|goes with --pid
		--dir x --pid 1 -- true|exactly one of
		--dir x --pid 1x|not "1x"
		--dir x --timeout soon -- true|not "soon"
		--dir x --restart-command y -- true|goes with --pid
		--dri x|unknown option "--dri"
	EOT
}
