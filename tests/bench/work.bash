# The work that leasefs and Vault Agent are both given, and the ways to watch them do it.

# Both log in with the AppRole "bench". leased/lease gives a renewable lease of an hour on each read.
servers_start() {
	vault_start
	vault_api POST sys/mounts/leased '{"type":"kv","options":{"leased_passthrough":"true"}}'
	vault_api POST leased/lease '{"value":"leased","ttl":"1h"}'
	vault_policy leased <<<'path "leased/*" { capabilities = ["read"] }'
	vault_approle bench token_policies=app,leased token_ttl=24h
	unset VAULT_TOKEN
}

# fill PREFIX COUNT JSON: writes PREFIX1 to PREFIXCOUNT.
fill() {
	curl -fsS --no-progress-meter --parallel -H @<(echo "X-Vault-Token: $(<"$VAULT_DIR/root")") \
		-d "$3" "$VAULT_ADDR/v1/$1[1-$2]" >/dev/null
}

# trial COMMAND...: runs it in a directory of its own with empty state, and ends what it started.
trial() {
	(
		fresh_scope
		"$@"
		leave_scope
	)
}

fresh_scope() {
	spare_current_jobs
	enter_scope "$(mktemp -d /run/t/XXXX)"
	LEASEFS_STATE_DIR=$(mktemp -d "$BENCH_DISK/state.XXXX")
	export LEASEFS_STATE_DIR
	cd "$T" || return
}

# repeat COMMAND...: $RUNS times.
repeat() {
	local run
	for ((run = 0; run < RUNS; run++)); do "$@"; done
}

# numbered COUNT TEXT: TEXT for 1 to COUNT, with the number for each @.
numbered() {
	TEXT=$2 awk -v count="$1" 'BEGIN {
		for (n = 1; n <= count; n++) { text = ENVIRON["TEXT"]; gsub(/@/, n, text); print text } }'
}

# leasefs_config and agent_config: the login, and then standard input.
leasefs_config() {
	{ in_scope "$FILE_DIR" approle_config bench && cat; } >"$T/leasefs.hcl"
}

agent_config() {
	cat - <(
		cat <<-EOT
			vault { address = "$VAULT_ADDR" }
			auto_auth {
			  method "approle" {
			    config = {
			      role_id_file_path                   = "$FILE_DIR/bench.role_id"
			      secret_id_file_path                 = "$FILE_DIR/bench.secret_id"
			      remove_secret_id_file_after_reading = false
			    }
			  }
			}
		EOT
	) >"$T/agent.hcl"
}

# templates leasefs|agent COUNT PATH FIELD: configures that side with the files $MNT/web/1 to
# COUNT, from PATH with the number for its @. Sets the array `command`, and lists them in $T/files.
templates() {
	local body="contents = \"{{ with secret \\\"$3\\\" }}{{ $4 }}{{ end }}\""
	numbered "$2" "$MNT/web/@" >"$T/files"
	if [[ $1 == leasefs ]]; then
		leasefs_config <<<"task \"web\" {"$'\n'"$(numbered "$2" $'template {\n destination = "@"\n'"$body"$'\n}')"$'\n}'
		command=(leasefs mount -f -c "$T/leasefs.hcl" "$MNT")
	else
		numbered "$2" $'template {\n'"destination = \"$MNT/web/@\""$'\n'"$body"$'\n}' | agent_config
		command=("$BENCH_DISK/agent" agent -config "$T/agent.hcl")
	fi
}

# database_task leasefs|agent ROLE COMMAND...: likewise, for COMMAND with PGUSER and PGPASSWORD.
# $TASK_SETTINGS is added to leasefs's task.
database_task() {
	local open="{{ with secret \\\"database/creds/$2\\\" }}"
	if [[ $1 == leasefs ]]; then
		leasefs_config <<-EOT
			task "web" {
			  secret "db" {
			    path = "database/creds/$2"
			    env  = { PGUSER = "username", PGPASSWORD = "password" }
			  }
			  ${TASK_SETTINGS-}
			}
		EOT
		command=(leasefs run -c "$T/leasefs.hcl" -- "${@:3}")
	else
		agent_config <<-EOT
			env_template "PGUSER" { contents = "$open{{ .Data.username }}{{ end }}" }
			env_template "PGPASSWORD" { contents = "$open{{ .Data.password }}{{ end }}" }
			exec {
			  command                   = $(jq -cn '$ARGS.positional' --args -- "${@:3}")
			  restart_on_secret_changes = "always"
			}
		EOT
		command=("$BENCH_DISK/agent" agent -config "$T/agent.hcl")
	fi
}

# launch: starts `command` as the process "subject", and waits for $T/files. Sets `elapsed_ms`.
launch() {
	local said
	said=$(stopwatch "$T/files" "${command[@]}" 2>>"$T/subject.log")
	echo "${said#* }" >"$T/subject.pid"
	export elapsed_ms=${said% *}
}

# launch_daemon COUNT FILE: as launch, for a configuration whose tasks t1 to tCOUNT each have FILE.
launch_daemon() {
	numbered "$1" "$MNT/t@/$2" >"$T/files"
	command=(leasefs mount -f -c "$T/leasefs.hcl" "$MNT")
	launch
}

THREE_SECRETS='task "t@" {
  refresh_interval = "1h"
  secret "lease" { path = "leased/lease" }
  secret "kv" { path = "kv1/s@" }
  secret "db" {
    provider = "local"
    path     = "db"
  }
}'

# launch_tasks COUNT: as launch_daemon, for so many of THREE_SECRETS. kv1/s1 and on must exist.
launch_tasks() {
	leasefs store generate db password --ttl 1h --max-ttl 2h >/dev/null
	numbered "$1" "$THREE_SECRETS" | leasefs_config
	launch_daemon "$1" $'db/password\n'"$MNT"$'/t@/kv/value\n'"$MNT/t@/lease/value"
}

# sandbox_host_start ENGINE...: Vault with kv/app, those, and a daemon for their sandboxes.
sandbox_host_start() {
	local engine
	vault_start
	sandbox_dir_mount
	for engine; do "${engine}_start"; done
	mount --mkdir --bind "$(mktemp -d "$BENCH_DISK/state.XXXX")" "$FILE_DIR/state"
	host_start
	kv_put kv/app word=value
}

# family [PID]: the subject, or PID, and all its descendants.
family() {
	local child pid=${1:-$(<"$T/subject.pid")}
	echo "$pid"
	for child in $(pgrep -P "$pid" || true); do family "$child"; done
}

# total PATH PROGRAM [PID...]: sums `n` of an awk program over /proc/PID/PATH, by default of the family.
total() {
	local pid files=()
	# shellcheck disable=SC2206 # PATH may be a pattern
	for pid in ${3:-$(family)}; do files+=(/proc/"$pid"/$1); done
	awk "$2"' END { printf "%.6f\n", n }' "${files[@]}"
}

pss_mb() {
	total smaps_rollup '/^Pss:/ { n += $2 * 1024 / 1e6 }' "$@"
}

cpu_ms() {
	total 'task/*/schedstat' '{ n += $1 / 1e6 }'
}

wake_ups() {
	total 'task/*/status' '/^voluntary_ctxt_switches/ { n += $2 }'
}

# Waits until the subject has used under 5 ms of CPU in half a second, for a minute at most.
settle() {
	local before after deadline=$((SECONDS + 60))
	after=$(cpu_ms)
	while before=$after && sleep 0.5 && after=$(cpu_ms) && ((SECONDS < deadline)); do
		holds "$after - $before >= 5" || break
	done
}

# The sum of every task's generation number.
generations() {
	leasefs status --json | jq '[.tasks[].generation] | add'
}
