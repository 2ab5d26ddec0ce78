# seconds: 35
# What a block makes of its secret: which files, which variables, and when they change.
# shellcheck disable=SC2016
load lib/harness

setup_file() {
	vault_start
}

# start_with LINE...: the daemon, with one task "web" of these lines.
start_with() {
	printf '%s\n' 'task "web" {' "$@" '}' | config
	daemon_start && leasefs wait web --timeout 20s
}

# record_starts: a command under the notifier adds $KEY to the file "starts" whenever it starts.
record_starts() {
	notifier_start web sh -c 'echo "${KEY-unset}" >>"$T/starts"; exec sleep 600'
	eventually test -s starts
}

@test "an optional secret that is deleted goes to its default, with one restart, and stays so" {
	kv_put kv/flag key=set
	start_with 'secret "s" { path = "kv/flag", optional = true, default = { key = "default" }
		env = { KEY = "key" }, splay = "0s" }' \
		'secret "bare" { path = "kv/flag", optional = true, splay = "0s" }' \
		'template { destination = "t", splay = "0s"
		data = "{{ with secretOrNil `kv/flag` }}{{ .Data.data.key }}{{ else }}nil{{ end }}" }'
	record_starts
	kv_delete kv/flag
	leasefs refresh web || true
	eventually prints $'set\ndefault' cat starts
	assert prints defaultnil cat "$MNT"/web/{s/key,t}
	assert prints '' ls "$MNT/web/bare"
	assert leasefs status web --check
	daemon_stop
	daemon_start
	leasefs wait web
	assert prints defaultnil cat "$MNT"/web/{s/key,t}
	kv_put kv/flag key=back
	leasefs refresh web
	eventually prints $'set\ndefault\nback' cat starts
}

@test "a deleted secret that is not optional keeps its last value, as stale" {
	kv_put kv/needed key=last
	start_with 'secret "s" { path = "kv/needed" }' \
		'template { destination = "t", data = "{{ (secret `kv/needed`).Data.data.key }}" }'
	kv_delete kv/needed
	refute leasefs refresh web
	assert prints 'stale stale' status_of web '[.files[].state] | join(" ")'
	assert prints lastlast cat "$MNT"/web/{s/key,t}
}

@test "a null field is no file and no variable" {
	kv_put_json kv/aws '{"access_key": "id", "security_token": null}'
	start_with 'secret "s" { path = "kv/aws", env = { ID = "access_key", KEY = "security_token" } }'
	record_starts
	assert prints unset cat starts
	assert prints access_key ls "$MNT/web/s"
}

@test "fields picks what a block exposes, and a change to another field restarts nothing" {
	kv_put kv/wide used=1 unused=1 key=one
	start_with 'secret "s" { path = "kv/wide", fields = ["used"], splay = "0s" }' \
		'secret "e" { path = "kv/wide", fields = [], env = { KEY = "key" }, splay = "0s" }'
	record_starts
	assert prints "$MNT/web/s/used" find "$MNT"/web/{s,e} -type f
	kv_put kv/wide used=1 unused=2 key=one
	leasefs refresh web
	assert prints 1 status_of web .generation
	kv_put kv/wide used=1 unused=2 key=two
	leasefs refresh web
	eventually prints $'one\ntwo' cat starts
	kv_put kv/wide unused=2 key=two
	run -1 leasefs refresh web
	assert_contains "$output" 'has no field "used"'
}

@test "once keeps a generated password, through polls, a restart and a new user" {
	vault_write sys/policies/password/p 'policy=length = 20
		rule "charset" { charset = "abcdefghijklmnopqrstuvwxyz" }'
	vault_policy generate <<<'path "sys/policies/password/p/generate" { capabilities = ["read"] }'
	VAULT_TOKEN=$(vault_token generate)
	start_with 'secret "s" { path = "sys/policies/password/p/generate", once = true }'
	password=$(<"$MNT/web/s/password")
	leasefs refresh web
	assert prints "$password" cat "$MNT/web/s/password"
	daemon_stop
	start_with 'user = "1000"' 'secret "s" { path = "sys/policies/password/p/generate", once = true }'
	leasefs refresh web
	assert prints "$password" as_user 1000 cat "$MNT/web/s/password"
}

@test "a block's own refresh_interval repeats a write that has no end" {
	vault_write sys/mounts/transit type=transit
	vault_write transit/keys/k
	vault_policy encrypt <<<'path "transit/encrypt/k" { capabilities = ["update"] }'
	VAULT_TOKEN=$(vault_token encrypt)
	export VAULT_TOKEN
	start_with 'refresh_interval = "1s"' \
		'secret "again" { path = "transit/encrypt/k", params = { plaintext = "YQ==" }, refresh_interval = "1s" }' \
		'secret "still" { path = "transit/encrypt/k", params = { plaintext = "Yg==" } }'
	still=$(<"$MNT/web/still/ciphertext")
	eventually prints_other_than "$(<"$MNT/web/again/ciphertext")" cat "$MNT/web/again/ciphertext"
	assert prints "$still" cat "$MNT/web/still/ciphertext"
}

@test "a certificate's block has its whole chain in fullchain.pem, and ca_chain as before" {
	vault_pki web
	start_with 'secret "tls" { path = "pki/issue/web", params = { common_name = "web.test" } }'
	assert prints "$(cat "$MNT/web/tls/certificate" && echo && cat "$VAULT_DIR/ca.pem")" \
		cat "$MNT/web/tls/fullchain.pem"
	openssl verify -CAfile "$VAULT_DIR/ca.pem" "$MNT/web/tls/fullchain.pem"
	assert prints 1 jq length "$MNT/web/tls/ca_chain"
}

@test "an update that makes the environment too large for any program leaves the old, as stale" {
	leasefs store put size n=1
	VAULT_ADDR='' start_with 'template { destination = "e", env = true, splay = "0s", data = <<EOT
KEY={{ (secret "size").Data.n }}
{{ range loop (parseInt (secret "size").Data.n) }}V{{ . }}={{ printf "%0100000d" 0 }}
{{ end }}
EOT
}'
	record_starts
	leasefs store put size n=25
	eventually mentions 'past the limit of 1920 KiB for an environment' status_of web '.files[0].error'
	assert prints stale status_of web .state
	leasefs store put size n=2
	eventually prints $'1\n2' cat starts
}

@test "env gives exact bytes to a shell in any locale, and nothing for systemd to log" {
	local name names=(a b c d e)
	printf 'hush\x81\\"; touch ran; "\x27\xff\n\n' >a
	printf 'hush\xe4\xb8\xad"; touch ran; #' >b
	printf 'hush\xe4\xb8\xad`touch ran`\xe4\xb8\xad\x5c' >c
	printf 'hush\xef\xbf\xbe' >d
	printf 'hush\xe4\xb8\xad' >e
	leasefs store put bytes a=@a b=@b c=@c d=@d e=@e
	start_with 'secret "s" { provider = "local", path = "bytes"
		env = { a = "a", b = "b", c = "c", d = "d", e = "e" } }'
	localedef -c -i POSIX -f GBK "$T/gbk" 2>/dev/null || true
	assert prints GBK env LOCPATH="$T" LC_ALL=gbk locale charmap
	for shell in 'LC_ALL=gbk bash' 'LC_ALL=C.UTF-8 bash' 'LC_ALL=C bash' dash; do
		for name in "${names[@]}"; do
			# shellcheck disable=SC2086
			env LOCPATH="$T" $shell -c ". \"\$0\"; printf %s \"\$$name\"" "$MNT/web/.leasefs/env" | cmp - "$name"
		done
	done
	refute test -e ran
	# This generator has the parser of EnvironmentFile=.
	parse() {
		install -D "$1" environment.d/web.conf
		XDG_CONFIG_HOME=$T SYSTEMD_LOG_TARGET=console \
			/usr/lib/systemd/user-environment-generators/30-systemd-environment-d-generator >parsed 2>said
	}
	printf 'control="loud\xff"\n' >control
	parse control || true
	assert grep -aq loud said
	parse "$MNT/web/.leasefs/env"
	refute grep -aE 'hush|\\150' said
	assert prints "$(cat b c e)" bash -c '. ./parsed; printf %s "${a-}$b$c${d-}$e"'
}

@test "df shows the mount, and not as full" {
	start_with 'template { destination = "t", data = "text" }'
	assert prints ' 1% 1%' sh -c 'df --output=pcent,ipcent "$0" | tail -n 1 | tr -s " "' "$MNT"
}

@test "a task that leaks pins locks out neither a running notifier nor a new one" {
	local pin
	leasefs store put app key=0
	start_with 'secret "s" { provider = "local", path = "app", env = { KEY = "key" }, splay = "0s" }'
	record_starts
	for n in $(seq 70); do
		# shellcheck disable=SC2034
		{ exec {pin}<"$MNT/web/.leasefs/current/"; } 2>/dev/null || true
		PATH=$PLAIN_BIN:$PATH leasefs store put app "key=$n"
		PATH=$PLAIN_BIN:$PATH leasefs refresh web
	done
	refute -2 ls "$MNT/web/.leasefs/current/"
	eventually prints 70 tail -n 1 starts
	assert prints 70 leasefs-notify --dir "$MNT/web" -- printenv KEY
}
