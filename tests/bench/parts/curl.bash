# shellcheck shell=bash disable=SC2154,SC2034 # work.bash sets `elapsed_ms`, and reads `command`
# From starting the program to 1,000 KV secrets in files, beside curl, which only makes the reads.
servers_start
fill kv/data/s 1000 '{"data":{"value":"0123456789abcdef0123456789abcdef"}}'
jq -n --rawfile role bench.role_id --rawfile secret bench.secret_id \
	'{role_id: $role, secret_id: $secret} | map_values(rtrimstr("\n"))' |
	curl -fsS -d @- "$VAULT_ADDR/v1/auth/approle/login" |
	jq -er '"X-Vault-Token: " + .auth.client_token' >token

block='secret "s@" { path = "kv/data/s@" }'

in_one_task() {
	leasefs_config <<<"task \"t1\" {"$'\n'"$(numbered 1000 "$block")"$'\n}'
	numbered 1000 "$MNT/t1/s@/value" >files
	command=(leasefs mount -f -c "$T/leasefs.hcl" "$MNT")
	launch
	sample one "$elapsed_ms"
}

in_many_tasks() {
	numbered 1000 $'task "t@" {\n'"$block"$'\n}' | leasefs_config
	launch_daemon 1000 s@/value
	sample many "$elapsed_ms"
}

# The stopwatch gives up on a command that ends, so the shell stays.
with_curl() {
	numbered 1000 "$T/s@" >files
	command=(sh -c 'curl "$@" && exec sleep 60' - -fsS --no-progress-meter --parallel
		-H "@$FILE_DIR/token" -o "$T/s#1" "$VAULT_ADDR/v1/kv/data/s[1-1000]")
	launch
	sample curl "$elapsed_ms"
}

round() {
	trial in_one_task
	trial with_curl
	trial in_many_tasks
}

RUNS=$((2 * RUNS - 1)) repeat round
compare 'Start to 1,000 KV secrets in one task' ms one "\`curl --parallel\`" curl 1.3×
compare 'The same in 1,000 tasks' ms many "\`curl --parallel\`" curl 1.3×
