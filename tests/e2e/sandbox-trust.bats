# The trust boundary of sandbox_socket: one test for each rule in docs/threat-model.md.
# seconds: 75
# shellcheck disable=SC2016 # the tasks' scripts are for their own shells
load lib/harness
load lib/sandbox

setup_file() {
	need bwrap socat
	vault_start
	kv_put kv/app value=one
	kv_put kv/private value=hosts
	vault_policy narrow <<<'path "kv/data/app" { capabilities = ["read"] }'
}

before_each() {
	plain_spec web
}

# refused CODE TEXT: registering web.hcl fails so, and leaves no task.
refused() {
	run "-$1" sandbox_task web touch started
	assert_contains "$output" "$2" && refute test -e out/started && eventually prints '' sandbox_names
}

# at DIR SCRIPT: registers web.hcl at DIR in a sandbox, after SCRIPT.
at() {
	sandbox_exec sh -c "$2"' && leasefs-notify --socket "$T/socket/s" --spec "$T/web.hcl" --at "$0" -- true' "$1"
}

@test "a sandbox reads with its own identity, never the host's" {
	printf 'task "host" {\nsecret "p" { path = "kv/private" }\n}\n' >host.hcl
	sandbox_daemon_start "$(<host.hcl)"
	eventually prints hosts cat "$MNT/host/p/value"
	spec web narrow <<<'secret "app" { path = "kv/app" }'
	run -0 sandbox_task web cat /mnt/secrets/app/value
	spec web narrow <<<$'startup_timeout = "2s"\nsecret "p" { path = "kv/private" }'
	run -125 sandbox_task web true
	assert_contains "$output" 'permission denied'
}

@test "a sandbox without a login gets nothing, in a block or in a template" {
	sandbox_daemon_start
	echo 'secret "p" { path = "kv/private" }' >web.hcl
	refused 2 'a sandbox acts under its own identity'
	cat >web.hcl <<-'EOT'
		startup_timeout = "2s"
		template {
		  destination = "p"
		  data        = "{{ with secret \"kv/private\" }}{{ .Data.data.value }}{{ end }}"
		}
	EOT
	run sandbox_task web cat /mnt/secrets/p
	assert_match "$status" '^(2|125)$'
	refute_contains "$output" hosts
}

@test "a sandbox's requests do not carry the host's client certificate" {
	openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=localhost \
		-addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem 2>/dev/null
	background proxy socat OPENSSL-LISTEN:8443,bind=127.0.0.1,fork,reuseaddr,cert=cert.pem,key=key.pem,cafile=cert.pem,verify=1 \
		TCP:127.0.0.1:8200
	eventually listening 8443
	sandbox_daemon_start 'vault {' 'address = "https://127.0.0.1:8443"' 'ca_cert = "cert.pem"' \
		'client_cert = "cert.pem"' 'client_key = "key.pem"' '}' \
		'task "host" {' 'secret "app" { path = "kv/app" }' '}'
	eventually prints one cat "$MNT/host/app/value"
	refute grep -q 'did not return a certificate' proxy.log
	spec web <<<$'startup_timeout = "2s"\nsecret "app" { path = "kv/app" }'
	run -125 sandbox_task web true
	assert grep -q 'did not return a certificate' proxy.log
}

@test "a sandbox can name no server, store, owner, host login or second task" {
	sandbox_daemon_start
	while IFS='|' read -r text complaint; do
		printf '%b\n' "$text" >web.hcl
		refused 2 "$complaint"
	done <<-'EOT'
		vault { address = "http://127.0.0.1:8200" }|a sandbox cannot name
		nomad { address = "http://127.0.0.1:4646" }|a sandbox cannot name
		vault { ca_cert = "/etc/hostname" }|a sandbox cannot name
		audit_log = "/run/written"|a sandbox cannot name
		secret "a" {\npath = "a"\nprovider = "local"\n}|the embedded store
		user = "root"|a sandbox cannot name
		group = "root"|a sandbox cannot name
		template {\ndestination = "a"\ndata = "a"\nuid = 0\n}|a sandbox cannot name
		vault {\nauth "cert" {}\n}|a sandbox cannot log in with
		vault {\nauth "approle" { role_id_file = "/etc/hostname" }\n}|a sandbox cannot log in with
		task "a" {}\ntask "b" {}|only one task
		template {\ndestination = "a"\ndata = "{{ file \\"/etc/hostname\\" }}"\n}|looks at the host
		template {\ndestination = "a"\ndata = "{{ sockaddr \\"GetPrivateIP\\" }}"\n}|looks at the host
	EOT
}

@test "the files that a spec names are read with the sandbox's rights, not the daemon's" {
	sandbox_daemon_start
	(umask 077 && echo "$VAULT_TOKEN" >roots)
	printf 'template {\ndestination = "a"\nsource = "%s"\n}\n' "$T/roots" >web.hcl
	refused 2 "$T/roots: Permission denied"
	printf 'vault {\nauth "token" { file = "%s" }\n}\nsecret "a" { path = "kv/app" }\n' "$T/roots" >web.hcl
	run -125 sandbox_exec leasefs-notify --socket "$T/socket/s" --spec "$T/web.hcl" --at /mnt/s --timeout 1s -- true
	assert_contains "$output" "$T/roots: Permission denied"
}

@test "a sandbox's templates do not see the daemon's environment" {
	HOSTS_OWN=visible sandbox_daemon_start
	printf 'template {\ndestination = "a"\ndata = "[{{ env \\"HOSTS_OWN\\" }}]"\n}\n' >web.hcl
	run -0 sandbox_task web cat /mnt/secrets/a
	assert_eq "$output" '[]'
}

@test "a sandbox cannot take the name of another task" {
	sandbox_daemon_start 'task "web" {' 'secret "app" { path = "kv/app" }' '}'
	sandbox_start web
	victim=$(sandbox_name web)
	sed "s/\"web\" {/\"$victim\" {/; s/data = .*/data = \"other\"/" web.hcl >other.hcl
	sandbox_start other
	assert_eq "$(sandbox_names | sort -u | wc -l)" 3
	assert prints web cat "$MNT/.sandboxes/$victim/name"
	assert prints one cat "$MNT/web/app/value"
}

@test "two tasks of one uid cannot read each other, through the sandbox or the host's mount" {
	sandbox_daemon_start
	sandbox_start web
	victim=$(sandbox_name web) notifier=$(sandbox_pid web)
	plain_spec other
	run -0 sandbox_task other sh -c 'cat /mnt/secrets/name; cat "$MNT/.sandboxes/$0/name" \
		"/mnt/secrets/../$0/name" /proc/*/root/mnt/secrets/name 2>/dev/null; true' "$victim"
	assert_match "$output" '^(other)+$'
	run -1 as_user 1000 cat "$MNT/.sandboxes/$victim/name"
	assert_contains "$output" 'Permission denied'
	refute -2 as_user 1000 ls "$MNT/.sandboxes"
	assert prints web sandbox_cat "$notifier" name
}

@test "the mount point must be an empty directory that the caller owns" {
	sandbox_daemon_start
	run -125 at /mnt/full 'mkdir /mnt/full && touch /mnt/full/x'
	assert_contains "$output" 'it is not empty'
	mkdir -m 777 roots
	run -125 at "$T/roots" true
	assert_contains "$output" 'it belongs to uid 0'
	assert prints '' sandbox_names
}

@test "a mount whose task lives is never removed to make room for another task" {
	local box
	sandbox_daemon_start
	plain_spec other
	sandbox_start web sh -c 'leasefs-notify --socket "$T/socket/s" --spec "$T/other.hcl" \
		--at /mnt/secrets --timeout 2s -- touch started 2>other.log; echo $? >other.status; exec sleep 600'
	eventually prints 125 cat out/other.status
	assert_contains "$(cat out/other.log)" 'another task is still mounted there'
	refute test -e out/started
	box=$(sandbox_pid web)
	assert prints web sandbox_cat "$box" name
	assert prints 1 count_lines "/proc/$box/mountinfo" ' /mnt/secrets '
}

@test "a mount that covers the mount point is left there" {
	sandbox_daemon_start
	run -0 unshare --mount sh -c 'mkdir place && exec 7<place && mount -t tmpfs cover place &&
		touch place/kept && sandbox-client socket/s register web.hcl 7 cookie && ls place'
	assert_match "$output" '^refused .*something else is mounted on it.*kept$'
}

@test "a mount point outside the caller's namespace is refused" {
	sandbox_daemon_start
	install -d -o 1000 outside
	run -0 sandbox_exec sandbox-client "$T/socket/s" register "$T/web.hcl" 7 cookie 7<outside
	assert_match "$output" "^refused .*not in the process's own mount namespace"
	refute mounted "$T/outside"
}

@test "a mount that would propagate to the host is refused" {
	sandbox_daemon_start
	run -125 unshare --mount --propagation unchanged \
		leasefs-notify --socket socket/s --spec web.hcl --at shared -- true
	assert_contains "$output" 'would propagate to the host'
	refute mounted "$T/shared"
}

@test "a caller in the host's mount namespace is pointed to leasefs run" {
	sandbox_daemon_start
	run -125 leasefs-notify --socket socket/s --spec web.hcl --at here -- true
	assert_contains "$output" 'use `leasefs run`'
}

@test "a mount point that hangs is given up, and delays nobody meanwhile" {
	mkdir stuck stuck-state
	printf 'task "t" {\nuser = "1000"\ntemplate {\ndestination = "a"\ndata = "a"\n}\n}\n' >stuck.hcl
	LEASEFS_STATE_DIR=$T/stuck-state background stuck leasefs mount -f -c stuck.hcl stuck
	eventually test -e stuck/t/a
	frozen=("$(pid_of stuck)" "$(LEASEFS_STATE_DIR=$T/stuck-state worker_pid)")
	sandbox_daemon_start
	worker=$(worker_pid)
	background slow sandbox_exec sh -c 'exec 7<"$T/stuck/t"; touch opened; until [ -e go ]; do sleep 0.1; done
		exec sandbox-client "$T/socket/s" register "$T/web.hcl" 7 cookie'
	eventually test -e out/opened
	kill -STOP "${frozen[@]}"
	touch out/go
	run -0 unshare --mount leasefs-notify --socket socket/s --spec web.hcl --at quick -- cat quick/name
	eventually grep -q 'did not answer within 5 s' slow.log
	kill -CONT "${frozen[@]}"
	assert prints "$worker" worker_pid
}

@test "a sandbox that remounts its directory writable still cannot change it" {
	sandbox_daemon_start
	run -0 unshare --mount leasefs-notify --socket socket/s --spec web.hcl --at at -- sh -c '
		mount -i -o remount,bind,rw at && grep -q " $T/at rw" /proc/self/mountinfo || exit 1
		for change in "rm -f at/name" "mv at/name at/b" "touch at/c" "mkdir at/d" "chmod 777 at/name" \
			"truncate -s 0 at/name" "ln -s a at/e" "rm at/.leasefs/current"; do
			$change 2>&1 | grep -q "Read-only file system" || echo "$change"
		done; cat at/name'
	assert_eq "$output" web
}

@test "quotas hold per user and overall" {
	sandbox_daemon_start 'sandbox_max_tasks = 3' 'sandbox_max_tasks_per_user = 2'
	for name in a b c; do plain_spec $name; done
	sandbox_start a
	sandbox_start b
	run -125 sandbox_task web true
	assert_contains "$output" 'uid 1000 has its limit of 2 tasks (sandbox_max_tasks_per_user)'
	SANDBOX_UID=1001 sandbox_start c
	SANDBOX_UID=1002 run -125 sandbox_task web true
	assert_contains "$output" 'limit of 3 tasks (sandbox_max_tasks)'
	signal KILL a
	eventually refute sandbox_name a
	run -0 sandbox_task web true
}

@test "a task's process is not enough to change it: its notifier's cookie is needed too" {
	sandbox_daemon_start
	run -0 sandbox_exec sh -c 'mkdir /mnt/s && exec sandbox-client "$T/socket/s" register "$T/web.hcl" 7 one one two 7</mnt/s'
	assert_match "${lines[*]}" '^mounted web@[0-9.]+ mounted web@[0-9.]+ refused .*another notifier'
}

@test "oversized, malformed and unknown messages are refused by name" {
	sandbox_daemon_start
	while IFS='|' read -r bytes complaint; do
		printf '%b' "$bytes" >message
		(sandbox_exec socat -t 10 - "UNIX-CONNECT:$T/socket/s" <message >answer)
		assert grep -qa "$complaint" answer
	done <<-'EOT'
		\0\x09\0\x01\0\0\0\0|version 9 of the sandbox protocol
		\0\x01\0\x01\xff\xff\xff\xff|larger than the limit of 2 MiB
		\0\x01\0\x01\0\0\0\x03abc|malformed
		\0\x01\0\x01\0\0\0\0|malformed
		\0\x01\0\x63\0\0\0\0|malformed
	EOT
	head -c 1048577 /dev/zero | tr '\0' ' ' >web.hcl
	refused 2 'larger than the limit of 1 MiB'
}

@test "silent, slow and flooding callers of the same uid are cut off, and stop no other task" {
	sandbox_daemon_start
	worker=$(worker_pid)
	{ yes '# filler' | head -n 100000 && echo 'nonsense = 1'; } >heavy.hcl
	background silent sandbox_exec sandbox-client "$T/socket/s" silent 500
	background slow sandbox_exec sandbox-client "$T/socket/s" trickle
	background flood sandbox_exec sh -c 'for i in 1 2 3 4 5 6 7 8; do
		sandbox-client "$T/socket/s" flood "$T/heavy.hcl" & done; wait'
	eventually grep -q connected silent.log
	eventually at_least 20 count_lines flood.log
	for _ in 1 2 3 4 5; do run -0 sandbox_task web cat /mnt/secrets/name; done
	assert at_most 100 eval "find /proc/$worker/fd | wc -l"
	eventually grep -q 'no whole request came within 5 s' slow.log
	await_exit silent
	assert prints 501 count_lines silent.log
	assert at_most $((2 * SECONDS + 4)) count_lines daemon.log refused
	assert prints "$worker" worker_pid
}

@test "a descriptor whose close would block does not hang the worker" {
	sandbox_daemon_start
	worker=$(worker_pid)
	# Stopped, so that the daemon's reference to it is the last.
	kill -STOP "$worker"
	background caller sandbox_exec sandbox-client "$T/socket/s" descriptor
	eventually grep -q sent caller.log
	kill -CONT "$worker"
	eventually grep -q closed caller.log
	eventually prints 1 eval "ss -Hxa | grep -c '$T/socket/s'"
	run -0 sandbox_task web true
	assert prints "$worker" worker_pid
}

# templates COUNT TEXT: that many template blocks.
templates() {
	local n
	for ((n = 0; n < $1; n++)); do printf 'template {\ndestination = "%s"\ndata = "%s"\n}\n' $n "$2"; done
}

@test "sandboxes with endless templates keep no other task from rendering" {
	sandbox_daemon_start
	worker=$(worker_pid)
	templates 500 '{{ range loop 999 }}{{ range loop 999 }}{{ sha256Hex \"a\" | len }}{{ end }}{{ end }}' >heavy.hcl
	# More of them than there are threads to render on.
	for n in $(seq 9); do background "heavy$n" sandbox_task heavy true; done
	eventually -t 60 prints 9 count_lines daemon.log 'has registered'
	run -0 sandbox_task web cat /mnt/secrets/name
	assert prints "$worker" worker_pid
}

# linked PATH: web.hcl becomes a task whose file "name" is to show there.
linked() {
	printf 'template {\ndestination = "name"\ndata = "web"\nlink = "%s"\n}\ntemplate {\ndestination = "b"\ndata = "b"\n}\n' "$1" >web.hcl
}

# placeholder_text: what inject puts in the place of that file.
placeholder_text() {
	echo '{"TaskGroups": [{"Tasks": [{"Name": "t", "Driver": "docker", "Templates": [
		{"DestPath": "name", "EmbeddedTmpl": "{{ nomadVar `a` }}"}]}]}]}' | leasefs inject |
		jq -j '.TaskGroups[0].Tasks[0].Templates[0].EmbeddedTmpl'
}

@test "a link is mounted only over the caller's own file or the block's placeholder, and not on the host" {
	sandbox_daemon_start
	install -o 1000 /dev/stdin own <<<mine
	linked "$T/own"
	assert prints web eval '(sandbox_task web cat "$T/own")'
	assert prints mine cat own

	placeholder_text >placeholder
	linked "$T/placeholder"
	assert prints web eval '(sandbox_task web cat "$T/placeholder")'

	sed 's/for name/for same/' placeholder >another
	cat placeholder <(echo) >longer
	for file in /etc/passwd "$T/another" "$T/longer"; do
		linked "$file"
		refused 125 "$file is neither its placeholder nor a regular file of the caller's"
	done
	linked /etc/absent
	refused 125 'link /etc/absent: cannot write in its directory: Read-only file system'
}

@test "a mounted link leads only to a block of the caller's own task" {
	sandbox_daemon_start
	install -o 1000 /dev/null own
	linked /unused
	while IFS='|' read -r arguments complaint; do
		run -0 sandbox_exec sh -c 'mkdir /mnt/s && exec sandbox-client "$T/socket/s" link "$T/web.hcl" 7 '"$arguments"' \
			7</mnt/s 8<"$T/own" 9</mnt' </dev/null
		assert_contains "$output" "$complaint"
	done <<-'EOT'
		/mnt/s name 8|mounted
		/etc name 8|links can lead only to the task's own directory
		mnt/s name 8|links can lead only to the task's own directory
		/mnt/s ../../etc/passwd 8|a link can lead only to a block that has link or placeholder
		/mnt/s b 8|a link can lead only to a block that has link or placeholder
		/mnt/s name 9|/mnt is neither its placeholder nor a regular file
	EOT
}

@test "a link that would propagate to the host is refused" {
	sandbox_daemon_start
	touch shared
	mkdir private
	linked "$T/shared"
	run -125 unshare --mount --propagation unchanged sh -c 'mount --make-private --bind "$T/private" "$T/private" &&
		exec leasefs-notify --socket socket/s --spec web.hcl --at private/at -- true'
	assert_match "$output" 'cannot mount a link: name: .*would propagate to the host'
	refute test -L shared
}

@test "a placeholder that cannot be covered stops the start" {
	sandbox_daemon_start
	mkdir volume private && mount --bind volume volume && placeholder_text >volume/name
	printf 'template {\ndestination = "name"\ndata = "web"\nplaceholder = true\n}\n' >web.hcl
	assert prints web eval '(sandbox_task web cat "$T/volume/name")'
	run -125 unshare --mount --propagation unchanged sh -c 'mount --make-private --bind "$T/private" "$T/private" &&
		exec leasefs-notify --socket socket/s --spec web.hcl --at private/at -- touch started'
	assert_contains "$output" 'would propagate to the host'
	refute test -e started
}
