#!/usr/bin/env bats
# seconds: 120
# The Debian package, installed on a test machine with a real systemd.
load lib/harness

setup_file() {
	need bwrap dpkg lintian systemctl logrotate
	vault_start
	postgres_start
	cp "$BUILD_DIR"/deb/leasefs_*.deb "$FILE_DIR/leasefs.deb"
}

install_package() {
	on_machine dpkg --no-triggers --install "$FILE_DIR/leasefs.deb" >>dpkg.log 2>&1
}

# serve ROLE TTL MAX_TTL: the package, and the service "web" on that database role.
serve() {
	db_role "$@"
	vault_approle host
	machine_start --systemd
	install_package
	machine_write /etc/leasefs/web.hcl <<-EOF
		audit_log = "/var/log/leasefs/audit.log"
		$(approle_config host | sed "1a address = \"$VAULT_ADDR\"")
		task "web" {
		  user = "www-data"
		  secret "db" {
		    path = "database/creds/$1"
		    env  = { PGUSER = "username", PGPASSWORD = "password" }
		  }
		}
	EOF
	on_machine systemctl reload leasefs
	install -o www-data /dev/null logins
	sed "s|/usr/local/bin/web|$BIN/db-task $T/logins|" \
		"$REPO/docs/examples/web.service" | machine_write /etc/systemd/system/web.service
	on_machine systemctl set-environment PGHOST=127.0.0.1 PGDATABASE=postgres
	on_machine systemctl start web
	eventually at_least 1 login_successes logins
}

# The reader works through one directory descriptor, as a sandbox's bind does: no new mount heals it.
reader_start() {
	background reader on_machine sh -c \
		'cd /run/leasefs/web && while grep -q . db/password; do echo >>"$0"; sleep 0.01; done' "$T/reads"
	eventually at_least 1 count_lines reads
}

nobody_noticed() {
	eventually at_least $(($(count_lines reads) + 20)) count_lines reads
	eventually at_least $(($(login_successes logins) + 5)) login_successes logins
	assert alive reader
	assert_eq "$(task_starts logins) $(login_failures logins) $(minted_users "$1")" "1 0 1"
}

daemon() {
	on_machine leasefs status --json | jq -e ".$1_pid"
}

@test "lintian finds no fault in the package" {
	as_user 65534 env -C / HOME="$TMPDIR" lintian --fail-on error,warning "$FILE_DIR/leasefs.deb"
}

@test "installed from the package, a service logs in through rotations without a failure" {
	serve short 6s 10s
	assert prints '' on_machine systemd-analyze --man=no verify leasefs.service leasefs-cleanup.service web.service
	eventually -t 60 at_least 3 login_users logins
	assert prints 0 login_failures logins
	assert prints 0 on_machine systemctl show --value -p NRestarts web
}

@test "installing the package over itself replaces the daemon's programs, and restarts no task" {
	serve upgraded 1h 1h
	reader_start
	keeper=$(daemon keeper) worker=$(daemon worker)
	install_package
	assert_eq "$(daemon keeper)" "$keeper"
	assert_ne "$(daemon worker)" "$worker"
	assert prints /usr/bin/leasefs on_machine readlink "/proc/$keeper/exe"
	nobody_noticed upgraded
}

@test "the mount outlasts systemctl restart, and the death of every process" {
	serve restarted 1h 1h
	reader_start
	keeper=$(daemon keeper)
	on_machine systemctl restart leasefs
	assert_ne "$(daemon keeper)" "$keeper"
	nobody_noticed restarted

	on_machine systemctl kill --signal KILL leasefs
	eventually prints 1 on_machine systemctl show --value -p NRestarts leasefs
	nobody_noticed restarted
}

@test "a stop takes the mount away, a start resumes the lease, and removal keeps the state" {
	serve stopped 1h 1h
	on_machine systemctl stop leasefs
	eventually refute on_machine findmnt -lt fuse.leasefs
	on_machine systemctl start leasefs
	assert prints "$(task_user logins)" on_machine cat /run/leasefs/web/db/username

	on_machine dpkg --no-triggers --purge leasefs >>dpkg.log 2>&1
	eventually refute on_machine findmnt -lt fuse.leasefs
	refute on_machine pgrep -x leasefs
	assert mentions key on_machine find /var/lib/leasefs
}

@test "a broken configuration fails the reload, and changes nothing" {
	serve reloaded 1h 1h
	reader_start
	machine_write /etc/leasefs/broken.hcl <<<'task "x" {'
	refute on_machine systemctl reload leasefs
	assert mentions /etc/leasefs/broken.hcl:1: cat journal.log
	nobody_noticed reloaded
}

@test "leasefs-notify@ gives the example's nginx its files before it starts, and only good ones" {
	need nginx
	vault_pki web
	vault_approle host
	kv_put kv/nginx 'locations=return 200 one;'
	machine_start --systemd
	install_package
	machine_write /usr/sbin/nginx <"$(command -v nginx)"
	on_machine chmod +x /usr/sbin/nginx
	on_machine mkdir -p /var/{lib,log}/nginx
	approle_config host | sed "1a address = \"$VAULT_ADDR\"" | machine_write /etc/leasefs/vault.hcl
	machine_write /etc/leasefs/nginx.hcl <"$REPO/docs/examples/nginx.hcl"
	machine_write /etc/systemd/system/nginx.service <<-'EOF'
		# As at boot, one transaction starts both. Only the notifier's unit orders them.
		[Unit]
		Wants=leasefs-notify@nginx.service
		[Service]
		Type=forking
		ExecStart=nginx
		ExecReload=nginx -s reload
	EOF
	on_machine systemctl reload leasefs
	assert prints '' on_machine systemd-analyze --man=no verify leasefs-notify@nginx.service
	on_machine systemctl enable leasefs-notify@nginx
	on_machine systemctl start nginx
	page() { curl -fsS --cacert "$VAULT_DIR/ca.pem" --resolve web.example.com:443:127.0.0.1 https://web.example.com; }
	eventually prints one page

	kv_put kv/nginx 'locations=nonsense'
	refute on_machine leasefs refresh nginx
	assert mentions "nginx.conf: rejected" on_machine leasefs status
	on_machine systemctl restart leasefs
	kv_put kv/nginx 'locations=return 200 two;'
	on_machine leasefs refresh nginx
	on_machine leasefs wait nginx --applied
	eventually prints two page
	assert prints 0 on_machine systemctl show --value -p NRestarts leasefs-notify@nginx

	on_machine dpkg --no-triggers --purge leasefs >>dpkg.log 2>&1
	refute on_machine pgrep -x leasefs-notify
}

@test "the commands that convert gives start a Vault Agent's configuration as a service" {
	vault_approle agent
	kv_put kv/converted value=one
	machine_start --systemd
	install_package
	cat >agent.hcl <<-EOF
		vault { address = "$VAULT_ADDR" }
		auto_auth {
		  method "approle" {
		    config = { role_id_file_path = "$T/agent.role_id", secret_id_file_path = "$T/agent.secret_id" }
		  }
		  sink "file" { config = { path = "/run/app/token" } }
		}
		template {
		  destination = "/etc/app/value"
		  user        = "www-data"
		  contents    = "{{ with secret \`kv/converted\` }}{{ .Data.data.value }}{{ end }}"
		  command     = "cat /etc/app/value >>$T/reloads"
		}
	EOF
	on_machine leasefs convert agent.hcl >agent.leasefs.hcl
	on_machine sh -ec "$(sed -nE 's/^#   ((install|systemctl) .*)/\1/p' agent.leasefs.hcl)"
	assert prints $'644 www-data\n640 root' on_machine stat -c '%a %U' /etc/app/value /run/app/token
	eventually prints one cat reloads
	kv_put kv/converted value=two
	on_machine leasefs refresh agent
	eventually prints onetwo cat reloads
}

@test "after logrotate, opens are recorded in a new audit log" {
	serve audited 1h 1h
	eventually on_machine test -s /var/log/leasefs/audit.log
	on_machine logrotate --force /etc/logrotate.d/leasefs
	assert on_machine test -s /var/log/leasefs/audit.log.1
	on_machine head -c 0 /run/leasefs/web/db/password
	eventually on_machine grep -q /usr/bin/head /var/log/leasefs/audit.log
}

@test "the unit's hardening lets the daemon mount into a sandbox, and survive a restart there" {
	machine_start --systemd
	install_package
	on_machine mkdir /run/sandbox
	on_machine leasefs store put app value=attached
	machine_write /etc/leasefs/web.hcl <<-'EOF'
		sandbox_socket = "/run/sandbox/socket"
		task "web" {
		  user = "www-data"
		  secret "app" { path = "app" }
		}
	EOF
	on_machine systemctl reload leasefs
	printf 'task "own" {\ntemplate {\ndestination = "value"\ndata = "registered"\n}\n}\n' >own.hcl
	background box on_machine setpriv --reuid www-data --regid www-data --clear-groups \
		bwrap --unshare-user --ro-bind / / --tmpfs /mnt \
		leasefs-notify --socket /run/sandbox/socket --spec "$T/own.hcl" --at /mnt/own -- sleep 601
	eventually on_machine pgrep -fx 'sleep 601'
	task=$(on_machine pgrep -fx 'sleep 601')
	on_machine leasefs attach web --pid "$task" --at /mnt/web
	on_machine systemctl restart leasefs
	eventually prints registeredattached on_machine cat "/proc/$task/root/mnt/"{own/value,web/app/value}
}

@test "the unit's hardening lets the daemon mount a link over a sandbox's file" {
	machine_start --systemd
	install_package
	on_machine cp /usr/share/leasefs/daemon-sandbox.hcl /etc/leasefs/
	on_machine systemctl reload leasefs
	printf 'template {\ndestination = "value"\ndata = "linked"\nlink = "/mnt/file"\n}\n' >own.hcl
	install -o www-data /dev/null file
	run -0 on_machine setpriv --reuid www-data --regid www-data --clear-groups \
		bwrap --unshare-user --ro-bind / / --tmpfs /mnt --ro-bind "$T/file" /mnt/file \
		leasefs-notify --socket /var/lib/leasefs-sandbox/sandbox.sock --spec "$T/own.hcl" --at /mnt/own -- \
		sh -c 'cat /mnt/file && stat -c " %F of %U" /mnt/file'
	assert_eq "$output" "linked symbolic link of www-data"
}

@test "the package opens no socket and changes no engine until leasefs-setup is run" {
	need podman runc
	machine_start --systemd
	on_machine rm -rf /var/lib/leasefs-sandbox /etc/containers/containers.conf{,.d}
	install_package
	assert prints '' on_machine ls -A /var/lib/leasefs-sandbox
	assert prints '' on_machine find /etc -regextype egrep -regex '/etc/(containers|containerd|docker|nomad.d)/.*' \
		-type f -exec grep -l leasefs {} ';'

	on_machine leasefs-setup podman
	on_machine systemctl reload leasefs
	eventually on_machine cmp {/usr/bin,/var/lib/leasefs-sandbox}/leasefs-notify
	run -0 on_machine leasefs doctor
	assert_contains "$output" "ok    the daemon listens at /var/lib/leasefs-sandbox/sandbox.sock"
	assert_contains "$output" "ok    /usr/bin/leasefs-runtime is in front of"

	# Podman needs its default runtime, and Nomad its volume's directory.
	on_machine dpkg --no-triggers --purge leasefs >>dpkg.log 2>&1
	assert prints 00-leasefs-runtime.conf on_machine ls /etc/containers/containers.conf.d
	assert on_machine test -d /var/lib/leasefs-sandbox
}

@test "the daemon has the capabilities that docs/systemd.md lists, and no other" {
	machine_start --systemd
	install_package
	assert_eq "$(on_machine systemctl show --value -p CapabilityBoundingSet leasefs | tr 'a-z ' 'A-Z\n' | sort)" \
		"$(grep -oE 'CAP_[A-Z_]+' "$REPO/docs/systemd.md" | sort -u)"
}

@test "the package makes the worker's user, and under its unit the worker is fully confined" {
	machine_start --systemd
	install_package
	confinement() { on_machine leasefs status --json | jq -c '[.worker_uid, .worker_unconfined]'; }
	confined="[$(on_machine id -u leasefs),[]]"
	eventually prints "$confined" confinement
	on_machine systemctl reload leasefs
	on_machine leasefs upgrade
	assert prints "$confined" confinement
	assert prints '750 leasefs' on_machine stat -c '%a %G' /var/lib/leasefs
}
