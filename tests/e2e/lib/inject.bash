# Jobs and containers that know nothing of leasefs. A test file adds `load lib/inject`.

# shellcheck disable=SC2034
JOBS=$REPO/tests/e2e/jobs

# host_start [SETTING...]: in setup_file, after sandbox_dir_mount. A daemon as the manual sets it up,
# without a login of its own.
host_start() {
	printf '%s\n' "sandbox_socket = \"$SANDBOX_DIR/sandbox.sock\"" 'nomad {}' "$@" | config
	host_resume
}

host_resume() {
	VAULT_TOKEN='' on_host in_scope "$FILE_DIR" daemon_start "$FILE_DIR/leasefs.hcl" "$FILE_DIR/mnt"
}

# on_host COMMAND...: runs it against that daemon.
on_host() {
	LEASEFS_STATE_DIR=$FILE_DIR/state "$@"
}

# host_tasks FILTER [NAME]: a jq filter on the array of its tasks, or of those that NAME stands for.
host_tasks() {
	local all
	all=$(on_host leasefs status --json "${@:2}") && jq -rc ".tasks | $1" <<<"$all"
}

# job_json FILE [FLAG...]: as Nomad turns it into JSON.
job_json() {
	nomad job run -output "${@:2}" "$1"
}

# submit: runs the job whose JSON is standard input, and does not wait for it.
submit() {
	nomad_cli job run -detach -json - >/dev/null
}

# run_injected FILE [FLAG...]: the manual's pipeline. What inject says goes to $T/inject.log.
run_injected() {
	job_json "$@" | leasefs inject --strict 2>"$T/inject.log" | submit
}

# job_logs JOB: its newest allocation's, less what the podman driver puts before each line.
job_logs() {
	local logs
	logs=$(nomad_logs "$1") && sed -E 's/^[0-9T:.+Z-]+ std(out|err) F //' <<<"$logs"
}

# job_remove JOB: returns once its tasks have stopped and Nomad has forgotten it.
job_remove() {
	nomad_api DELETE "job/$1?purge=true" >/dev/null &&
		eventually -t 60 eval "nomad_api PUT system/gc && prints 0 nomad_read 'job/$1/allocations?all=true' length"
}

# keep_job_logs: for after_each, so that a failure shows them.
keep_job_logs() {
	[[ -n ${BATS_TEST_COMPLETED-} ]] && return
	tail -n 20 "$NOMAD_DIR"/data/alloc/*/alloc/{logs/*.std*.0,*.log} "$FILE_DIR/daemon.log" >"$T/jobs.log" 2>&1 || true
	nomad_read allocations '.[].TaskStates[]?.Events[].DisplayMessage' >"$T/events.log" || true
}
