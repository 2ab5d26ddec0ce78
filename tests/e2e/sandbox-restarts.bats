# What a sandbox keeps across its own restarts, and across changes to its templates.
# seconds: 40
# shellcheck disable=SC2016 # the tasks' scripts are for their own shells
load lib/harness
load lib/sandbox

setup_file() {
	need bwrap
	vault_start
	postgres_start
	db_role app 1h 2h
}

# lingering NAME DURATION
lingering() {
	spec "$1" <<<"linger = \"$2\""$'\nsecret "db" { path = "database/creds/app" }'
}

user_of() {
	(sandbox_task "$1" cat /mnt/secrets/db/username)
}

@test "only the same name, user and credential resume a task, which ends when its time is up" {
	sandbox_daemon_start
	lingering web 6s
	first=$(user_of web)
	assert_match "$(leasefs status)" 'stopped; its linger ends in [1-6]s'
	assert prints "$first" user_of web

	sed 's/task "web"/task "other"/' web.hcl >other.hcl
	assert prints_other_than "$first" user_of other
	SANDBOX_UID=1001 assert prints_other_than "$first" user_of web
	assert prints "$first" user_of web
	lingering web 6s
	assert prints_other_than "$first" user_of web
	assert prints 4 live_leases
	eventually prints 0 live_leases
	assert prints '' sandbox_names
}

@test "within one sandbox, a task resumes on its old mount, and another waits for that to end" {
	sandbox_daemon_start
	lingering web 3s
	plain_spec other
	run -0 sandbox_exec sh -c 'task() { leasefs-notify --socket "$T/socket/s" --spec "$T/$1.hcl" --at /mnt/s -- cat "/mnt/s/$2"; }
		{ task web db/username && echo && task web db/username && echo && task other name; } 2>log'
	assert_eq "${lines[*]}" "${lines[0]} ${lines[0]} other"
	eventually prints 0 live_leases
}

@test "it lingers through a worker's crash and a cold start, for no longer than it had left" {
	sandbox_daemon_start
	lingering web 8s
	first=$(user_of web)
	worker=$(worker_pid)
	kill -9 "$worker"
	eventually prints_other_than "$worker" worker_pid
	assert prints "$first" user_of web
	eventually mentions Z status_of "$(sandbox_name web)" .linger_ends_at
	ends=$(status_of "$(sandbox_name web)" .linger_ends_at)
	daemon_stop
	daemon_start
	assert prints "$ends" status_of "$(sandbox_name web)" .linger_ends_at
	eventually prints 0 live_leases
}

@test "a task that lingers makes way when the quota is used up" {
	sandbox_daemon_start 'sandbox_max_tasks_per_user = 1'
	lingering web 1h
	first=$(user_of web)
	assert prints "$first" user_of web
	plain_spec other
	sandbox_start other
	assert_match "$(sandbox_names)" '^other@[0-9.]+$'
	eventually prints 0 live_leases
}

@test "a forged identity gets no labels, and resumes nothing" {
	nomad_start --server-only
	sandbox_daemon_start 'nomad {}'
	key=$(nomad_read ../.well-known/jwks.json '.keys[0].kid')
	forge() {
		printf '%s' "{\"alg\":\"RS256\",\"kid\":\"$key\"}" | basenc --base64url -w0 | tr -d = && printf . &&
			printf '%s' '{"sub":"s","nomad_namespace":"n","nomad_job_id":"j","nomad_task":"t","nomad_allocation_id":"a"}' |
			basenc --base64url -w0 | tr -d = && printf . && head -c 256 /dev/urandom | basenc --base64url -w0 | tr -d =
	}
	printf 'linger = "1h"\nnomad { token_file = "jwt" }\n' >web.hcl
	for _ in 1 2; do
		forge >jwt
		(sandbox_task web true)
	done
	assert prints '[{},{}]' eval 'leasefs status --json | jq -c "[.tasks[].labels]"'
	assert test -s "$LEASEFS_STATE_DIR/state/daemon/nomad-keys"
}

@test "a source is followed, and a bad one keeps neither the last text nor new tokens away" {
	sandbox_daemon_start
	kv_put kv/app word=one
	echo 'first {{ with secret "kv/app" }}{{ .Data.data.word }}{{ end }}' >text
	spec web <<<$'refresh_interval = "1s"\ntemplate {\ndestination = "out"\nsource = "text"\nsplay = "0s"\n}'
	sandbox_start web
	pid=$(sandbox_pid web)
	sed -i s/first/second/ text
	eventually prints 'second one' sandbox_cat "$pid" out
	eventually prints 2 count_lines out/web.starts

	cp text good
	echo '{{ no_such_function }}' >text
	eventually grep -q 'keeping the last good templates: text:1:4: unknown function' web.log
	old=$(<web.token)
	vault_token app >new && mv new web.token
	vault_write auth/token/revoke "token=$old"
	kv_put kv/app word=two
	eventually prints 'second two' sandbox_cat "$pid" out

	sed s/second/third/ good >text
	eventually prints 'third two' sandbox_cat "$pid" out
}

@test "the keeper keeps its notifier beside the socket, through a reload and an upgrade" {
	mkdir bin
	cp "$BIN"/leasefs{,-notify} bin/
	PATH=$T/bin:$PATH sandbox_daemon_start
	eventually cmp bin/leasefs-notify socket/leasefs-notify
	assert prints '755 0' stat -c '%a %u' socket/leasefs-notify
	echo newer >>bin/leasefs-notify
	leasefs upgrade
	eventually cmp bin/leasefs-notify socket/leasefs-notify
	config <<<"sandbox_socket = \"$T/moved/s\""
	leasefs reload
	eventually cmp bin/leasefs-notify moved/leasefs-notify
	ln -sf gone/leasefs bin/leasefs
	config <<<"sandbox_socket = \"$T/later/s\""
	"$BIN/leasefs" reload
	eventually grep -q 'cannot keep leasefs-notify beside .*/bin/leasefs: No such file' daemon.log
	refute test -e later/leasefs-notify
}

@test "check --sandbox reads a spec as the daemon would, without its credentials" {
	mkdir conf
	echo '{{ env "A" }}' >conf/text
	printf 'vault {\nauth "kubernetes" { role = "r" }\n}\ntemplate {\ndestination = "a"\nsource = "text"\n}\n' >conf/web.hcl
	assert prints "ok: a sandbox's task with 0 secrets and 1 template" leasefs check --sandbox -c conf/web.hcl
	echo '{{ file "/etc/passwd" }}' >conf/text
	run -2 leasefs check --sandbox -c conf/web.hcl
	assert_contains "$output" 'text:1:4: function "file" looks at the host'
	rm conf/text
	run -2 leasefs check --sandbox -c conf/web.hcl
	assert_contains "$output" 'web.hcl:6:1: the sandbox did not supply text'
	echo 'user = "root"' >conf/web.hcl
	run -2 leasefs check --sandbox -c conf/web.hcl
	assert_contains "$output" 'a sandbox cannot name an owner'
}
