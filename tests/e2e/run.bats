# seconds: 15
# shellcheck disable=SC2016
load lib/harness

before_each() {
	leasefs store generate db password --ttl 1h --max-ttl 2h
	config <<<'task "web" {
		secret "db" {
			path  = "db"
			env   = { PASSWORD = "password" }
			splay = "0s"
		}
	}'
}

after_each() {
	umount -q /dev/fuse "$(command -v fusermount3)" || true
}

# device MODE: in this file's mount namespace, /dev/fuse has that mode.
device() {
	mkdir "$T/dev" && mount -t tmpfs -o dev devices "$T/dev" &&
		mknod -m "$1" "$T/dev/fuse" c 10 229 && mount --bind "$T/dev/fuse" /dev/fuse
}

ordinary_user_runs() {
	chown -R 65534:65534 "$LEASEFS_STATE_DIR"
	as_user 65534 "$PLAIN_BIN/leasefs" run -c leasefs.hcl -- "$@"
}

# It rotates its own secret, and reports from its second life.
ROTATES='[ "$PASSWORD" = "$(cat "$LEASEFS_DIR/db/password")" ] || exit 1
	if mkdir "$LEASEFS_STATE_DIR/../out/once" 2>/dev/null; then "$PLAIN_BIN/leasefs" rotate web; exec sleep 100; fi
	id -u; touch "$LEASEFS_DIR/x" 2>&1; cat /proc/self/uid_map'

@test "the mount is private to the command, and nothing is left after it" {
	task_start web sh -c 'echo "$LEASEFS_DIR" >dir; exec sleep 100'
	eventually test -s dir
	refute grep -q leasefs /proc/mounts
	assert prints '' ls -A "$(<dir)"
	stop web
	refute test -e "$(<dir)"
	assert prints '' find "$LEASEFS_STATE_DIR/control" "$LEASEFS_STATE_DIR/state" -mindepth 1
}

@test "--at names the directory, and the command runs as the task's user without the token" {
	sed -i '1a user = "nobody"' leasefs.hcl
	run -0 env VAULT_TOKEN=hidden KEPT=yes leasefs run -c leasefs.hcl --at "$T/at" -- \
		sh -c 'id -un; echo "$LEASEFS_DIR [$VAULT_TOKEN] $KEPT"; wc -c <"$LEASEFS_DIR/db/password"'
	assert_eq "$output" $'nobody\n'"$T/at [] yes"$'\n32'
}

@test "many runs at once are each found by their task's name" {
	sed s/web/api/ leasefs.hcl >api.hcl
	cat api.hcl >>leasefs.hcl
	task_start web sh -c 'echo >>web.starts; exec sleep 100'
	task_start api sh -c 'echo >>api.starts; exec sleep 100'
	eventually test -s web.starts -a -s api.starts
	leasefs rotate api
	eventually prints 2 count_lines api.starts
	assert prints 1 status_of web .generation
	assert prints 1 count_lines web.starts
	run -2 leasefs run -c leasefs.hcl -- true
}

@test "without /dev/fuse it exits 125, names the remedy and starts nothing" {
	run -125 unshare -m sh -c 'mount -t tmpfs none /dev && exec "$PLAIN_BIN/leasefs" run -c leasefs.hcl -- touch started'
	assert_contains "$output" 'modprobe fuse'
	assert_contains "$output" --no-mount
	refute test -e started
	run -1 unshare -m sh -c 'mount -t tmpfs none /dev && exec "$PLAIN_BIN/leasefs" mount -c leasefs.hcl "$MNT"'
	assert_contains "$output" '--device /dev/fuse'
}

@test "without the right to mount, or to open the device, it names the remedy" {
	run -1 setpriv --bounding-set -sys_admin leasefs mount -c leasefs.hcl "$MNT"
	assert_contains "$output" 'no right to mount'
	device 600
	run -125 ordinary_user_runs true
	assert_contains "$output" 'chmod 666 /dev/fuse'
	assert_contains "$output" --no-mount
}

@test "an ordinary user's run works through fusermount3" {
	need fusermount3
	device 666
	mkdir -m 777 out
	run -0 ordinary_user_runs sh -c "$ROTATES"
	assert_match "$output" '65534.*Read-only file system.*4294967295'
	refute grep -q leasefs /proc/mounts
}

@test "an ordinary user's run works through a user namespace" {
	device 666
	as_user 65534 unshare -Urm true || cannot_run "user namespaces are not allowed"
	if command -v fusermount3; then mount --bind /bin/false "$(command -v fusermount3)"; fi
	mkdir -m 777 out
	run -0 ordinary_user_runs sh -c "$ROTATES"
	assert_match "$output" '65534.*Read-only file system.*65534 +65534 +1$'
}

@test "when a supervisor signals every process at once, the command keeps its files to the end" {
	task_start web sh -c 'trap "sleep 1; cat $LEASEFS_DIR/db/password >last; exit 7" TERM; echo "$PASSWORD" >first
		while :; do sleep 100 & wait; done'
	eventually test -s first
	kill -TERM "$(keeper_pid)" "$(worker_pid)"
	stop web
	assert_eq "$status" 7
	assert_eq "$(<last)" "$(<first)"
}
