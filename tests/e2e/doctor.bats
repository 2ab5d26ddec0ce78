# seconds: 35
# `leasefs doctor` names the cause and the remedy, and mints nothing.
load lib/harness
load lib/provider
load lib/tls

setup_file() {
	vault_start_tls
	postgres_start
	db_role app 1h 2h
	vault_pki web
	kv_put kv/app password=marker-value next=second
	kv_put kv/second key=value
	kv_put kv1/app password=one
}

# wanting PATH: a task with one secret block.
wanting() {
	config <<<"task \"web\" { secret \"s\" { path = \"$1\" } }"
}

# doctor_exits CODE [FLAG...]
doctor_exits() {
	run leasefs doctor -c "$T/leasefs.hcl" "${@:2}"
	echo "$output" >>"$T/doctor.log"
	assert_eq "$status" "$1"
}

# diagnosed CAUSE REMEDY: the one problem has this cause, and this remedy on the next line.
diagnosed() {
	doctor_exits 1
	assert_contains "$output" "1 problem,"
	assert_contains "$(grep FAIL <<<"$output")" "$1"
	assert_contains "$(grep -A1 FAIL <<<"$output" | grep fix:)" "$2"
}

with_policy() {
	vault_policy "test$BATS_TEST_NUMBER"
	VAULT_TOKEN=$(vault_token "test$BATS_TEST_NUMBER")
}

everything() {
	cat <<-'EOT'
		task "web" {
		  secret "db" { path = "database/creds/app" }
		  secret "extra" { path = "kv/absent", optional = true }
		  template {
		    destination = "all"
		    data        = <<-T
		      {{ with secret "kv/app" }}{{ with secret (print "kv/" .Data.data.next) }}{{ .Data.data.key }}{{ end }}{{ end }}
		      {{ secrets "kv1" }}
		      {{ with pkiCert "pki/issue/web" "common_name=web" }}{{ .Cert }}{{ end }}
		    T
		  }
		}
	EOT
}

@test "a sound set-up passes, and no credential, certificate or token is left" {
	vault_approle web
	{ approle_config web && everything; } | config
	tokens=$(vault_read 'auth/token/accessors?list=true' .data.keys)
	certificates=$(vault_read 'pki/certs?list=true' .data.keys)
	doctor_exits 0
	assert_contains "$output" "kv/second: read"
	refute_contains "$output" marker-value
	assert prints 0 minted_users
	assert prints "$certificates" vault_read 'pki/certs?list=true' .data.keys
	eventually prints "$tokens" vault_read 'auth/token/accessors?list=true' .data.keys
}

@test "the printed policy is enough, and every line of it is needed" {
	everything | config
	leasefs doctor -c leasefs.hcl --policy >policy.hcl 2>findings.log
	assert prints 7 count_lines policy.hcl ^path
	with_policy <policy.hcl
	doctor_exits 0
	for line in {2..8}; do
		sed "${line}d" policy.hcl | vault_policy "test$BATS_TEST_NUMBER"
		doctor_exits 1
	done
}

@test "no device" {
	wanting kv/app
	run unshare -m sh -c 'mount -t tmpfs none /dev && exec leasefs doctor -c leasefs.hcl'
	assert_eq "$status" 1
	assert_match "$output" 'FAIL  /dev/fuse: No such file[^:]*fix: modprobe fuse'
}

@test "the wrong CA, and the wrong name" {
	wanting kv/app
	export VAULT_ADDR=https://127.0.0.1:8443 VAULT_CACERT=$TLS/other.pem
	diagnosed "certificate is not trusted" "set ca_cert"
	VAULT_CACERT=$TLS/ca.pem
	doctor_exits 0
	VAULT_ADDR=https://127.0.0.1:8453
	diagnosed "certificate is not trusted" tls_server_name
}

@test "one address of several that is down is a warning" {
	config <<<"vault { address = [\"http://127.0.0.1:8399\", \"http://127.0.0.1:8200\"] }"
	doctor_exits 0
	assert_contains "$output" "warn  http://127.0.0.1:8399: cannot connect"
}

@test "an expired token" {
	wanting kv/app
	VAULT_TOKEN=$(vault_token app ttl=1s)
	eventually mentions "token has expired" sh -c '! leasefs doctor -c leasefs.hcl'
	diagnosed "token has expired" "live token"
}

@test "a policy without read" {
	wanting kv/app
	with_policy <<<'path "kv/data/other" { capabilities = ["read"] }'
	diagnosed "lack read on kv/data/app" 'path "kv/data/app" { capabilities = ["read"] }'
}

@test "with no grant on a KV version 2 mount, the fix works as it is printed" {
	wanting kv/app
	with_policy <<<'path "other" { capabilities = ["read"] }'
	diagnosed "grant nothing else on its mount" 'path "kv/data/app"'
	grep -o 'path "[^}]*}' doctor.log | vault_policy "test$BATS_TEST_NUMBER"
	doctor_exits 0
}

@test "a path that a policy would take for a pattern is marked, and never granted" {
	everything | sed 's|kv/app|kv/pointer|' | config
	for pattern in '*' 'a/+/b' '{{identity.entity.name}}'; do
		kv_put kv/pointer "next=$pattern"
		run --separate-stderr leasefs doctor -c leasefs.hcl --policy
		assert_contains "$output" "# NOT GRANTED: \"kv/data/$pattern\""
		refute_contains "$output" "path \"kv/data/$pattern"
	done
}

@test "a policy without revoke" {
	wanting database/creds/app
	VAULT_TOKEN=$(vault_token no-revoke)
	diagnosed "may not revoke" 'path "sys/leases/revoke/database/creds/app/*" { capabilities = ["update"] }'
}

@test "a KV version 2 path mistake, in a path, a template or a policy" {
	wanting kv1/data/app
	diagnosed "no such secret" "write kv1/app"
	wanting kv/data/data/app
	diagnosed "no such secret" "write kv/data/app"
	config <<<'task "web" { template { destination = "f", data = "{{ (secret \"kv/app\").Data.password }}" } }'
	diagnosed .Data.data.password "correct the template"
	wanting kv/app
	with_policy <<<'path "kv/app" { capabilities = ["read"] }'
	diagnosed "on a KV version 2 mount the path is kv/data/app" 'path "kv/data/app"'
}

@test "a mount that does not exist" {
	wanting kvv/app
	read -r VAULT_TOKEN <"${VAULT_DIR:?}/root"
	export VAULT_TOKEN
	diagnosed "no such mount" "vault secrets list"
}

@test "running it again and again with a wrong secret ID locks no role out" {
	vault_approle retried
	approle_config retried | config
	mv retried.secret_id good
	echo wrong >retried.secret_id
	for _ in {1..7}; do diagnosed "invalid role or secret ID" "new secret ID"; done
	mv good retried.secret_id
	doctor_exits 0
}

@test "a wrapped secret ID, and with --no-login a single-use one, is left unspent" {
	vault_approle once secret_id_num_uses=1
	approle_config once | config
	doctor_exits 0 --no-login
	doctor_exits 0
	wrap_secret_id once
	sed -i '/secret_id_file/a secret_id_wrapped = true' leasefs.hcl
	for _ in 1 2; do
		doctor_exits 0
		assert_contains "$output" unspent
	done
}

@test "the embedded store, and a provider that has no address" {
	unset VAULT_ADDR
	wanting app
	diagnosed "local read app" "leasefs store put"
	leasefs store put app key=value
	doctor_exits 0
	config <<<'task "web" { secret "s" { provider = "nomad", path = "app" } }'
	diagnosed "nomad has no address" NOMAD_ADDR
}

@test "without -c it tries the running daemon's configuration, and with no daemon names both ways" {
	run -2 leasefs doctor
	assert_match "$output" "no daemon is running.*start one, or name a configuration with -c"
	wanting kv/app
	daemon_start
	wanting kv/edited-since
	run -0 env -u VAULT_ADDR -u VAULT_TOKEN leasefs doctor --task web
	assert_contains "$output" "kv/app: read"
	refute_contains "$output" "$(printenv VAULT_TOKEN)"
}

@test "a sealed Vault" {
	wanting kv/app
	vault_seal
	diagnosed "Vault is sealed" "vault operator unseal"
	vault_unseal
}
