# What `doctor` says of AppArmor, SELinux and FUSE's request timeout. Files stand in for the kernel's
# settings, in a mount namespace of doctor's own; see docs/platforms.md.
# seconds: 5
# shellcheck disable=SC2016 # for the shell in that namespace
load lib/harness

before_each() {
	config <<<'task "web" {}'
	mkdir -p host/{proc/sys,sys,etc/apparmor.d,dev,tmp}
	chmod 1777 host/tmp
	cp -a /dev/null host/dev/
	mknod -m 666 host/dev/fuse c 10 229
	install -d -m 700 -o 65534 user-state
}

# setting PATH VALUE
setting() {
	install -Dm 644 /dev/stdin "host$1" <<<"$2"
}

# on_host COMMAND...: with those settings in place of the host's. It must leave nothing mounted.
on_host() {
	unshare --mount bash -ec '
		for tree in /proc/sys /sys /dev /tmp; do mount --bind "host$tree" "$tree"; done
		mount -t overlay -o lowerdir=host/etc:/etc etc /etc
		[[ ! -e host/fusermount3 ]] || mount --bind host/fusermount3 "$(command -v fusermount3)"
		trap "! grep fuse.leasefs /proc/mounts || exit 99" EXIT
		"$@"' - "$@"
}

as_root=("$PLAIN_BIN/leasefs" doctor -c leasefs.hcl)
as_nobody=(setpriv --reuid 65534 --regid 65534 --clear-groups env LEASEFS_STATE_DIR=user-state "${as_root[@]}")

@test "a request timeout that an open could outlast is named, as the kernel reckons it" {
	while read -r default max startup expected; do
		setting /proc/sys/fs/fuse/default_request_timeout "$default"
		setting /proc/sys/fs/fuse/max_request_timeout "$max"
		config <<<"task \"web\" { startup_timeout = \"$startup\" }"
		run -0 on_host "${as_root[@]}"
		assert_eq "$(sed -n 's/.*warn .*its startup_timeout, after \(.*\), or the kernel would end the mount.*/\1/p' <<<"$output")" "$expected"
	done <<-'EOT'
		0 0 1h
		35 0 30s
		30 0 30s 25s (fs.fuse.default_request_timeout)
		0 20 30s 15s (fs.fuse.max_request_timeout)
		60 20 30s 15s (fs.fuse.max_request_timeout)
		20 60 30s 15s (fs.fuse.default_request_timeout)
		5 0 10s
		5 0 20s 10s (fs.fuse.default_request_timeout)
	EOT
}

@test "SELinux's label for the mount is named only where it is enforced" {
	setting /sys/fs/selinux/enforce 0
	run -0 on_host "${as_root[@]}"
	refute_contains "$output" SELinux
	setting /sys/fs/selinux/enforce 1
	run -0 on_host "${as_root[@]}"
	assert_match "$output" 'warn  SELinux is enforcing[^:]*fusefs_t[^:]*fix: allow its domain'
}

@test "fusermount3 is really tried, and AppArmor's limits are named when they may be the cause" {
	need fusermount3 strace
	setting /etc/apparmor.d/fusermount3 ''
	setting /proc/sys/kernel/apparmor_restrict_unprivileged_userns 1
	run -0 on_host "${as_nobody[@]}"
	assert_contains "$output" 'ok    this user may mount through fusermount3'
	refute_contains "$output" AppArmor
	assert prints '' ls -A host/tmp

	setting /sys/module/apparmor/parameters/enabled Y
	run -0 on_host "${as_nobody[@]}"
	assert_contains "$output" 'ok    AppArmor lets fusermount3 mount only where /etc/apparmor.d/fusermount3 says'

	printf '#!/bin/sh\necho "fusermount3: mount failed: Permission denied" >&2\nexit 1\n' |
		install /dev/stdin host/fusermount3
	# Under the restriction the namespace is made, and the first mount in it is refused.
	run -1 on_host strace -f -o /dev/null -e trace=mount -e inject=mount:error=EACCES "${as_nobody[@]}"
	assert_contains "$output" 'FAIL  this user has no way to mount (fusermount3: mount failed: Permission denied)'
	assert_match "$output" 'warn  AppArmor gives this user no rights in a user namespace[^:]*fix: [^:]*`userns,`'
	assert_match "$output" 'warn  AppArmor lets fusermount3[^:]*fix: [^:]*/run/user/65534'
	assert prints '' ls -A host/tmp
}

@test "a kernel that lists no process's children is named" {
	run -0 "${as_root[@]}"
	refute_contains "$output" CONFIG_PROC_CHILDREN
	run -0 unshare --mount sh -c 'mount -t tmpfs none "/proc/$$/task/$$" && exec "$@"' - "${as_root[@]}"
	assert_match "$output" 'warn  /proc lists no children[^:]*fix: [^:]*CONFIG_PROC_CHILDREN'
}
