# What the commands make of a mistaken command line.
# seconds: 5
load lib/harness

@test "an empty path is bad usage, not the working directory" {
	local arguments complaint
	config <<<'task "web" {}'
	mkdir here
	cd here
	while IFS='|' read -r arguments complaint; do
		eval "run -2 leasefs $arguments"
		assert_contains "$output" "$complaint"
	done <<-'EOT'
		--state-dir|a value must follow --state-dir;
		--state-dir '' store put a b=c|a value must follow --state-dir;
		--state-dir= store put a b=c|a value must follow --state-dir;
		store put a b=c --state-dir ''|a value must follow --state-dir;
		store put a --state-dir= b=c|a value must follow --state-dir;
		store put a b=c --key-file ''|a value must follow --key-file;
		check -c ''|a value must follow -c;
		run -c ../leasefs.hcl --at '' -- true|a value must follow --at;
		mount -c ../leasefs.hcl ''|name one directory
	EOT
	assert prints '' ls -A
	refute test -e "$LEASEFS_STATE_DIR"
}

@test "--state-dir goes before or after the command, and a command's own words may be empty" {
	leasefs --state-dir one store put a b=c
	assert prints c leasefs store get a b --state-dir=one
	assert prints c leasefs --state-dir=one store get a b
	config <<<'task "web" {}'
	assert prints ' x' leasefs run -c leasefs.hcl echo '' x
}

@test "store get, typed for store put, does not repeat the value" {
	leasefs store put app password=old
	run -1 leasefs store get app password=marker
	assert_eq "$output" 'leasefs: store get app: no field "password=..."; it has ["password"]'
}

@test "help or a version that can't be written is a failure" {
	local arguments
	for arguments in --help --version 'help store' 'store --help'; do
		run -1 sh -c "leasefs $arguments >/dev/full"
		assert_contains "$output" 'cannot write the output: No space left on device'
	done
	run -125 sh -c 'leasefs-notify --help >/dev/full'
	run -125 sh -c 'leasefs-notify --version >/dev/full'
}

without_libcurl() {
	# shellcheck disable=SC2016
	unshare --mount sh -c 'mount --bind /dev/null "$0" && exec "$@"' \
		"$(ldconfig -p | awk '$1 == "libcurl.so.4" { print $NF; exit }')" "$@"
}

@test "without libcurl the store works, and the daemon says what it lacks" {
	without_libcurl leasefs store put app value=one
	config <<<'task "web" {}'
	run -1 without_libcurl leasefs mount -c "$T/leasefs.hcl" "$MNT"
	assert_contains "$output" 'cannot load libcurl'
	refute mounted
}
