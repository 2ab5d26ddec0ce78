# The end-to-end harness. A test file starts with `load lib/harness`, and is run by `make e2e-NAME`:
#
#   # seconds: 25                        roughly how long it takes; the longest files start first
#   load lib/harness
#
#   setup_file() { vault_start; postgres_start; db_role app 6s 18s; }
#
#   @test "a task logs in through a rotation" {
#   	config <<<'task "web" { ... }'
#   	task_start web db-task "$T/logins"
#   	eventually -t 40 at_least 2 login_users "$T/logins"
#   	assert prints 0 login_failures "$T/logins"
#   }
#
# The file runs as root in network, mount and pid namespaces of its own, with an empty /run and an
# environment made afresh. Each test gets, and starts in:
#
#   $T                  an empty directory with a short path that every user can enter
#   $MNT                $T/mnt, an empty mount point
#   $LEASEFS_STATE_DIR  $T/state
#
# In setup_file, $T is $FILE_DIR, and what starts there lasts for the file. $REPO is the checkout.
# $BIN, first on PATH, holds this file's own copies of leasefs (sanitized, unless PLAIN=1),
# leasefs-notify, leasefs-runtime and tools/*.c. $PLAIN_BIN holds the plain leasefs and those two.
#
# setup and teardown belong to the harness; define before_each and after_each instead. After a test
# it ends the test's processes, unmounts what is under $T, and fails the test if any process wrote
# a sanitizer report. After a failure it prints the end of every $T/*.log.
# A test may take 120 s; export BATS_TEST_TIMEOUT at the top of the file to change that.
#
# The helpers are in assert, process, leasefs, vault, postgres, image, docker, podman, kubernetes,
# nomad, consul and machine.bash.

if [[ -z ${FILE_DIR-} ]]; then
	echo "run this file with 'make e2e-NAME', which gives it namespaces of its own" >&2
	exit 1
fi

if declare -F bats_require_minimum_version >/dev/null; then
	bats_require_minimum_version 1.5.0
fi

for part in assert process leasefs vault postgres image docker podman kubernetes nomad consul machine; do
	# shellcheck source=/dev/null
	source "$REPO/tests/e2e/lib/$part.bash"
done
unset part

# enter_scope DIR: makes DIR the $T of all that starts from here on.
enter_scope() {
	export T=$1 MNT=$1/mnt LEASEFS_STATE_DIR=$1/state
	mkdir -p "$MNT"
}

# at_scope_end FUNCTION: leave_scope calls it first, while the processes of $T still run.
at_scope_end() {
	echo "$1" >>"$T/.at-end"
}

# leave_scope: ends the processes of $T, and unmounts all below it.
leave_scope() {
	local target step
	if [[ -e $T/.at-end ]]; then
		for step in $(tac "$T/.at-end" && rm "$T/.at-end"); do "$step" || true; done
	fi
	end_scope_processes
	findmnt -rn -o TARGET | sort -r | while read -r target; do
		[[ $target != "$T"/* ]] || umount -cil "$target" 2>/dev/null || true
	done
}

# no_sanitizer_reports: prints the reports written since the last call, and fails if there are any.
no_sanitizer_reports() {
	local report reports
	# This warning alone says that a leak check missed a thread, not that it found a fault.
	for report in "$SANITIZER_DIR"/*; do
		if [[ -s $report ]] && ! grep -qv 'Running thread [0-9]* was not suspended' "$report"; then rm "$report"; fi
	done
	reports=("$SANITIZER_DIR"/*)
	[[ -e ${reports[0]} ]] || return 0
	head -n 80 "${reports[@]}"
	rm -f "${reports[@]}"
	fail "a sanitizer reported a fault"
}

# use_plain_build: `leasefs` is the plain build from here on; for tests of memory and of limits.
use_plain_build() {
	export PATH=$PLAIN_BIN:$PATH
}

# use_fetched docker|kubernetes: what tests/setup fetched comes before the host's own from here on.
use_fetched() {
	local dir dirs
	IFS=: read -ra dirs <<<"$PATH"
	for dir in "${dirs[@]}"; do
		if [[ $dir =~ /leasefs/$1[^/]*/bin$ && -d $dir ]]; then
			export PATH=${PATH/"$BIN:"/"$BIN:$dir:"}
			return
		fi
	done
	cannot_run "tests/setup has not fetched $1"
}

# private_var_lib: for the rest of the file, what is written in /var/lib does not reach the host.
private_var_lib() {
	local dir=$FILE_DIR/var-lib
	[[ ! -d $dir ]] || return 0
	mkdir -p "$dir"/{upper,work} &&
		mount -t overlay -o "lowerdir=/var/lib,upperdir=$dir/upper,workdir=$dir/work" private /var/lib
}

# sandbox_dir_mount: exports SANDBOX_DIR, which is /var/lib/leasefs-sandbox, empty and this file's
# own. Every engine sees it, and a later nomad_start makes it the host volume.
sandbox_dir_mount() {
	export SANDBOX_DIR=/var/lib/leasefs-sandbox
	private_var_lib && mount --mkdir -t tmpfs -o mode=755 sandbox "$SANDBOX_DIR"
}

# remove_cgroups PATH: removes a cgroup of this file's from every hierarchy, with all that is in it.
remove_cgroups() {
	local dir
	for dir in /sys/fs/cgroup/{,*/}"$1"; do
		[[ ! -d $dir ]] || eventually -t 10 remove_cgroup "$dir" || return
	done
}

# A process outside our pid namespace is listed as 0, which kill would take for our own group.
remove_cgroup() {
	grep -rhvx 0 --include cgroup.procs "$1" | xargs -r kill -KILL || true
	find "$1" -depth -type d -delete
}

# need PROGRAM...: skips the test (from setup_file, every test) unless all are on PATH.
# Under CI=true it fails instead.
need() {
	local program
	for program; do
		command -v "$program" >/dev/null || cannot_run "$program is not installed" || return
	done
}

# cannot_run REASON: likewise, for anything else that the host lacks.
cannot_run() {
	[[ ${CI-} != true ]] || fail "$1, and CI=true allows no skip" || return
	# bats cannot skip from setup_file, so the runner looks for these words.
	[[ $T != "$FILE_DIR" ]] || fail "the whole file is skipped: $1" || return
	skip "$1"
}

print_logs() {
	local log
	for log in "$T"/*.log; do
		[[ -s $log ]] || continue
		echo "--- ${log##*/}"
		tail -n "${LOG_LINES:-40}" "$log"
	done
}

# Replaces what bats does at a timeout, which is to end the test's children alone: a grandchild that
# held the output of `run` would keep the test waiting.
bats_kill_childprocesses_of() {
	local pid
	for pid in $(in_scope "${FILE_DIR%/*}/$BATS_TEST_NUMBER" scope_pids) $(pgrep -P "$1"); do
		[[ $pid == "$BASHPID" ]] || kill -KILL "$pid" || true
	done
}

setup() {
	spare_current_jobs
	enter_scope "${FILE_DIR%/*}/$BATS_TEST_NUMBER"
	cd "$T" || return
	if declare -F before_each >/dev/null; then before_each; fi
}

teardown() {
	local result=0
	if declare -F after_each >/dev/null; then after_each || result=1; fi
	cd / || return
	leave_scope
	no_sanitizer_reports || result=1
	if [[ $result != 0 || -z ${BATS_TEST_COMPLETED-}${BATS_TEST_SKIPPED-} ]]; then print_logs; fi
	return "$result"
}

teardown_file() {
	cd / || return
	nomad_purge
	leave_scope
	no_sanitizer_reports
}

# shellcheck disable=SC2034 # these are functions
readonly -f setup teardown teardown_file
enter_scope "$FILE_DIR"
