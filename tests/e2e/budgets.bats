# seconds: 30
# What a sandbox makes the daemon hold or compute is bounded, and delays no task of the host's.
# shellcheck disable=SC2016
load lib/harness
load lib/renderer
load lib/sandbox

setup_file() {
	vault_start
}

before_each() {
	need bwrap
	use_plain_build
}

# template DESTINATION TEXT
template() {
	printf 'template {\ndestination = "%s"\ndata = "%s"\n}\n' "$1" "$2"
}

peak_mib() {
	awk '/^VmHWM/ { print int($2 / 1024) }' "/proc/$(worker_pid)/status"
}

# refused NAME TEXT: the sandbox does not start, is told TEXT, and has cost the worker little.
refused() {
	local before
	before=$(peak_mib)
	echo 'startup_timeout = "3s"' >>"$1.hcl"
	run "-${REFUSAL:-125}" sandbox_task "$1" true
	assert_contains "$output" "$2"
	assert at_most $((before + ${3:-40})) peak_mib
}

MILLION='{{ printf `%01000000d` 0 }}'

@test "directories count towards a sandbox's budget" {
	sandbox_daemon_start
	deep=$(printf 'd/%.0s' {1..62})
	for n in $(seq 2000); do template "$n/${deep}f" x; done >deep.hcl
	REFUSAL=2 refused deep 'limit of 64 MiB'
}

@test "so do the paths and the parameters that it asks for" {
	sandbox_daemon_start
	template t '{{ range loop 20 }}{{ secretOrNil (printf `%01000000d` .) }}{{ end }}' >paths.hcl
	refused paths '4096'
	template t '{{ range loop 20 }}{{ secretOrNil `p` (printf `k=%01000000d` .) }}{{ end }}' >parameters.hcl
	refused parameters 'limit of 64 MiB' 80
}

@test "so do the values that it fetches, and it recovers when they shrink" {
	sandbox_daemon_start
	for n in $(seq 0 44); do kv_put "kv1/large$n" key=small; done
	template t '{{ range loop 45 }}{{ len (secret (print `kv1/large` .)).Data }}{{ end }}' | spec values
	sandbox_start values
	printf '{"key": "%0900000d"}' 0 >large.json
	for n in $(seq 0 44); do
		curl -fsS -H @<(echo "X-Vault-Token: $(<"$VAULT_DIR/root")") -d @large.json "$VAULT_ADDR/v1/kv1/large$n"
	done
	name=$(sandbox_name values)
	leasefs refresh "$name" || true
	eventually mentions 'limit of 64 MiB' status_of "$name" '.files[0].error'
	eventually prints 0 status_of "$name" '.secrets | length'
	for n in $(seq 0 44); do kv_put "kv1/large$n" key=small; done
	eventually -t 40 leasefs status "$name" --check
}

@test "so do replaced files that it keeps open" {
	sandbox_daemon_start
	kv_put kv1/turn key=0
	for n in $(seq 12); do template "t$n" "$MILLION{{ (secret \`kv1/turn\`).Data.key }}"; done |
		sed 's/^}/change_mode = "noop"\n}/' | spec hoard
	sandbox_start hoard
	name=$(sandbox_name hoard)
	for turn in $(seq 8); do
		for n in $(seq 12); do
			# shellcheck disable=SC2034
			exec {held}<"$MNT/.sandboxes/$name/t$n"
		done
		kv_put kv1/turn "key=$turn"
		leasefs refresh "$name" 2>refusal || break
	done
	assert grep -q 'limit of 64 MiB' refusal
}

@test "a uid's sandboxes share a budget, which a small one and another uid never feel" {
	sandbox_daemon_start 'sandbox_max_mib_per_user = 12'
	for n in $(seq 5); do template "t$n" "$MILLION"; done | tee first.hcl second.hcl >other.hcl
	plain_spec small
	sandbox_start first
	refused second 'sandbox_max_mib_per_user'
	sandbox_start small
	SANDBOX_UID=1001 sandbox_start other
}

@test "a rendering that nobody wants any more is cancelled" {
	sandbox_daemon_start
	slow='{{ range loop 9000 }}{{ $_ := sha256Hex (printf `%01000000d` 0) }}{{ end }}'
	template t "$slow" >slow.hcl
	worker=$(worker_pid)
	busy() { pgrep -P "$(render_server_pid)" --runstates R; }
	background slow sandbox_task slow true
	eventually sandbox_name task
	eventually renderer_is_at_length
	consistently -t 1 busy
	signal KILL "$(sandbox_pid task)"
	eventually prints '' sandbox_names
	eventually -t 2 refute renderer_pids
	ticks() { awk '{ print $14 + $15 }' "/proc/$worker/stat"; }
	before=$(ticks)
	consistently -t 1 at_most $((before + 20)) ticks
}

@test "sandboxes' slow templates take none of the host's threads" {
	leasefs store put app key=one
	sandbox_daemon_start 'task "web" { secret "s" { provider = "local", path = "app" } }'
	for n in $(seq 10); do
		for t in $(seq 50); do
			template "t$t" '{{ range loop 9000 }}{{ $_ := sha256Hex (printf `%01000000d` 0) }}{{ end }}'
		done >"slow$n.hcl"
		background "slow$n" sandbox_task "slow$n" true
	done
	eventually at_least 11 daemon_field 'tasks | length'
	leasefs store put app key=two
	eventually prints two cat "$MNT/web/s/key"
	assert prints 10 daemon_field 'tasks | map(select(any(.files[]; .state == "pending"))) | length'
}

@test "a task with thousands of errors logs a few" {
	sandbox_daemon_start
	for n in $(seq 3000); do template "t$n" '{{ parseInt `x` }}'; done >errors.hcl
	refused errors 'is not ready'
	assert at_most 30 count_lines daemon.log
	eventually grep -q 'more has changed than the log takes' daemon.log
}
