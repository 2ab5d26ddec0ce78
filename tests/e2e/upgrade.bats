# seconds: 20
load lib/harness
load lib/load

# install_as_leasefs FILE: as a package manager does, by rename.
install_as_leasefs() {
	install "$1" "$T/bin/next" && mv "$T/bin/next" "$T/bin/leasefs"
}

before_each() {
	mkdir bin
	install_as_leasefs "$BIN/leasefs"
	counter_config
	background daemon "$T/bin/leasefs" mount -f -c leasefs.hcl "$MNT"
	leasefs wait web --timeout 20s
	leasefs wait steady
}

runs_installed_binary() {
	local pid
	for pid in "$(keeper_pid)" "$(worker_pid)" "$(child_named leasefs-publish)"; do
		[[ /proc/$pid/exe -ef $T/bin/leasefs ]] || return
	done
}

@test "upgrade under load replaces all three programs, and a reader in a sandbox sees no error" {
	need bwrap
	keeper=$(keeper_pid)
	lease=$(status_of steady '.secrets[0].lease_id')
	load_start
	background sandboxed bwrap --unshare-pid --ro-bind / / --tmpfs /mnt --ro-bind "$MNT/web" /mnt/secrets \
		reader counter /mnt/secrets "$T/stop" "$T/floor"
	eventually grep -q reading "$T/sandboxed.log"
	for binary in "$PLAIN_BIN" "$BIN" "$PLAIN_BIN" "$BIN"; do
		written=$(stat -c %s "$T/floor")
		install_as_leasefs "$binary/leasefs"
		refute runs_installed_binary
		leasefs upgrade
		eventually runs_installed_binary
		eventually at_least $((written + 2)) stat -c %s "$T/floor"
	done
	load_stop
	reader_passed sandboxed
	assert prints "$keeper" keeper_pid
	assert prints "$lease" status_of steady '.secrets[0].lease_id'
}

@test "a new binary that is missing or is no leasefs changes nothing" {
	worker=$(worker_pid)
	head -c 5000 "$PLAIN_BIN/leasefs" >truncated
	for binary in /bin/true /bin/false truncated leasefs.hcl; do
		install_as_leasefs "$binary"
		run -1 leasefs upgrade
		assert_contains "$output" 'the old one goes on serving'
	done
	rm bin/leasefs
	run -1 leasefs upgrade
	assert_contains "$output" 'No such file'
	assert prints "$worker" worker_pid
}

@test "a new binary that consents but cannot serve leaves the old one serving" {
	load_start
	install_as_leasefs "$BIN/broken-successor"
	run -1 leasefs upgrade
	assert_contains "$output" 'the worker exited with status 3'
	written=$(stat -c %s "$T/floor")
	eventually at_least $((written + 2)) stat -c %s "$T/floor"
	load_stop
}

@test "upgrade follows a symlink that was pointed at another release" {
	daemon_stop
	ln -s "$BIN/leasefs" link
	background daemon ./link mount -f -c leasefs.hcl "$MNT"
	leasefs wait web --timeout 20s
	ln -sfn "$T/bin/leasefs" link
	leasefs upgrade
	eventually runs_installed_binary
}

# Each copy would have to be read again before the new worker is ready.
@test "upgrade finds a value that many tasks share a few times, not once for each" {
	head -c 168960 /dev/urandom | base64 -w 0 >value
	leasefs store put large v=@value
	for n in $(seq 30); do printf 'task "t%s" {\nsecret "s" { path = "large" }\n}\n' "$n"; done >tasks.hcl
	leasefs task add tasks.hcl
	for n in $(seq 30); do leasefs wait "t$n"; done
	leasefs upgrade
	leasefs refresh t30
	assert cmp value "$MNT/t30/s/v"
	arena=$(find "/proc/$(keeper_pid)/fd" -lname '/memfd:leasefs (deleted)' -exec stat -L -c %s {} + | sort -n | tail -n 1)
	assert test "$arena" -gt "$(wc -c <value)" -a "$arena" -lt $((15 * $(wc -c <value)))
}
