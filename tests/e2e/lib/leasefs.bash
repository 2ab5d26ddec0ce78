# Running leasefs. The configuration is $T/leasefs.hcl, and the mount is $MNT.

# config: writes standard input to $T/leasefs.hcl.
config() {
	cat >"$T/leasefs.hcl"
}

# daemon_start [FILE [DIR]]: `leasefs mount -f` as the process "daemon". Returns once it answers.
daemon_start() {
	background daemon leasefs mount -f -c "${1:-$T/leasefs.hcl}" "${2:-$MNT}"
	eventually daemon_settled "${2:-$MNT}" || return
	alive daemon || fail "the daemon did not start: $(tail -n 20 "$T/daemon.log")"
}

daemon_settled() {
	gone daemon || { mounted "$1" && worker_pid; }
}

# daemon_stop [--revoke]: `leasefs unmount`, after which the daemon must exit with 0.
daemon_stop() {
	local status
	leasefs unmount "$@" && await_exit daemon && assert_eq "$status" 0
}

# task_start TASK COMMAND...: `leasefs run --task TASK -- COMMAND...` as the process TASK.
task_start() {
	background "$1" leasefs run -c "$T/leasefs.hcl" --task "$1" -- "${@:2}"
}

# notifier_start TASK COMMAND...: COMMAND under the notifier, on $MNT/TASK, as the process TASK.
notifier_start() {
	background "$1" leasefs-notify --dir "$MNT/$1" -- "${@:2}"
}

# mounted [DIR]: a condition.
mounted() {
	findmnt -rn -o FSTYPE,TARGET | grep -xE "fuse[^ ]* ${1:-$MNT}" >/dev/null
}

# status_of TASK FILTER: a jq filter on the task's status, as in `status_of web .secrets[0].state`.
status_of() {
	local all
	all=$(leasefs status --json "$1") &&
		jq -r --arg task "$1" ".tasks[] | select(.name == \$task) | $2" <<<"$all"
}

# daemon_field NAME: fails if no daemon answers, which jq alone would pass as empty input.
daemon_field() {
	local all
	all=$(leasefs status --json) && jq -e ".$1" <<<"$all"
}

keeper_pid() {
	daemon_field keeper_pid
}

worker_pid() {
	daemon_field worker_pid
}
