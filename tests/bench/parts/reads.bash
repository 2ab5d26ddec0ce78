# open, read and close of a ready file, beside the same bytes on tmpfs.

# measure SERIES SETTING
measure() {
	local run
	leasefs store put app value=0123456789abcdef0123456789abcdef >/dev/null
	config <<<"$2"$'\ntask "t1" {\n secret "app" { path = "app" }\n}'
	launch_daemon 1 app/value
	# As deep as the mount's file, since each name on the way costs a look-up.
	mkdir -p tmp/t1/app
	cp "$MNT/t1/app/value" tmp/t1/app/
	for ((run = 0; run < 2 * RUNS - 1; run++)); do
		sample "$1" "$(time-reads mean 30000 "$MNT/t1/app/value")"
		sample "$1-tmpfs" "$(time-reads mean 100000 "$T/tmp/t1/app/value")"
	done
}

trial measure plain ''
trial measure audited "audit_log = \"$BENCH_DISK/audit.log\""
compare 'open, read, close of a ready file' µs plain tmpfs plain-tmpfs 12×
compare 'The same with the audit log' µs audited tmpfs audited-tmpfs 10×
