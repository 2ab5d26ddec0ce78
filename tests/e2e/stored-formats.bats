#!/usr/bin/env bats
# seconds: 30
# Every release must read what earlier ones stored. data/write-fixture.bats made the fixtures.
load lib/harness

# With the modes that the release gave it, which git does not keep.
copy_fixture() {
	rm -rf /run/fixture && cp -r "$REPO/tests/e2e/data/format-1" /run/fixture && chmod -R go= /run/fixture/* &&
		cd /run/fixture && echo made-up >token && export LEASEFS_STATE_DIR=/run/fixture/state
}

@test "a state directory of format 1 opens whole, and its tasks resume without Vault" {
	copy_fixture
	# Even on the machine that wrote it, it is read as after a reboot.
	cat /proc/sys/kernel/random/uuid >boot_id
	mount --bind boot_id /proc/sys/kernel/random/boot_id
	assert prints "$(find state/{store,state} -type f | wc -l) files verified" leasefs keyring verify
	leasefs store get app/db bytes | cmp - <(printf '\xff\xfe\0\n')
	daemon_start leasefs.hcl
	leasefs wait added
	eventually diff -r -x .leasefs expected "$MNT"
	assert prints "$(<added.json)" status_of added '[.generation, .secrets[].lease_id] | tojson'
	daemon_stop
	refute test -e state/aside
}

opens_whole_for_the_workers_user() {
	daemon_start leasefs.hcl && leasefs wait added && eventually diff -r -x .leasefs expected "$MNT" &&
		prints "$(id -u leasefs)" daemon_field worker_uid &&
		prints "$(<added.json)" status_of added '[.generation, .secrets[].lease_id] | tojson' &&
		daemon_stop && leasefs keyring verify && refute test -e state/aside
}

@test "opening it to the worker's user can be killed at any point" {
	need strace
	use_plain_build
	copy_fixture
	calls='/^(fchownat|chmod|fchmodat|mkdirat|renameat2?|fsync)$'
	background daemon strace -qo "$T/trace" -e "trace=$calls" leasefs mount -f -c leasefs.hcl "$MNT"
	eventually worker_pid
	daemon_stop
	assert at_least 15 count_lines "$T/trace" fchownat
	# Root still owns all that it did, so that the release can go on with it.
	assert prints '' find state/keyring state/store ! -user root
	while read -r count call; do
		for n in $(seq "$count"); do
			echo "killed at $call $n"
			copy_fixture
			run -137 strace -qo /dev/null -e "inject=$call:signal=KILL:when=$n" leasefs mount -f -c leasefs.hcl "$MNT"
			opens_whole_for_the_workers_user
		done
	done < <(grep -oE '^[a-z0-9]+' "$T/trace" | sort | uniq -c)
}

@test "if its list of files cannot be made, it stays root's alone until the next start" {
	need strace
	use_plain_build
	copy_fixture
	background daemon strace -fqo /dev/null -P /run/fixture/state/files -e inject=renameat:signal=KILL \
		leasefs mount -f -c leasefs.hcl "$MNT"
	eventually prints 0 daemon_field worker_uid
	eventually diff -r -x .leasefs expected "$MNT"
	assert prints '' find state ! -group root
	daemon_stop
	opens_whole_for_the_workers_user
}
