# The 99th percentile of open, read and close, among 1,000 tasks, beside a daemon that is idle.
servers_start
fill kv1/s 1000 '{"value":"0123456789abcdef"}'

# start_polling INTERVAL
start_polling() {
	numbered 1000 $'task "t@" {\n refresh_interval = "'"$1"$'"\n secret "kv" { path = "kv1/s@" }\n}' | leasefs_config
	launch_daemon 1000 kv/value
	settle
}

# beside_idle COMMAND: the idle daemon is in a scope around COMMAND's, and serves $idle_file.
beside_idle() {
	start_polling 1h
	idle_file=$MNT/t1/kv/value
	trial "$1"
}

percentile() {
	local both
	both=$(time-reads p99 1500 "$MNT/t1/$2" "$idle_file")
	sample "$1" "${both% *}"
	sample "$1-idle" "${both#* }"
}

# Every task polls Vault each 30 s, so requests pile up while it is stopped.
hang() {
	start_polling 30s
	signal STOP vault
	eventually -t 60 requests_are_stuck
	repeat percentile hung kv/value
	signal CONT vault
}

requests_are_stuck() {
	ss -Htn state established 'sport = :8200' | awk '$1 > 0 { found = 1 } END { exit !found }'
}

# The file that is read rotates with the rest.
churn() {
	local before began
	leasefs store generate db password --ttl 6s --max-ttl 6s >/dev/null
	numbered 1000 $'task "t@" {\n secret "db" {\n provider = "local"\n path = "db"\n }\n}' | config
	launch_daemon 1000 db/password
	eventually -t 60 at_least 2000 generations
	before=$(generations) began=$(now_ms)
	repeat percentile rotating db/password
	sample rate "$(calc "($(generations) - $before) * 1000 / ($(now_ms) - $began)")"
}

trial beside_idle hang
trial beside_idle churn
compare 'p99 of a read while Vault hangs' µs hung idle hung-idle 2×
compare "p99 of a read while 1,000 secrets rotate ($(shown rate) a second)" µs rotating idle rotating-idle \
	'under 5 ms' "$(median rotating) < 5000"
