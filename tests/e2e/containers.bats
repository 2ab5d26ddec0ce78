# A task's directory bound into containers, by the examples in docs/examples, and `leasefs attach`.
# seconds: 30
# shellcheck disable=SC2016 # the tasks' scripts are for their own shells
load lib/harness
load lib/sandbox

EXAMPLES=$REPO/docs/examples

# It says what it started with, each rename that it sees, and any read that fails.
SERVER='echo "start $VALUE"
	inotifywait -qme moved_to /secrets/app &
	until grep -qs ^inotify /proc/$!/fdinfo/*; do sleep 0.1; done
	while :; do
		value=$(cat /secrets/app/value) && [ -n "$value" ] || echo "bad read"
		[ "$value" = "${last-}" ] || echo "read $value"
		last=$value
		sleep 0.02
	done'

before_each() {
	need busybox inotifywait
	leasefs store put app value=one
	leasefs store put env value=first
	config <<-EOT
		task "web" {
		  secret "app" {
		    path        = "app"
		    change_mode = "noop"
		  }
		  secret "env" {
		    path  = "env"
		    env   = { VALUE = "value" }
		    splay = "0s"
		  }
		}
	EOT
	daemon_start
}

# A root with busybox, inotifywait and /bin/server.
make_rootfs() {
	mkdir -p rootfs/bin
	cp "$(command -v busybox)" rootfs/bin/
	for applet in sh cat grep sleep; do ln -s busybox "rootfs/bin/$applet"; done
	cp "$(command -v inotifywait)" rootfs/bin/
	ldd rootfs/bin/inotifywait | grep -o '/[^ ]*' | xargs cp -L --parents -t rootfs
	printf '#!/bin/sh\n%s\n' "$SERVER" >rootfs/bin/server
	chmod +x rootfs/bin/server
}

says() {
	eventually -t 60 grep -qx -- "$1" box.log
}

# What every container must show: a rename, a worker's crash as a mere pause, and a restart.
sees_changes() {
	local worker
	says 'start first' && says 'read one' || return
	leasefs store put app value=two
	says 'read two' && eventually grep -q 'MOVED_TO value$' box.log || return
	worker=$(worker_pid)
	kill -9 "$worker"
	eventually prints_other_than "$worker" worker_pid || return
	leasefs store put app value=three
	says 'read three' && eventually prints 2 count_lines box.log 'MOVED_TO value$' || return
	assert prints 1 count_lines box.log ^start || return
	leasefs store put env value=second
	says 'start second' && refute grep -q 'bad read' box.log
}

@test "the bubblewrap example sees rotations, renames and a worker's crash" {
	need bwrap
	background box "$EXAMPLES/bubblewrap.sh" "$MNT/web" sh -c "$SERVER"
	sees_changes
}

@test "the runc example sees rotations, renames and a worker's crash" {
	need runc
	make_rootfs
	cp "$BIN/leasefs-notify" rootfs/
	jq --arg dir "$MNT/web" '.mounts[2].source = $dir' "$EXAMPLES/runc/config.json" >config.json
	background box runc --root "$T/runc" run "leasefs-test-$RANDOM$RANDOM"
	sees_changes
	stop box
	assert_eq "$status" 143
}

@test "the Podman example sees rotations, renames and a worker's crash" {
	podman_start
	make_rootfs
	image_make localhost/server:1 rootfs
	background box "$EXAMPLES/podman.sh" "$MNT/web" localhost/server:1 /bin/server
	sees_changes
	stop box
}

# box OPTION...: a bubblewrap sandbox that only sleeps. $BOX is the pid of its shell.
box() {
	need bwrap
	install -d -m 777 out
	background box sandbox_exec "$@" sh -c 'touch up; exec sleep 601'
	eventually test -e out/up
	eventually eval 'BOX=$(ps -o pid=,args= -C sleep | awk "\$3 == 601 { print \$1 }") && [[ -n $BOX ]]'
}

@test "a bind of one file keeps an open descriptor's bytes, and then refuses to go stale" {
	leasefs wait web
	SANDBOX_UID=0 box --ro-bind "$MNT/web/app/value" /mnt/value
	exec {held}<"/proc/$BOX/root/mnt/value"
	leasefs store put app value=two
	eventually refute cat "/proc/$BOX/root/mnt/value"
	run -1 cat "/proc/$BOX/root/mnt/value"
	assert_contains "$output" 'Stale file handle'
	assert_eq "$(cat <&"$held")" one
	eventually grep -qi 'bind the directory' daemon.log
}

@test "attach mounts a task in a running sandbox, read-only and nowhere else" {
	box
	for _ in 1 2; do leasefs attach web --pid "$BOX" --at /mnt/secrets; done
	assert prints one sandbox_cat "$BOX" app/value
	assert prints 1 count_lines "/proc/$BOX/mountinfo" ' /mnt/secrets ro,nosuid,nodev,noexec'
	assert_eq "$(findmnt -rn -t fuse.leasefs -o TARGET)" "$MNT"
	leasefs store put app value=two
	eventually prints two sandbox_cat "$BOX" app/value
}

@test "attach replaces a bind that died with its daemon" {
	SANDBOX_UID=0 box --ro-bind "$MNT/web" /mnt/secrets
	kill_daemon_outright
	daemon_start
	refute sandbox_cat "$BOX" .leasefs/status.json
	leasefs attach web --pid "$BOX" --at /mnt/secrets
	eventually prints one sandbox_cat "$BOX" app/value
}

@test "attach leaves the bind of another task that lives" {
	leasefs task add <(echo 'task "other" {}')
	leasefs wait web
	SANDBOX_UID=0 box --ro-bind "$MNT/web" /mnt/secrets
	run -1 leasefs attach other --pid "$BOX" --at /mnt/secrets
	assert_contains "$output" 'it is not empty'
	assert prints one sandbox_cat "$BOX" app/value
}

@test "attach follows a sandbox's links inside the sandbox, never on the host" {
	box --dir /mnt/real --symlink /mnt/real /mnt/link
	leasefs attach web --pid "$BOX" --at /mnt/link/a/b
	assert prints one cat "/proc/$BOX/root/mnt/real/a/b/app/value"
	refute test -e /mnt/real
}

@test "attach names what is wrong" {
	box
	while IFS='|' read -r code arguments complaint; do
		# shellcheck disable=SC2086
		run "-$code" leasefs attach $arguments
		assert_contains "$output" "$complaint"
	done <<-EOT
		2|web --at /mnt/s|--pid
		2|web --pid 1x --at /mnt/s|not "1x"
		2|web --pid $BOX --at mnt|absolute
		1|nothing --pid $BOX --at /mnt/s|nothing
		1|web --pid 4000000 --at /mnt/s|there is no process 4000000
		1|web --pid $$ --at /mnt/s|the host's mount namespace
		1|web --pid $BOX --at /etc|it is not empty
		1|web --pid $BOX --at /etc/no-such|Read-only file system
	EOT
}
