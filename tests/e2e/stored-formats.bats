#!/usr/bin/env bats
# seconds: 5
# Every release must read what earlier ones stored. data/write-fixture.bats made the fixtures.
load lib/harness

@test "a state directory of format 1 opens whole, and its tasks resume without Vault" {
	cp -r "$REPO/tests/e2e/data/format-1" /run/fixture
	cd /run/fixture
	export LEASEFS_STATE_DIR=/run/fixture/state
	echo made-up >token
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
