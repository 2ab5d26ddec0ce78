# seconds: 45
# A reload gives nothing away, keeps nothing that was taken away, and wedges nothing.
# shellcheck disable=SC2016
load lib/harness
load lib/leases

setup_file() {
	vault_start
	postgres_start
	kv_put kv/old key=old-value
	kv_put kv/new key=new-value
}

# web LINE...: the configuration is one task with these lines. reshape also reloads.
web() {
	printf '%s\n' 'task "web" {' 'startup_timeout = "2s"' "$@" '}' | config
}

reshape() {
	web "$@" && leasefs reload
}

start_with() {
	web "$@" && daemon_start && leasefs wait web --timeout 20s
}

# shows UID TEXT: whether that user finds TEXT in any file of any generation.
shows() {
	local found
	found=$(as_user "$1" sh -c 'find "$0" $(seq -f "$0/.leasefs/generation-%g/" 9) \
		-type f -exec cat {} + 2>/dev/null; true' "$MNT/web" | tr -d '\0')
	[[ $found == *"$2"* ]]
}

# pin_as UID: a process "pin" of that user pins the current generation, as its descriptor 5.
pin_as() {
	background pin setpriv --reuid "$1" --regid "$1" --clear-groups sh -c \
		'exec 5<"$0" && exec sleep 600' "$MNT/web/.leasefs/current/"
	eventually test -d "/proc/$(pid_of pin)/fd/5/"
	PINNED=/proc/$(pid_of pin)/fd/5
}

OLD='secret "s" { path = "kv/old", env = { KEY = "key" } }'

@test "a new user never reads the old user's secret, not after a crash or a cold start either" {
	start_with 'user = "1000"' "$OLD"
	assert shows 1000 old-value
	reshape 'user = "1001"' 'secret "s" { path = "kv/absent", env = { KEY = "key" } }'
	refute shows 1000 old-value
	refute shows 1001 old-value
	eventually as_user 1001 test -r "$MNT/web/.leasefs/status.json"
	assert prints missing status_of web .state
	refute shows 1001 old-value
	kill -9 "$(worker_pid)"
	eventually prints missing status_of web .state
	refute shows 0 old-value
	daemon_stop
	daemon_start
	eventually prints missing status_of web .state
	refute shows 0 old-value
}

@test "a new user with the same source gets the same lease" {
	db_role "$ROLE" 1h 1h
	local db="secret \"db\" { path = \"database/creds/$ROLE\" }" name
	start_with 'user = "1000"' "$db"
	name=$(<"$MNT/web/db/username")
	reshape 'user = "1001"' "$db"
	eventually prints "$name" as_user 1001 cat "$MNT/web/db/username"
	assert prints 1 minted_users "$ROLE"
}

@test "a value goes when its block's new source is missing or denied, and stays through an outage" {
	start_with 'secret "a" { path = "kv/old" }' 'secret "b" { path = "kv/old" }' \
		'template { destination = "c", data = "{{ (secret `kv/old`).Data.data.key }}" }'
	signal STOP vault
	reshape 'secret "a" { path = "kv/absent" }' 'secret "b" { path = "sys/mounts" }' \
		'template { destination = "c", data = "{{ (secret `kv/absent`).Data.data.key }}" }'
	consistently prints old-value cat "$MNT/web/a/key" || { signal CONT vault && false; }
	signal CONT vault
	eventually prints 'missing denied missing' status_of web '[.files[].state] | join(" ")'
	eventually refute shows 0 old-value
	run -1 cat "$MNT/web/b/key"
	assert_contains "$output" 'rejected'
}

@test "a value goes with the login that fetched it" {
	vault_policy nothing <<<'path "nothing" { capabilities = ["read"] }'
	vault_token app >first.token
	vault_token nothing >second.token
	start_with "vault { auth \"token\" { file = \"$T/first.token\" } }" "$OLD"
	pin_as 0
	reshape "vault { auth \"token\" { file = \"$T/second.token\" } }" "$OLD"
	eventually prints denied status_of web .state
	eventually refute shows 0 old-value
	refute cat "$PINNED/s/key"
	refute cat "$PINNED/.environ"
	refute cat "$MNT/web/.leasefs/env"
}

@test "a change of the host's login swaps the files in one step, with no gap and no restart" {
	vault_approle host
	start_with "$OLD"
	notifier_start web sh -c 'echo start >>"$T/starts"; while cat "$0" >/dev/null; do :; done; echo gap >>"$T/starts"' \
		"$MNT/web/s/key"
	eventually test -s starts
	approle_config host >>leasefs.hcl
	leasefs reload
	eventually prints 'fresh 2' status_of web '"\(.state) \(.generation | [., 2] | min)"'
	consistently prints start cat starts
}

@test "a template becomes a secret block whose value is late, and the task's other files go on" {
	kv_put kv/other key=one
	start_with 'template { destination = "tls", data = "text" }' 'secret "other" { path = "kv/other" }'
	assert prints text cat "$MNT/web/tls"
	reshape 'secret "tls" { path = "kv/late" }' 'secret "other" { path = "kv/other" }'
	eventually test -d "$MNT/web/tls"
	kv_put kv/other key=two
	leasefs refresh web || true
	eventually prints two cat "$MNT/web/other/key"
	kv_put kv/late key=here
	eventually prints here cat "$MNT/web/tls/key"
	reshape 'template { destination = "tls", data = "again" }' 'secret "other" { path = "kv/other" }'
	eventually prints again cat "$MNT/web/tls"
	eventually leasefs status web --check
}

@test "a publication that keeps failing shows in status and the log, and holds up no other file" {
	leasefs store put a key=one
	leasefs store put b key=one
	start_with 'secret "a" { provider = "local", path = "a" }' 'secret "b" { provider = "local", path = "b" }'
	touch cover
	mount --bind cover "$MNT/web/a/key"
	leasefs store put a key=two
	eventually mentions 'cannot publish key: Device or resource busy' status_of web '.files[0].error'
	refute leasefs status web --check
	eventually prints 1 count_lines daemon.log 'task web: cannot publish key'
	leasefs store put b key=two
	eventually prints two cat "$MNT/web/b/key"
	umount "$MNT/web/a/key"
	eventually prints two cat "$MNT/web/a/key"
	eventually leasefs status web --check
}

@test "a removed block's variables go, though a new block has no value" {
	local kept='secret "kept" { path = "kv/new", env = { KEPT = "key" } }'
	start_with "$OLD" "$kept"
	pin_as 0
	reshape 'secret "t" { path = "kv/absent", env = { OTHER = "key" } }' "$kept"
	eventually prints 'KEPT="new-value"' cat "$MNT/web/.leasefs/env"
	eventually refute shows 0 old-value
	assert prints new-value cat "$PINNED/kept/key"
}

@test "narrower perms reach a pinned generation at once" {
	start_with 'user = "1000"' 'group = "1001"' 'template { destination = "t", data = "first" }'
	pin_as 1000
	assert prints first as_user 1001 cat "$MNT/web/.leasefs/generation-1/t"
	reshape 'user = "1000"' 'group = "1001"' 'template { destination = "t", data = "second", perms = "400" }'
	refute as_user 1001 cat "$MNT/web/.leasefs/generation-1/t"
	refute as_user 1001 cat "$MNT/web/t"
	eventually prints second as_user 1000 cat "$MNT/web/t"
	assert prints first as_user 1000 cat "$PINNED/t"
}

@test "a former user's pin reads nothing, and keeps no lease" {
	db_role "$ROLE" 1h 1h
	local db="secret \"db\" { path = \"database/creds/$ROLE\" }"
	start_with 'user = "1000"' "$db"
	pin_as 1000
	leasefs rotate web
	consistently prints 2 role_leases
	assert as_user 1000 cat "$PINNED/db/password"
	reshape 'user = "1001"' "$db"
	refute as_user 1000 cat "$PINNED/db/password"
	eventually prints 1 role_leases
	assert prints '[]' status_of web '[.generations[].pinned_by[]] | tojson'
}

@test "the variables' files are no wider than their narrowest block" {
	start_with 'user = "1000"' 'group = "1001"' "$OLD"
	assert as_user 1001 grep -q old-value "$MNT/web/.leasefs/env"
	reshape 'user = "1000"' 'group = "1001"' "$OLD" \
		'template { destination = "e", data = "MINE=private", env = true, perms = "400" }'
	eventually shows 1000 MINE=private
	refute shows 1001 private
	assert prints $'400\n400' stat -c %a "$MNT"/web/.leasefs/{env,current/.environ}
	assert prints old-value as_user 1001 cat "$MNT/web/s/key"
}

@test "a bind works again when its task returns, also across a worker's crash, and more than once" {
	start_with "$OLD"
	mkdir bound inner
	mount --bind "$MNT/web" bound
	mount --bind "$MNT/web/s" inner
	for path in new old new; do
		config </dev/null
		leasefs reload
		eventually prints '' find bound/ ! -type d
		eventually prints '' ls -A "$MNT"
		[[ $path == new ]] || kill -9 "$(worker_pid)"
		reshape "secret \"s\" { path = \"kv/$path\" }"
		eventually prints "$path-value" cat bound/s/key
		assert prints "$path-value" cat inner/key
	done
	assert prints new-value cat "$MNT/web/s/key"
}

@test "a task of that name with other owners is not shown in the old bind" {
	start_with 'user = "1000"' "$OLD"
	mkdir bound
	mount --bind "$MNT/web" bound
	config </dev/null
	leasefs reload
	reshape 'user = "1001"' "$OLD"
	eventually prints old-value cat "$MNT/web/s/key"
	refute cat bound/s/key
}

@test "status and the log are true after a reload onto a mistyped role, and when it is mended" {
	db_role "$ROLE" 3s 3s
	local good="secret \"db\" { path = \"database/creds/$ROLE\" }"
	start_with "$good"
	reshape 'secret "db" { path = "database/creds/mistyped" }'
	eventually grep -qE 'task web: db: missing.*mistyped' daemon.log
	consistently -t 4 prints 0 status_of web \
		'[.secrets[] | select(.state == "fresh" and (.expires_at | fromdate) < now - 1)] | length'
	refute leasefs status web --check
	reshape "$good"
	eventually grep -q 'task web: db: fresh, no longer' daemon.log
}

@test "the log tells when a secret that has a value goes missing or is denied, and when it is back" {
	vault_policy narrow <<<'path "kv/*" { capabilities = ["read"] }'
	kv_put kv/passing key=one
	VAULT_TOKEN=$(vault_token narrow) start_with 'secret "s" { path = "kv/passing" }'
	kv_delete kv/passing
	refute leasefs refresh web
	eventually grep -q 'task web: s: missing, so its last value stays' daemon.log
	kv_put kv/passing key=two
	leasefs refresh web
	eventually grep -q 'task web: s: fresh, no longer missing' daemon.log
	vault_policy narrow <<<'path "kv/other" { capabilities = ["read"] }'
	refute leasefs refresh web
	eventually grep -q 'task web: s: denied, so its last value stays' daemon.log
}
