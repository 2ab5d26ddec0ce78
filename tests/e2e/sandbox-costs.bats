# What a caller of sandbox_socket costs the daemon on the way to being a task, or to being refused.
# seconds: 30
# shellcheck disable=SC2016 # templates have variables of their own
load lib/harness
load lib/renderer
load lib/sandbox

setup_file() {
	need bwrap
	vault_start
}

before_each() {
	use_plain_build
}

# template DESTINATION TEXT
template() {
	printf 'template {\ndestination = "%s"\ndata = "%s"\n}\n' "$1" "$2"
}

# repeat COUNT TEXT
repeat() {
	awk -v count="$1" -v text="$2" 'BEGIN { while (count--) printf "%s", text }'
}

# measure_from_here, and then growth_mib: of the worker's peak memory.
measure_from_here() {
	WORKER=$(worker_pid)
	echo 5 >"/proc/$WORKER/clear_refs"
	BEFORE=0
	BEFORE=$(growth_mib)
}

growth_mib() {
	awk -v before="$BEFORE" '/^VmHWM/ { print int($2 / 1024) - before }' "/proc/$WORKER/status"
}

last_pid() {
	cat /proc/sys/kernel/ns_last_pid
}

# What a renderer has before it has read anything.
IDLE_RENDERER_MIB=4

# fails_within MIB TEXT TEMPLATE: its rendering fails with TEXT, and neither the worker nor
# a renderer grows more.
fails_within() {
	rm -f daemon.log
	sandbox_daemon_start 'log_level = "debug"'
	measure_from_here
	template t "$3" >web.hcl
	background web sandbox_task web true
	eventually mentions "$2" daemon_field 'tasks[0].files[0].error'
	assert at_most "$1" growth_mib
	eventually at_least 2 count_lines daemon.log 'a renderer used'
	assert at_most $(($1 + IDLE_RENDERER_MIB)) renderers_peak_mib
	stop web KILL
	daemon_stop
}

MILLION='(printf `%01000000d` .)'

@test "a small template cannot make its rendering large" {
	over="a sandbox's limit of 16 MiB"
	fails_within 12 '4096 bytes' "{{ range loop 20 }}{{ secret $MILLION }}{{ end }}"
	fails_within 28 "$over" "{{ range loop 99 }}{{ scratch.Set (print .) (print . $MILLION) }}{{ end }}"
	fails_within 28 "$over" "{{ range loop 1 }}{{ len (split \`\` $MILLION) }}{{ end }}"
	fails_within 28 'backtracks' "{{ range loop 1 }}{{ regexMatch \`^(0|1)*2?\$\` $MILLION }}{{ end }}"
	fails_within 64 'limit of' '{{ range loop 20 }}{{ secretOrNil `p` (printf `k=%01000000d` .) }}{{ end }}'
	slices=$(for n in $(seq 500); do printf ' (slice $s %d)' "$n"; done)
	fails_within 28 "$over" "{{ \$s := printf \`%01000000d=\` 0 }}{{ secret \`p\`$slices }}"
	fails_within 48 'limit of 8 MiB' '{{ indent 7000000 `a` | printf `% #x` }}'
}

@test "the secrets that a rendering reads leave it its whole share" {
	sandbox_daemon_start
	printf '{"key": "%0900000d"}' 0 >large.json
	for n in $(seq 0 19); do
		curl -fsS -H @<(echo "X-Vault-Token: $(<"$VAULT_DIR/root")") -d @large.json "$VAULT_ADDR/v1/kv1/large$n"
	done
	template t '{{ range loop 20 }}{{ len (secret (print `kv1/large` .)).Data.key }} {{ end }}' | spec web
	run -0 --separate-stderr sandbox_task web cat /mnt/secrets/t
	assert_eq "$output" "$(repeat 20 '900000 ')"
}

# dense COUNT: a template that is small as text, and takes COUNT times 72 bytes when parsed.
dense() {
	template t "{{ if false }}{{ $(repeat "$1" .a) }}{{ end }}"
}

@test "parsed templates count, and the parser stops at a sandbox's limit" {
	sandbox_daemon_start 'log_level = "debug"'
	measure_from_here
	{
		echo "env { A = \"$(repeat 50000 .a)\" }"
		for n in $(seq 30); do template "t$n" '{{ ${A} }}'; done
	} >web.hcl
	run -2 sandbox_task web true
	assert_contains "$output" "a sandbox's limit of 32 MiB"
	assert at_most 48 growth_mib
	eventually at_most 48 renderers_peak_mib
}

@test "a spec that its uid has no room for is refused before it is a task" {
	sandbox_daemon_start 'sandbox_max_mib_per_user = 12'
	dense 100000 | tee first.hcl second.hcl >other.hcl
	plain_spec small
	sandbox_start first
	run -125 sandbox_task second true
	assert_contains "$output" 'sandboxes of uid 1000 (sandbox_max_mib_per_user)'
	eventually prints 1 count_lines daemon.log 'has registered'
	sandbox_start small
	SANDBOX_UID=1001 sandbox_start other

	sed -i 's/= 12/= 24/' leasefs.hcl
	leasefs reload
	run -0 sandbox_task second true
}

@test "specs that register at the same time share the budget" {
	sandbox_daemon_start 'sandbox_max_mib_per_user = 12'
	dense 100000 >web.hcl
	for n in $(seq 8); do background "web$n" sandbox_task web sleep 600; done
	eventually prints 7 eval 'cat web?.log | grep -c sandbox_max_mib_per_user'
	eventually prints 1 count_lines daemon.log 'has registered'
}

@test "a task whose uid is over its budget keeps its templates, and still sends new tokens" {
	sandbox_daemon_start 'sandbox_max_mib_per_user = 4'
	echo small >source
	spec web <<<$'template {\ndestination = "t"\nsource = "source"\n}\ntoken { change_mode = "noop" }'
	sandbox_start web
	echo "{{ if false }}{{ $(repeat 100000 .a) }}{{ end }}" >new && mv new source
	eventually grep -q 'keeping the last good templates: .*sandbox_max_mib_per_user' web.log
	vault_token app >web.token
	eventually prints "$(<web.token)" sandbox_cat "$(sandbox_pid web)" vault_token
	assert prints small sandbox_cat "$(sandbox_pid web)" t
}

@test "unfinished requests have a share of memory, and make way for those that finish" {
	sandbox_daemon_start
	measure_from_here
	for n in $(seq 7); do background "hoard$n" sandbox_exec sandbox-client "$T/socket/s" unfinished 4; done
	eventually prints 7 eval 'cat hoard?.log | grep -c sent'
	assert at_most 32 growth_mib
	{ template name web && repeat 100000 '# filler\n'; } >web.hcl
	run -0 sandbox_task web cat /mnt/secrets/name
}

@test "callers that send descriptors share one fork among many" {
	sandbox_daemon_start
	worker=$(worker_pid)
	descriptors() { find "/proc/$worker/fd" | wc -l; }
	open=$(descriptors) before=$(last_pid)
	run -0 sandbox_exec sandbox-client "$T/socket/s" descriptors 2000 </dev/null
	assert_eq "${#lines[@]}" 2000
	assert at_most $((before + 100)) last_pid
	eventually at_most "$open" descriptors
}

@test "a caller cannot have the daemon fork as fast as it can ask" {
	sandbox_daemon_start
	plain_spec web
	began=$(now_ms)
	background flood sandbox_exec sandbox-client "$T/socket/s" flood "$T/web.hcl"
	eventually at_least 4 count_lines flood.log 'cannot use the mount point'
	assert at_most $((($(now_ms) - began) / 250 + 4)) count_lines flood.log

	began=$(now_ms)
	run -0 sandbox_exec sh -c 'mkdir /mnt/s && exec sandbox-client "$T/socket/s" register "$T/web.hcl" 7 a a a a a 7</mnt/s'
	assert_match "${lines[*]}" '^(mounted web@[0-9.]+ ?){5}$'
	assert at_least $((began + 900)) now_ms
}

@test "thousands of secrets that are missing or denied log a few lines" {
	sandbox_daemon_start
	{
		echo 'startup_timeout = "3s"'
		for n in $(seq 1000); do
			printf 'secret "a%d" { path = "kv1/absent%d" }\nsecret "b%d" { path = "sys/denied%d" }\n' "$n"{,,,}
		done
	} | spec web
	run -125 sandbox_task web true
	assert at_most 30 echo "${#lines[@]}"
	eventually prints '' sandbox_names
	assert at_most 60 count_lines daemon.log
}
