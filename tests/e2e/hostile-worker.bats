# seconds: 10
# The real keeper, publisher and confinement, with tools/stand-in-worker.c in the worker's place.
# shellcheck disable=SC2016 # the templates' own
load lib/harness

before_each() {
	mkdir -m 700 private
	mkdir -p private/{certs,app}
	echo secret | tee private/{token,other,named,certs/ca,app/file} public >/dev/null
}

# configure SETTINGS TEMPLATE
configure() {
	config <<-EOT
		$1
		vault {
		  address = "https://127.0.0.1:1"
		  ca_path = "$T/private/certs"
		  auth "token" { file = "$T/private/token" }
		}
		task "web" {
		  template {
		    destination = "out"
		    data        = "$2"
		  }
		}
	EOT
}

# answers: each line of standard input is a line for the stand-in, " | " and a part of its answer.
answers() {
	local line n=0
	cat >script
	cut -d'|' -f1 script | sed 's/ *$//' | stand-in-worker leasefs.hcl "$MNT" >answered 2>"$T/daemon.log"
	while IFS= read -r line; do
		n=$((n + 1))
		assert_contains "$(sed -n "${n}p" answered)" "${line#*| }" || return
	done <script
	assert prints "$n" count_lines answered
}

NOT_LISTED='neither the configuration nor an added task names it'

@test "the keeper opens what is listed, in the way that it is listed, and nothing else" {
	configure "audit_log = \"$T/private/audit\"" "{{ file \`$T/private/named\` }}"
	answers <<-EOT
		open read $T/private/token | : ok
		open read $T/private/named | : ok
		open list $T/private/certs | : ok
		open read $T/private/certs/ca | : ok
		open append $T/private/audit | : ok
		open read $T/private/other | $NOT_LISTED
		open read $T/public | $NOT_LISTED
		open read $T/private/certs/../other | $NOT_LISTED
		open read $T/private/certs/.. | $NOT_LISTED
		open list $T/private | $NOT_LISTED
		open read $T/private/audit | $NOT_LISTED
		open append $T/private/token | $NOT_LISTED
		open append $T/private/new | $NOT_LISTED
		open write $T/private/token | $NOT_LISTED
		open truncate $T/private/token | $NOT_LISTED
		open connect $LEASEFS_STATE_DIR/control/daemon.sock | $NOT_LISTED
	EOT
	assert prints secret cat private/token
	refute test -e private/new
}

@test "a computed path widens the list to regular files, and file_roots narrows it again" {
	configure '' '{{ file (env `WHICH`) }}'
	mkfifo private/fifo
	answers <<-EOT
		open read $T/private/other | : ok
		open read $T/private/fifo | not a regular file
		open read $T/private | not a regular file
		open read /proc/self/environ | not a regular file
		open append $T/private/other | $NOT_LISTED
	EOT
	ln -s ../other private/app/link
	mkdir private/application && touch private/application/file
	configure "file_roots = [\"$T/private/app\"]" '{{ file (env `WHICH`) }}'
	answers <<-EOT
		open read $T/private/app/file | : ok
		open read $T/private/token | : ok
		open read $T/private/other | outside file_roots
		open read $T/private/app/../other | outside file_roots
		open read $T/private/app/link | outside file_roots
		open read $T/private/application/file | outside file_roots
	EOT
}

@test "the keeper listens, and writes the notifier, only where the configuration says" {
	configure $'metrics_address = "127.0.0.1:99"\n'"sandbox_socket = \"$T/socket/s\"" text
	answers <<-EOT
		listen m 127.0.0.1:99 | : ok
		listen s $T/socket/s | : ok
		notifier $T/socket/s | : ok
		listen m 127.0.0.1:22 | does not name
		listen s $T/private/s | does not name
		listen o $LEASEFS_STATE_DIR/control/daemon.sock | does not name
		listen r $T/private/token | does not name
		notifier $T/private/token | does not name
		alive ../../private/token | no instance's name
		share ../private/made | : ok
	EOT
	refute test -e private/s -o -e private/leasefs-notify -o -e private/made
}

@test "a request that is not in the table ends the worker" {
	configure '' text
	printf '%s\n' 'raw 99 0' 'raw -1 0' 'raw 0 1' 'raw 7 0' 'raw 7 2' "open read $T/private/token" |
		stand-in-worker leasefs.hcl "$MNT" >answered 2>"$T/daemon.log"
	assert prints "open read $T/private/token: ok" cat answered
	assert prints 5 count_lines "$T/daemon.log" 'a request that the keeper does not know'
}

@test "the keeper mounts only a directory of its own mount, and only for a caller of its socket" {
	configure "sandbox_socket = \"$T/socket/s\"" text
	mkdir place
	caller() {
		eventually test -S "$T/socket/s" &&
			exec unshare --mount --propagation private stand-in-worker --caller "$T/socket/s" "$T/place"
	}
	background caller caller
	answers <<-EOT
		serve $T/private | : ok
		listen s $T/socket/s | : ok
		bind pair task | did not come to sandbox_socket
		bind listener task | did not come to sandbox_socket
		bind caller .. | malformed
		bind caller ../../private | malformed
		bind caller out | Too many levels of symbolic links
		bind caller task | : ok
	EOT
	assert prints "/.sandboxes/task" awk -v place="$T/place" '$5 == place { print $4 }' "/proc/$(pid_of caller)/mountinfo"
}

@test "the publisher renames and removes only within the mount" {
	configure '' text
	touch private/1
	answers <<-EOT
		serve $T/private | : ok
		publish remove dir/file | : ok
		publish remove $T/private/other | Invalid cross-device link
		publish remove ../private/other | Invalid cross-device link
		publish remove dir/../../private/other | Invalid cross-device link
		publish remove out/other | Too many levels of symbolic links
		publish link dir/file | Too many levels of symbolic links
		publish park dir/file | Too many levels of symbolic links
	EOT
	assert test -e private/other -a -e private/1
}

confinement_denies() {
	configure '' text
	mkdir -m 777 open
	answers <<-EOT
		call exec /bin/true | not implemented
		call fork | not implemented
		call mount $T/open | not implemented
		call unshare | not implemented
		call kill | not implemented
		call chmod $T/public | not implemented
		itself read $T/private/token | Permission denied
		itself read $T/public | Permission denied
		itself append $T/open/new | Permission denied
		itself append /etc/new | Permission denied
		itself append $LEASEFS_STATE_DIR/state/new | : ok
		$(cat)
	EOT
}

@test "the worker cannot run a program, mount, or open a file that it was not given" {
	confinement_denies <<-EOT
		itself read $LEASEFS_STATE_DIR/files/lasting | Permission denied
		itself append $LEASEFS_STATE_DIR/files/task-new | Permission denied
		itself append $LEASEFS_STATE_DIR/store/new | Permission denied
		call rename $LEASEFS_STATE_DIR/files | Permission denied
		itself connect $LEASEFS_STATE_DIR/control/daemon.sock | Permission denied
	EOT
}

@test "nor can it where there is no user for it, and it reaches no socket of root's" {
	grep -v '^leasefs:' /etc/passwd >passwd
	mount --bind passwd /etc/passwd
	after_each() { umount /etc/passwd; }
	confinement_denies <<-EOT
		itself connect $LEASEFS_STATE_DIR/control/daemon.sock | not implemented
	EOT
}
