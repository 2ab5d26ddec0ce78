# Background processes, known by a name. Where NAME is asked for, a pid does as well.

# background NAME COMMAND...: starts a program or function, with its output added to $T/NAME.log.
background() {
	local name=$1
	shift
	# A shell's background jobs ignore SIGINT and SIGQUIT, which a program would inherit.
	declare -F "$1" >/dev/null || set -- env --default-signal "$@"
	"$@" </dev/null >>"$T/$name.log" 2>&1 3>&- 4>&- &
	echo $! >"$T/$name.pid"
}

# pid_of NAME: of this test's process of that name, or else the file's.
pid_of() {
	if [[ $1 =~ ^[0-9]+$ ]]; then
		echo "$1"
	elif [[ -e $T/$1.pid ]]; then
		cat "$T/$1.pid"
	else
		cat "$FILE_DIR/$1.pid"
	fi
}

# alive NAME and gone NAME: conditions. A zombie is gone.
alive() {
	local pid
	pid=$(pid_of "$1") && pid_runs "$pid"
}

gone() {
	local pid
	pid=$(pid_of "$1") && ! pid_runs "$pid"
}

pid_runs() {
	local stat
	{ read -r stat <"/proc/$1/stat"; } 2>/dev/null && [[ ${stat##*) } != Z* ]]
}

# signal SIGNAL NAME
signal() {
	local pid
	pid=$(pid_of "$2") && kill -s "$1" "$pid"
}

# await_exit NAME [SECONDS]: waits for a process of this test to end, and sets $status as `run` does.
# shellcheck disable=SC2034
await_exit() {
	eventually -t "${2:-20}" gone "$1" || return
	status=0
	wait "$(pid_of "$1")" 2>/dev/null || status=$?
}

# stop NAME [SIGNAL]: sends TERM, or SIGNAL, then as await_exit.
stop() {
	signal "${2:-TERM}" "$1" && await_exit "$1"
}

# as_user UID COMMAND...: runs it with that number as uid and gid, and no other group.
as_user() {
	setpriv --reuid "$1" --regid "$1" --clear-groups -- "${@:2}"
}

# environ_of NAME VARIABLE: its value in a running process.
environ_of() {
	local pid
	pid=$(pid_of "$1") && sed -zn "s/^$2=//p" "/proc/$pid/environ" | tr '\0' '\n'
}

# listening PORT: a condition.
listening() {
	[[ -n $(ss -Hltn "sport = :$1") ]]
}

# in_scope DIR COMMAND...: runs COMMAND with DIR as $T. A test restarts a server of the file this way.
in_scope() {
	T=$1 "${@:2}"
}

spare_current_jobs() {
	SPARED_JOBS=" $(jobs -p | tr '\n' ' ')"
}

# Our jobs, programs that inherited this $T (a daemon that detached, say), and their descendants.
scope_pids() {
	local pid roots=
	for pid in $(jobs -p) $(env -u T grep -lszxF "T=$T" /proc/[0-9]*/environ | env -u T cut -d/ -f3 || true); do
		[[ ${SPARED_JOBS-} == *" $pid "* || $pid == "$$" ]] && continue
		if [[ $T != "$FILE_DIR" ]] && grep -qsxF "$pid" "$FILE_DIR"/*.pid; then continue; fi
		roots+=" $pid"
	done
	ps -e -o pid=,ppid= | awk -v roots="$roots " '
		{ parent[$1] = $2 }
		END {
			for (pid in parent)
				for (up = pid; up > 1; up = parent[up])
					if (index(roots, " " up " ")) { print pid; break }
		}' | sort -n
}

# SIGTERM comes first, because the leak check runs only at a clean exit.
end_scope_processes() {
	local pid pids signal deadline
	for signal in TERM KILL; do
		pids=$(scope_pids)
		[[ -n $pids ]] || return 0
		# First, since a SIGCONT that lands during the leak check hangs it.
		for pid in $pids; do kill -s CONT "$pid" || true; done 2>/dev/null
		for pid in $pids; do
			kill -s "$signal" "$pid" || true
		done 2>/dev/null
		deadline=$((SECONDS + 8))
		for pid in $pids; do
			while pid_runs "$pid" && ((SECONDS < deadline)); do sleep 0.05; done
		done 2>/dev/null
	done
}
