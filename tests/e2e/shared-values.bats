#!/usr/bin/env bats
# seconds: 15
# A large value is kept once, however many tasks have it, and goes with the last of them.
load lib/harness

setup_file() {
	vault_start
}

after_each() {
	vault_unseal
}

# put_large: a new value of 64 KiB, which $T/value has too. $T/markers gets a part of it.
put_large() {
	head -c 49152 /dev/urandom | base64 -w 0 >value
	cut -c 1001-1030 value >>markers
	kv_put kv1/large "value=$(<value)"
}

# The tasks t1 to t4, of which two have a login of their own and two a template.
start_tasks() {
	local n
	put_large
	config </dev/null
	for n in 1 2 3 4; do
		echo "task \"t$n\" {"
		vault_token app >"token$n"
		((n % 2)) || printf 'vault {\nauth "token" { file = "%s" }\n}\n' "$T/token$n"
		if ((n <= 2)); then
			echo 'secret "kv" { path = "kv1/large" }'
		else
			printf 'template {\ndestination = "kv/value"\ndata = "%s"\n}\n' '{{ (secret `kv1/large`).Data.value }}'
		fi
		echo '}'
	done >tasks.hcl
	daemon_start
	leasefs task add tasks.hcl
	all_have_it
}

all_have_it() {
	local task
	for task in t{1..4}; do
		leasefs wait "$task" && cmp value "$MNT/$task/kv/value" || return
	done
}

large_records() {
	find "$LEASEFS_STATE_DIR/state" -type f -size +32k | wc -l
}

@test "it is stored once as a value and once as a file, and outlasts a crash and a restart" {
	start_tasks
	put_large
	for task in t{1..4}; do leasefs refresh "$task"; done
	all_have_it
	manifest=$(<"$MNT/t3/.leasefs/current/.manifest.json")
	vault_seal
	worker=$(worker_pid)
	signal KILL "$worker"
	eventually prints_other_than "$worker" worker_pid
	all_have_it
	eventually prints 2 large_records
	daemon_stop
	assert prints 2 large_records
	daemon_start
	all_have_it
	assert prints "$manifest" cat "$MNT/t3/.leasefs/current/.manifest.json"
}

@test "if its files are lost, it is read again" {
	start_tasks
	daemon_stop
	rm "$LEASEFS_STATE_DIR"/state/daemon/blob-*
	daemon_start
	all_have_it
	eventually prints 2 large_records
}

@test "it stays for the last task, and is then wiped and removed" {
	use_plain_build
	start_tasks
	signal KILL "$(worker_pid)"
	put_large
	eventually leasefs refresh t1
	for task in t{2..4}; do leasefs refresh "$task"; done
	for task in t{1..3}; do leasefs task rm "$task"; done
	cmp value "$MNT/t4/kv/value"
	assert memory-scan markers "$(worker_pid)" >/dev/null
	leasefs task rm t4
	eventually refute memory-scan markers "$(worker_pid)"
	eventually prints 0 large_records
}
