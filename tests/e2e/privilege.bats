# seconds: 25
# Which rights each process has, and that what needs root's still works.
# shellcheck disable=SC2016 # the templates' and the tasks' own
load lib/harness
load lib/sandbox

before_each() {
	use_plain_build
	leasefs store put app key=one
	config <<<'task "web" {
	  secret "app" { path = "app" }
	}'
}

after_each() {
	! mountpoint -q "$T/passwd-mounted" || umount "$T/passwd-mounted" /etc/passwd
}

# rights_of PID: name, uids, groups, permitted and effective capabilities, no_new_privs, seccomp mode.
rights_of() {
	awk '/^(Name|Uid|Groups|CapPrm|CapEff|NoNewPrivs|Seccomp):/ { $1 = ""; sub(/^ 0+/, " 0"); printf "%s", $0 }' \
		"/proc/$1/status" | cut -c2-
}

descendants_of() {
	local child
	for child in $(pgrep -P "$1"); do
		echo "$child"
		descendants_of "$child"
	done
}

rights_beneath() {
	local pid
	for pid in $(descendants_of "$1"); do rights_of "$pid"; done | sort
}

# confined NAME UID [CAPABILITIES]
confined() {
	echo "$1 $2 $2 $2 $2 ${3:-0} ${3:-0} 1 2"
}

# with_user [UID]: the user leasefs has that uid and gid, or does not exist.
with_user() {
	grep -v '^leasefs:' /etc/passwd >passwd
	[[ -z ${1-} ]] || echo "leasefs:x:$1:$1::/:/bin/false" >>passwd
	mount --bind passwd /etc/passwd && mount --mkdir -t tmpfs none passwd-mounted
}

@test "only the keeper is root, and every other process is confined" {
	need bwrap
	VAULT_TOKEN=marker-of-a-token sandbox_daemon_start
	plain_spec boxed
	sandbox_start boxed
	uid=$(id -u leasefs)
	keeper=$(keeper_pid)
	assert_match "$(rights_of "$keeper")" '^leasefs 0 0 0 0 '
	eventually prints "$(confined leasefs-publish "$uid" 02 && confined leasefs-render "$uid" &&
		confined leasefs-worker "$uid")" rights_beneath "$keeper"
	assert prints "$uid" daemon_field worker_uid
	assert prints 0 daemon_field 'worker_unconfined | length'
	assert prints $'CapBnd:\t0000000000000000' grep CapBnd "/proc/$(worker_pid)/status"
	for name in leasefs-publish leasefs-render; do
		refute grep -qa marker-of-a-token "/proc/$(pgrep -P "$keeper" -x "$name")/environ"
	done
	assert grep -q 'memfd:leasefs ' "/proc/$(worker_pid)/maps"
	refute grep -q 'memfd:' "/proc/$keeper/maps"
	assert grep -qE '^VmLck:\s+[1-9]' "/proc/$(worker_pid)/status"
	refute grep -q 'cannot lock' daemon.log
}

@test "so it is under run" {
	task_start web sh -c 'touch started; exec sleep 600'
	eventually test -e started
	uid=$(id -u leasefs)
	eventually prints "$(confined leasefs-publish "$uid" 02 && confined leasefs-worker "$uid")" \
		rights_beneath "$(keeper_pid)"
}

# stays_root WHY
stays_root() {
	eventually prints one cat "$MNT/web/app/key"
	assert_match "$(rights_of "$(worker_pid)")" '^leasefs-worker 0 0 0 0 .*0 0 1 2$'
	assert mentions "runs as root, without capabilities: $1" leasefs status
	assert mentions "the worker is not fully confined: it runs as root, without capabilities: $1" \
		leasefs doctor -c leasefs.hcl
	leasefs store put app key=two
	eventually prints two cat "$MNT/web/app/key"
}

@test "without its user the worker drops what it can, and status and doctor say so" {
	with_user
	assert mentions 'would not be fully confined' leasefs doctor -c leasefs.hcl
	daemon_start
	stays_root 'there is no user leasefs'
}

@test "it never runs as nobody" {
	with_user 65534
	daemon_start
	stays_root "the user leasefs has root's or nobody's uid or group"
}

@test "a keeper that may not change users goes on with the state that the user left" {
	daemon_start
	leasefs wait web
	daemon_stop
	assert test -n "$(find state/state -user leasefs)"
	background daemon setpriv --bounding-set -setuid,-setgid,-kill leasefs mount -f -c leasefs.hcl "$MNT"
	stays_root 'the keeper lacks CAP_SETUID'
	refute grep -q warning daemon.log
}

@test "under the limits of format 1's unit, sandboxes are served too" {
	need bwrap strace
	echo "sandbox_socket = \"$T/socket/s\"" >>leasefs.hcl
	install -d -m 777 out
	background daemon strace -fo /dev/null -e inject=landlock_create_ruleset,seccomp:error=EPERM setpriv \
		--bounding-set -all,+sys_admin,+sys_chroot,+sys_ptrace,+ipc_lock,+chown,+dac_override,+dac_read_search,+fowner \
		leasefs mount -f -c leasefs.hcl "$MNT"
	stays_root 'the keeper lacks CAP_SETUID'
	plain_spec boxed
	sandbox_start boxed
	assert prints boxed sandbox_cat "$(sandbox_pid boxed)" name
}

@test "on a kernel without Landlock or seccomp it serves, and says so" {
	need strace
	background daemon strace -fo /dev/null -e inject=landlock_create_ruleset:error=ENOSYS \
		-e inject=seccomp:error=EINVAL:when=9+ leasefs mount -f -c leasefs.hcl "$MNT"
	eventually prints one cat "$MNT/web/app/key"
	assert mentions 'it has no Landlock rules' leasefs status
	assert mentions 'it has no seccomp filter' leasefs status
}

@test "the worker has the state directory through its group, and the rest stays root's alone" {
	daemon_start
	leasefs wait web
	assert prints $'750 leasefs\n750 leasefs\n770 leasefs\n700 root\n700 root' \
		stat -c '%a %G' state state/{store,keyring,control,files}
	assert prints '' find state -perm /o=rwx ! -type l
}

@test "what root puts back, or closes, is shared again" {
	daemon_start
	leasefs wait web
	cp -r state/store backup
	leasefs store put app key=two
	eventually prints two cat "$MNT/web/app/key"
	chmod -R go= backup
	rm -r state/store && mv backup state/store
	eventually prints one cat "$MNT/web/app/key"
	# As an older unit has systemd do before each reload.
	chmod 700 state
	leasefs store put app key=three
	eventually prints three cat "$MNT/web/app/key"
}

@test "a state directory beneath one that only root can enter serves too" {
	mkdir -m 700 closed && mv state closed/
	export LEASEFS_STATE_DIR=$T/closed/state
	daemon_start
	assert prints "$(id -u leasefs)" daemon_field worker_uid
	leasefs store put app key=two
	eventually prints two cat "$MNT/web/app/key"
	daemon_stop
	assert test -n "$(find closed/state/state -user leasefs -type f)"
	refute grep -q warning daemon.log
}

@test "a closed directory that holds other things is not opened to the worker's user" {
	touch state/notes
	daemon_start
	stays_root "$T/state is closed, and holds files that are not leasefs's"
	assert prints '700 root' stat -c '%a %G' state
}

# file_task NAME EXPRESSION
file_task() {
	printf 'task "%s" {\ntemplate {\ndestination = "out"\ndata = "{{ file %s }}"\n}\n}\n' "$1" "$2"
}

@test "root's files follow the configuration and the added tasks, through reloads and restarts" {
	mkdir -m 700 private
	for name in first second added; do echo "$name" >"private/$name"; done
	head -c 32 /dev/urandom >private/key
	{ echo "key_file = \"$T/private/key\"" && file_task web "\`$T/private/first\`"; } | config
	daemon_start
	assert prints first cat "$MNT/web/out"
	file_task added "\`$T/private/added\`" >added.hcl
	leasefs task add added.hcl
	assert prints added cat "$MNT/added/out"
	sed -i s/first/second/ leasefs.hcl
	leasefs reload
	eventually prints second cat "$MNT/web/out"
	refute grep -qa private/first "$(find "/proc/$(keeper_pid)/fd" -lname '*leasefs-file*')"
	leasefs upgrade
	echo again | tee private/{second,added}
	leasefs refresh web
	assert prints again cat "$MNT/web/out"
	daemon_stop
	daemon_start
	eventually prints again cat "$MNT/added/out"
	run -1 leasefs task add added.hcl
	leasefs refresh added
	leasefs task rm added
	assert prints lasting ls state/files
}

@test "a computed path works, doctor warns of it, and file_roots narrows it" {
	mkdir -m 700 private
	echo text >private/text
	file_task web "(printf \`%s/text\` \`$T/private\`)" | config
	daemon_start
	assert prints text cat "$MNT/web/out"
	assert mentions 'task web computes the path of a `file`' leasefs doctor -c leasefs.hcl
	echo "file_roots = [\"$T/private\"]" >>leasefs.hcl
	leasefs reload
	leasefs refresh web
	refute_contains "$(leasefs doctor -c leasefs.hcl)" computes
	sed -i "s|^file_roots.*|file_roots = [\"$T/elsewhere\"]|" leasefs.hcl
	leasefs reload
	run -1 leasefs refresh web
	assert_contains "$output" 'outside file_roots'
}

@test "a keeper that is stopped holds up audited readers only once" {
	echo "audit_log = \"$T/audit\"" >>leasefs.hcl
	daemon_start
	eventually prints one cat "$MNT/web/app/key"
	eventually grep -q '"executable":"/' audit
	keeper=$(keeper_pid)
	kill -STOP "$keeper"
	# Its child for readers serves on.
	assert prints one cat "$MNT/web/app/key"
	eventually at_least 2 count_lines audit '"executable":"/'
	kill -STOP "$(pgrep -u 0 -P "$keeper")"
	# At the keeper's patience for each, these would outlast the test.
	for _ in $(seq 100); do assert prints one cat "$MNT/web/app/key"; done
	kill -CONT "$keeper"
	eventually at_least 100 count_lines audit '"executable":null'
	eventually eval 'cat "$MNT/web/app/key" && tail -n 1 audit | grep -q "\"executable\":\"/"'
}

@test "unmount also clears the mount of a worker whose keeper was killed" {
	daemon_start
	signal KILL daemon
	eventually prints 0 daemon_field keeper_pid
	leasefs store put app key=two
	eventually prints two cat "$MNT/web/app/key"
	run -1 leasefs reload
	assert_contains "$output" 'the keeper has died'
	leasefs unmount
	refute mounted
}
