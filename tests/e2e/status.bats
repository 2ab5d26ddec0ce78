# seconds: 30
load lib/harness

setup_file() {
	vault_start
	kv_put kv/app key=hunter2
	kv_put kv/other key=hunter2
}

after_each() {
	vault_unseal
}

# on_terminal COMMAND: what it prints on a terminal.
on_terminal() {
	TERM=xterm script -qec "$1" /dev/null </dev/null
}

# coloured_only_on_terminal COMMAND GREEN_WORD PLAIN_TEXT
coloured_only_on_terminal() {
	local plain
	assert mentions $'\e[32m'"$2" on_terminal "$1"
	for plain in "NO_COLOR=1 $1" "TERM=dumb $1" "$1 | cat"; do
		run -0 on_terminal "$plain"
		assert_contains "$output" "$3"
		refute_contains "$output" $'\e'
	done
}

start_web() {
	config <<<'task "web" {
		refresh_interval = "1s"
		secret "app" { path = "kv/app" }
		secret "later" { path = "kv/other" lazy = true }
	}'
	daemon_start
	leasefs wait web
}

@test "status puts a missing secret first, with its cause, and shows no value" {
	config <<<'task "a" { secret "app" { path = "kv/app" } }
		task "z" { secret "gone" { path = "kv/absent" } }'
	daemon_start
	leasefs wait a
	eventually prints missing status_of z .state
	run -0 leasefs
	assert_contains "$output" "on $MNT: keeper $(keeper_pid), worker $(worker_pid)"
	assert_contains "$output" "2 tasks: 1 missing, 1 fresh"
	assert_match "$output" 'z: missing, not ready.*vault  kv/absent  missing.*a: fresh.*vault  kv/app     fresh'
	assert_contains "$output" "$(status_of z '.secrets[0].error')"
	refute_contains "$output $(leasefs status a) $(leasefs status --json)" hunter2
	leasefs status --check a
	run -1 leasefs status --check
}

@test "--check follows an outage, and an unread lazy secret is no trouble" {
	start_web
	run -0 leasefs status --check
	assert_match "$output" 'kv/other +pending +not read yet'
	vault_seal
	eventually refute leasefs status --check
	eventually mentions "vault $VAULT_ADDR: down for" leasefs status
	run -1 leasefs status --check web
	assert_match "$output" 'web: stale.*kv/app +stale.*sealed'
	vault_unseal
	eventually leasefs status --check
}

@test "status names who pins an old generation, of a task under run" {
	leasefs store generate session key --ttl 1h --max-ttl 2h
	config <<<'task "web" { secret "s" {
		path = "session" provider = "local" env = { KEY = "key" } change_mode = "noop"
	} }'
	task_start web sh -c 'touch started; exec sleep 600'
	eventually test -e started
	run -0 leasefs status web
	assert_match "$output" 'local +session +fresh +ends in (1h|59m)'
	assert_contains "$output" "$(status_of web '.secrets[0].lease_id')"
	assert_match "$output" 'file +s/key +fresh'
	leasefs rotate web
	eventually mentions "environment behind" leasefs status
	assert_match "$(leasefs status)" 'generation 1 is still pinned by [0-9]+ \(leasefs[a-z-]*\); its lease ends in'
}

@test "--json has the documented fields" {
	start_web
	leasefs status --json | jq -e '
		def has_all($keys): $keys - keys == [];
		has_all(["keeper_pid", "worker_pid"]) and (.tasks[0] |
			has_all(["name", "state", "ready", "generation"]) and
			(.secrets[0] | has_all(["provider", "path", "state", "lease_id", "expires_at", "error"])) and
			(.files[0] | has_all(["path", "state", "error"])))'
}

@test "colour appears only on a terminal, and not under NO_COLOR" {
	start_web
	coloured_only_on_terminal "leasefs status" fresh "web: fresh"
}

@test "doctor has colour where status has" {
	config </dev/null
	coloured_only_on_terminal "leasefs doctor -c leasefs.hcl" ok "  ok    /dev/fuse"
}

@test "--watch sees the daemon come and go" {
	background watch on_terminal "NO_COLOR=1 leasefs status --watch"
	background lines leasefs status --watch --json
	eventually grep -q "no daemon is running" watch.log
	start_web
	eventually grep -q "web: fresh" watch.log
	eventually at_least 2 count_lines lines.log '^\{.*"name":"web"'
	daemon_stop
	eventually mentions "no daemon is running" tail -n 2 watch.log
}

@test "without a daemon, or for an unknown task, status exits 1; bad usage exits 2" {
	run -1 leasefs status --check
	assert_contains "$output" "no daemon is running"
	start_web
	run -1 leasefs status nosuch
	assert_contains "$output" nosuch
	run -2 leasefs status web web
	run -2 leasefs status --watch --check
}
