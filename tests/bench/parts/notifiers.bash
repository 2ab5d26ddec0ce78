# What one restart costs a notifier and its guards, on a host with few other notifiers and with many.
RESTARTS=40

# It says when it has started, and as it ends, the nanoseconds of CPU that were its own.
TASK='trap "read -r own _ </proc/self/schedstat; echo \$own >>own; exit" TERM; echo >started; read -r <>never'

# Guards end with each restart, so only the sum that the kernel keeps for the dead has them all.
timed_notifier() {
	local TIMEFORMAT='%3U %3S'
	{ time leasefs-notify --dir "$MNT/t1" -- bash -c "$TASK" 2>t1.log; } 2>spent
}

measure() {
	local n user system
	leasefs store put own value=0 >/dev/null
	leasefs store put other value=0 >/dev/null
	numbered "$1" $'task "t@" {\n secret "app" {\n provider = "local"\n path = "other"\n env = { VALUE = "value" }\n splay = "0s"\n}\n}' |
		sed '0,/"other"/s//"own"/' | config
	launch_daemon "$1" app/value
	for ((n = 2; n <= $1; n++)); do notifier_start "t$n" sleep 600; done
	eventually -t 60 prints $(($1 - 1)) pgrep -cx sleep
	mkfifo started never
	exec 5<>started
	background timed timed_notifier
	read -rt 20 <&5
	for ((n = 1; n <= RESTARTS; n++)); do
		leasefs store put own "value=$n" >/dev/null
		read -rt 20 <&5
	done
	signal TERM "$(pgrep -P "$(pid_of timed)")"
	await_exit timed
	read -r user system <spent
	# The first start and the last stop make one more.
	sample "among-$1" "$(calc "(($user + $system) * 1e3 - ($(paste -sd+ own)) / 1e6) / ($RESTARTS + 1)")"
}

round() {
	trial measure 25
	trial measure 200
}

repeat round
compare "A notifier's CPU for one restart, among 200" ms among-200 'among 25' among-25 1.2×
