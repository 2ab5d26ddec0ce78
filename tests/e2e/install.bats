#!/usr/bin/env bats
# seconds: 65
# `make install`, from a clone that is then deleted.
load lib/harness

setup_file() {
	need git make cc
	vault_start
	postgres_start
	db_role app 6s 10s
	# The repository is made from the source archive, which so proves to be whole.
	mkdir "$T/origin"
	tar -xzf "$BUILD_DIR"/leasefs-*.tar.gz -C "$T/origin" --strip-components 1
	git -C "$T/origin" init -q
	git -C "$T/origin" add .
	git -C "$T/origin" -c user.name=test -c user.email=test@leasefs.invalid commit -qm source
	git clone -q "file://$T/origin" "$T/clone"
	in_clone install PREFIX="$T/prefix"
	in_clone install DESTDIR="$T/staged"
	in_clone install DESTDIR="$T/emptied"
	echo '# mine' >"$T/emptied/etc/leasefs/leasefs.hcl"
	in_clone install DESTDIR="$T/emptied"
	in_clone uninstall DESTDIR="$T/emptied"
	rm -rf "$T/origin" "$T/clone"
}

in_clone() {
	make -s -j2 -C "$T/clone" CFLAGS=-O0 FORTIFY= "$@" >/dev/null
}

install_staged() {
	machine_start
	on_machine cp -R "$FILE_DIR/staged/." /
}

@test "installed in a prefix, with the checkout gone, a task logs in through rotations" {
	config <<-'EOF'
		task "web" {
		  secret "db" {
		    path = "database/creds/app"
		    env  = { PGUSER = "username", PGPASSWORD = "password" }
		  }
		}
	EOF
	background web env PATH="$FILE_DIR/prefix/bin" leasefs run -c leasefs.hcl -- "$BIN/db-task" logins
	eventually -t 60 at_least 3 login_users logins
	stop web
	assert prints 0 login_failures logins
	eventually prints 0 live_leases
}

@test "the manual, completions and units land where their readers look" {
	cd "$FILE_DIR/staged/usr/local"
	for page in man1/leasefs.1 man1/leasefs-{notify,runtime}.1 man5/leasefs.conf.5 man8/leasefs-setup.8; do
		assert test -s "share/man/$page"
	done
	assert test -s share/bash-completion/completions/leasefs
	assert test -s share/zsh/site-functions/_leasefs
	assert grep -qx 'ExecReload=/usr/local/bin/leasefs reload' lib/systemd/system/leasefs.service
	assert grep -q '^ExecStart=/usr/local/bin/leasefs-notify ' lib/systemd/system/leasefs-notify@.service
	assert grep -qx "ExecReload=$FILE_DIR/prefix/bin/leasefs reload" \
		"$FILE_DIR/prefix/lib/systemd/system/leasefs.service"
}

@test "the runtime is installed, and the snippets and the set-up name where" {
	cd "$FILE_DIR/staged/usr/local"
	assert test -x bin/leasefs-runtime -a -x bin/leasefs-setup
	for snippet in docker-daemon.json podman-runtime.conf containerd.toml; do
		assert grep -qF '"/usr/local/bin/leasefs-runtime"' "share/leasefs/$snippet"
	done
	assert grep -qx snippets=/usr/local/share/leasefs bin/leasefs-setup
	refute grep -rE '@[A-Z]+DIR@' bin/leasefs-setup share/leasefs
}

@test "uninstall leaves only the configuration that was edited" {
	assert prints "$FILE_DIR/emptied/etc/leasefs/leasefs.hcl" find "$FILE_DIR/emptied" ! -type d
	refute test -e "$FILE_DIR/emptied/usr/local/share/leasefs"
	assert prints '# mine' cat "$FILE_DIR/emptied/etc/leasefs/leasefs.hcl"
}

@test "a line in fstab mounts once, reloads on remount, and ends with umount" {
	install_staged
	on_machine leasefs store put app greeting=hello
	machine_write /etc/leasefs/web.hcl <<<$'task "web" {\n secret "app" { path = "app" }\n}'
	grep -o '/etc/leasefs /run.*' "$REPO/docs/mount.fuse.leasefs.8" | machine_write /etc/fstab
	on_machine mount -a
	on_machine mount -a
	assert prints /run/leasefs on_machine findmnt -nt fuse.leasefs -o TARGET
	assert prints hello on_machine cat /run/leasefs/web/app/greeting

	on_machine sed -i s/web/api/ /etc/leasefs/web.hcl
	on_machine mount -o remount /run/leasefs
	eventually prints hello on_machine cat /run/leasefs/api/app/greeting

	on_machine umount /run/leasefs
	eventually refute on_machine pgrep -x leasefs
	on_machine mount /run/leasefs
	assert prints hello on_machine cat /run/leasefs/api/app/greeting
}

@test "mount -t takes a state directory, and refuses a wrong option or configuration" {
	install_staged
	leasefs store put app greeting=elsewhere
	config <<<$'task "web" {\n secret "app" { path = "app" }\n}'
	echo 'task "web" { usr = "x" }' >broken.hcl
	run -1 on_machine mount -t fuse.leasefs -o statedir=/x "$T/leasefs.hcl" "$MNT"
	assert_contains "$output" 'unknown option "statedir=/x"'
	run -32 on_machine mount -t fuse.leasefs "$T/broken.hcl" "$MNT"
	assert_contains "$output" broken.hcl:1:
	on_machine mount -t fuse.leasefs -o "noexec,state_dir=$LEASEFS_STATE_DIR" "$T/leasefs.hcl" "$MNT"
	assert mentions ro,nosuid,nodev,noexec on_machine findmnt -n -o OPTIONS "$MNT"
	assert prints elsewhere on_machine cat "$MNT/web/app/greeting"
}

@test "mount -f passes only what the daemon would take" {
	install_staged
	config <<<'task "web" {}'
	on_machine mount -f -t fuse.leasefs "$T/leasefs.hcl" "$MNT"
	refute on_machine findmnt -lt fuse.leasefs
	# shellcheck disable=SC2016 # for leasefs to expand
	config <<<'task "web" { secret "app" { path = "app/${WHO}" } }'
	run -32 on_machine env WHO=me mount -f -t fuse.leasefs "$T/leasefs.hcl" "$MNT"
	assert_contains "$output" '{WHO} is not set'
}
