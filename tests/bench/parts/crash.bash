# shellcheck shell=bash
# Readers' pause at a worker's crash among 100 and 5,000 tasks, and at an upgrade among 1,500 that
# share a large value.
read -r few many sharing <<<"${BENCH_CRASH_SIZES:-100 5000 1500}"
servers_start
fill kv1/s "$many" '{"value":"0123456789abcdef"}'
head -c $((220 * 1024 * 3 / 4)) /dev/urandom | base64 -w 0 | jq -Rc '{value: .}' >large.json
fill kv1/large 1 "@$T/large.json"

# pause SERIES TASK COMMAND...: the longest wait of TASK's reader from before COMMAND until a second
# after the new worker has refreshed TASK, which it does behind the work of its restore.
pause() {
	local waited
	settle
	# shellcheck disable=SC2016 # the inner shell expands them
	waited=$(time-reads longest "$MNT/$2/kv/value" \
		sh -c '"$@" && leasefs refresh "$0" && sleep 1' "${@:2}" 2>>"$T/pause.log")
	sample "$1" "$(calc "$waited / 1000")"
}

crash() {
	pause "$1" "$2" kill -9 "$(pgrep -P "$(<"$T/subject.pid")" -x leasefs-worker)"
}

with_three_secrets() {
	launch_tasks "$1"
	repeat crash "crash-$1" "t$1"
}

crash_and_upgrade() {
	crash crash-sharing "t$sharing"
	pause upgrade "t$sharing" leasefs upgrade
}

with_one_value() {
	numbered "$sharing" 'task "t@" {
	  refresh_interval = "1h"
	  secret "kv" { path = "kv1/large1" }
	}' | leasefs_config
	launch_daemon "$sharing" kv/value
	repeat crash_and_upgrade
}

trial with_three_secrets "$few"
trial with_three_secrets "$many"
compare "Readers' pause at a worker's crash, $many tasks" ms "crash-$many" "$few tasks" "crash-$few" 5×
trial with_one_value
compare "Readers' pause at \`upgrade\`, $sharing tasks that share 220 KiB" ms upgrade 'a crash' crash-sharing 1×
