# leasefs render: what a task would get, with no mount and nothing left behind.
# seconds: 30
load lib/harness

setup_file() {
	vault_start
	postgres_start
	kv_put kv/app key="a'b#c"
}

after_each() {
	signal CONT vault
}

# web ROLE [BLOCK]: a task with a new database role, an env file and a binary file.
web() {
	db_role "$1" 1h 1h
	config <<-EOT
		task "web" {
		  startup_timeout = "10s"
		  secret "db" {
		    path = "database/creds/$1"
		    lazy = true
		  }
		  template {
		    destination = "secrets/app.env"
		    env         = true
		    data        = "KEY={{ (secret \`kv/app\`).Data.data.key | toJSON }}"
		  }
		  template {
		    destination = "raw"
		    data        = "{{ base64Decode \`AP8KDQA=\` }}"
		  }
		  ${2-}
		}
	EOT
}

# A file that needs a lease first, and then a server that never answers.
STUCK='template {
  destination = "stuck"
  data        = "{{ with secret `database/creds/ROLE` }}{{ nomadVar `x` }}{{ end }}"
}'

@test "render prints every file and the variables, and revokes what it minted" {
	web all
	run -0 --separate-stderr leasefs render -c leasefs.hcl
	assert_match "$output" $'==> db/password <==\n[^\n]+\n\n==> db/username <==\nv-'
	assert_contains "$output" $'==> app.env <==\nKEY="a\'b#c"\n'
	assert_contains "$output" $'==> .leasefs/env <==\nKEY='
	assert prints 1 minted_users all
	eventually prints 0 live_users all
	assert prints 0 live_leases database/creds/all
}

@test "with a destination it prints exactly those bytes, and fetches nothing else" {
	web one
	assert_eq "$(leasefs render -c leasefs.hcl raw | od -An -tx1)" " 00 ff 0a 0d 00"
	assert prints "KEY=\"a'b#c\"" leasefs render -c leasefs.hcl --task web secrets/app.env
	leasefs render -c leasefs.hcl .leasefs/env >variables
	# shellcheck disable=SC2016
	assert prints "a'b#c" bash -c '. ./variables && echo "$KEY"'
	assert prints 0 minted_users one
	assert_match "$(leasefs render -c leasefs.hcl db/username)" '^v-[^ ]+$'
}

@test "render needs neither root nor a state directory" {
	web plain
	chmod a+r leasefs.hcl
	assert prints "KEY=\"a'b#c\"" as_user 1000 leasefs render -c leasefs.hcl app.env
	refute test -e "$LEASEFS_STATE_DIR"
}

@test "an unknown destination, task or field is named" {
	web unknown
	run -2 leasefs render -c leasefs.hcl nowhere
	assert_contains "$output" "no file nowhere"
	run -2 leasefs render -c leasefs.hcl --task other
	assert_contains "$output" other
	run -1 leasefs render -c leasefs.hcl db/nowhere
	assert_contains "$output" "no file db/nowhere"
	eventually prints 0 live_leases database/creds/unknown
}

@test "each secret that is lacking is named, nothing is printed, and no lease is left" {
	web lacking 'secret "a" { path = "kv/absent" }
		secret "b" { path = "sys/policies/acl/app" }'
	run -1 --separate-stderr leasefs render -c leasefs.hcl
	assert_eq "$output" ""
	# shellcheck disable=SC2154
	assert_match "$stderr" "a: missing: .*kv/.*absent.*b: denied: .*sys/policies"
	assert prints 1 minted_users lacking
	eventually prints 0 live_leases database/creds/lacking
}

@test "a server that does not answer fails it at startup_timeout" {
	config <<<'task "web" {
		startup_timeout = "2s"
		secret "app" { path = "kv/app" }
	}'
	signal STOP vault
	run -1 timeout 20 leasefs render -c leasefs.hcl
	assert_contains "$output" "waiting for vault kv/app"
	assert_contains "$output" "app: pending"
}

@test "a signal while it waits still revokes" {
	local name
	for name in INT TERM; do
		web "sig${name,,}" "${STUCK/ROLE/sig${name,,}}"
		NOMAD_ADDR=http://127.0.0.1:4646 background render leasefs render -c leasefs.hcl
		eventually prints 1 live_leases "database/creds/sig${name,,}"
		stop render "$name"
		assert_eq "$status" $((128 + $(kill -l "$name")))
		eventually prints 0 live_leases "database/creds/sig${name,,}"
	done
}

@test "what it cannot revoke while Vault is sealed, the next leasefs revokes" {
	web sealed "${STUCK/ROLE/sealed}"
	NOMAD_ADDR=http://127.0.0.1:4646 background render leasefs render -c leasefs.hcl
	eventually grep -q "waiting for nomad" render.log
	vault_seal
	stop render
	vault_unseal
	assert grep -q "the next leasefs" render.log
	assert prints 1 live_leases database/creds/sealed
	config <<<'task "other" {}'
	daemon_start
	eventually prints 0 live_leases database/creds/sealed
}

@test "a closed pipe or a full disk fails it, and still revokes" {
	web pipe 'template {
		destination = "large"
		data        = "{{ indent 999999 `x` }}"
	}'
	run bash -o pipefail -c 'leasefs render -c leasefs.hcl | true'
	assert_eq "$status" 141
	run -1 bash -c 'leasefs render -c leasefs.hcl >/dev/full'
	assert_contains "$output" "No space left"
	assert prints 2 minted_users pipe
	eventually prints 0 live_leases database/creds/pipe
}

@test "render reads the embedded store, and sees the caller's variables but not its token" {
	leasefs store put app pw=local
	config <<-'EOT'
		task "web" {
		  template {
		    destination = "out"
		    data        = "{{ (secret `app`).Data.pw }} {{ env `MINE` }} [{{ envOrDefault `VAULT_TOKEN` `` }}]"
		  }
		}
	EOT
	assert prints "local 1 []" env -u VAULT_ADDR MINE=1 leasefs render -c leasefs.hcl out
}
