# Tasks that register themselves, in bubblewrap. A test file adds `load lib/sandbox`.
#
# A sandbox sees the host read-only, with its own pids, an empty /mnt, and $T/out as its writable
# working directory. Its user is $SANDBOX_UID, or 1000.

# sandbox_daemon_start [SETTING...]: a daemon without tasks, that listens on $T/socket/s.
sandbox_daemon_start() {
	printf '%s\n' "sandbox_socket = \"$T/socket/s\"" "$@" | config
	install -d -m 777 "$T/out"
	daemon_start
}

# sandbox_exec COMMAND...: replaces the shell, so it goes under `background` or `run`.
sandbox_exec() {
	local uid=${SANDBOX_UID:-1000}
	exec env -u VAULT_TOKEN --default-signal setpriv --reuid "$uid" --regid "$uid" --clear-groups -- \
		bwrap --unshare-user --unshare-pid --die-with-parent --ro-bind / / --proc /proc --dev /dev \
		--tmpfs /mnt --bind "$T/out" "$T/out" --chdir "$T/out" "$@"
}

# sandbox_task NAME COMMAND...: likewise, under the notifier, with the spec $T/NAME.hcl at /mnt/secrets.
sandbox_task() {
	sandbox_exec leasefs-notify --socket "$T/socket/s" --spec "$T/$1.hcl" --at /mnt/secrets -- "${@:2}"
}

# sandbox_start NAME [COMMAND...]: that as the process NAME. Returns once the command has started.
sandbox_start() {
	(($# > 1)) || set -- "$1" sleep 600
	# shellcheck disable=SC2016
	background "$1" sandbox_task "$1" sh -c 'echo $$ >>"$0.starts" && exec "$@"' "$@"
	eventually test -s "$T/out/$1.starts"
}

# spec NAME [POLICY]: writes $T/NAME.hcl, a task whose body is standard input. It logs in to Vault
# with the token in $T/NAME.token, which has POLICY ("app").
spec() {
	vault_token "${2:-app}" >"$T/$1.token"
	printf 'task "%s" {\nvault {\nauth "token" { file = "%s" }\n}\n%s\n}\n' "$1" "$1.token" "$(cat)" >"$T/$1.hcl"
}

# plain_spec NAME: a task that needs no provider. Its file "name" holds NAME.
plain_spec() {
	printf 'task "%s" {\ntemplate {\ndestination = "name"\ndata = "%s"\n}\n}\n' "$1" "$1" >"$T/$1.hcl"
}

# sandbox_names: the daemon's names for its tasks. sandbox_name NAME: the one for that spec.
sandbox_names() {
	leasefs status --json | jq -r '.tasks[].name'
}

sandbox_name() {
	sandbox_names | grep "^$1@"
}

# sandbox_pid NAME: of its notifier, which the daemon's name for the task holds.
sandbox_pid() {
	local name
	name=$(sandbox_name "$1") && name=${name#*@} && echo "${name%.*}"
}

# sandbox_cat PID FILE: reads it through that process's /mnt/secrets.
sandbox_cat() {
	cat "/proc/$1/root/mnt/secrets/$2"
}

# kill_daemon_outright: every process that holds the mount, at once.
kill_daemon_outright() {
	local keeper pids
	keeper=$(keeper_pid) && mapfile -t pids < <(ps -o pid= --ppid "$keeper") || return
	kill -STOP "$keeper" && kill -9 "${pids[@]// /}" "$keeper" && eventually gone daemon
}
