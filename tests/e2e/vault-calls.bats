# seconds: 55
# Single calls to a real Vault: what is sent, and how each answer is classed.
load lib/harness
load lib/provider

setup_file() {
	vault_start
	postgres_start
	vault_pki web
	kv_put kv/app key=two
	kv_put kv1/app key=one
}

before_each() {
	proxy_start
	server vault "$PROXY"
}

@test "1,000 first reads detect their mount once, on a bounded number of connections" {
	ask fetch path=kv/app times:=1000
	answered ok
	assert prints 1000 count_lines "$T/replies.log"
	assert prints "kv/data/app true two" reply '"\(.path) \(.value.kv2) \(.value.data.data.key)"'
	assert prints 1 proxied ui/mounts
	assert at_most 128 proxied ^connected
}

@test "a KV version 1 secret has no end, whatever its lease_duration" {
	ask fetch path=kv1/app
	assert prints "one 0 null" reply '"\(.value.data.key) \(.ttl_ms) \(.value.kv2)"'
}

@test "versions, lists and odd names reach the right secret" {
	kv_put kv/dir/v n=1
	kv_put kv/dir/v n=2
	kv_put kv/dir/a%20b%3Fc%23d%25 n=odd
	ask fetch 'path=kv/dir/v?version=1'
	assert prints 1 reply .value.data.data.n
	ask fetch 'path=kv/dir/a b?c#d%'
	assert prints odd reply .value.data.data.n
	ask fetch path=kv/dir kind=list
	assert prints '["a b?c#d%","v"]' reply .value.data.keys
	ask fetch path=kv kind=list
	assert mentions dir/ reply .value.data.keys
	ask fetch path=kv/none kind=list
	answered missing
}

@test "absent, deleted and destroyed secrets and unknown roles are missing" {
	ask fetch path=kv/none
	answered missing "vault read kv/none: no such secret (404)"
	kv_put kv/gone n=1
	kv_delete kv/gone
	ask fetch path=kv/gone
	answered missing deleted
	vault_api POST kv/destroy/gone '{"versions":[1]}'
	ask fetch path=kv/gone
	answered missing destroyed
	ask fetch path=database/creds/none
	answered missing "unknown role"
}

@test "a failed detection is never taken for a missing secret" {
	proxy_answer 403 '{"errors":["permission denied"]}' ui/mounts
	ask fetch path=kv/app
	answered denied "under data/"
	ask fetch path=kv/data/app
	assert prints true reply .value.kv2
	proxy_answer 404 '<html>Not found</html>' ui/mounts
	ask fetch path=kv/app times:=20
	answered outage
}

@test "a write asks about its mount only if it is KV" {
	ask fetch path=pki/issue/web kind=write 'params:={"common_name":"web","ttl":"100s"}'
	assert prints true reply '.expires_in_ms > 90000 and .expires_in_ms <= 100000'
	assert prints 0 proxied ui/mounts
	ask fetch path=kv/written kind=write 'params:={"a":"b"}' "token=$(<"$VAULT_DIR/root")"
	answered ok
	assert prints b vault_read kv/data/written .data.data.a
}

@test "a parameter that Vault echoes stays out of the error" {
	vault_pki strict allow_any_name=false
	ask fetch path=pki/issue/strict kind=write 'params:={"common_name":"hunter2.example"}'
	answered denied "not allowed by this role"
	refute grep hunter2 replies.log
	assert prints 1 proxied ^PUT
}

@test "a refusal by policy is told from a dead token, with one look-up for many" {
	ask fetch path=sys/policies/acl/app times:=10
	answered denied "permission denied (403); the token's policies are app, default"
	assert at_most 9 proxied lookup-self
	ask fetch path=kv/app token=hvs.nothing
	answered bad-token
}

@test "a token without the default policy works, and is not taken for dead" {
	token=$(vault_token app no_default_policy=true)
	ask login "auth:={\"method\":\"token\",\"value\":\"$token\"}"
	answered ok
	ask fetch path=sys/policies/acl/app "token=$token"
	answered denied
}

@test "a lease is renewed up to its maximum, and revoked by either form of grant" {
	db_role life 20s 30s
	vault_policy by-body <<<'path "sys/leases/revoke" { capabilities = ["update"] }'
	vault_policy by-url <<<'path "sys/leases/revoke/database/creds/life/*" { capabilities = ["update"] }'
	for policy in by-body by-url; do
		ask fetch path=database/creds/life
		assert prints "20000 true" reply '"\(.ttl_ms) \(.renewable)"'
		id=$(reply .lease_id)
		ask renew "lease_id=$id"
		answered ok
		ask revoke "lease_id=$id" "token=$(vault_token no-revoke)"
		answered denied
		ask revoke "lease_id=$id" "token=$(vault_token "$policy")"
		answered ok
		ask renew "lease_id=$id"
		answered gone
	done
	assert prints 0 live_users life
}

@test "a database that is down is transient, and a dropped user is gone" {
	db_role down 1h 2h
	ask fetch path=database/creds/down
	id=$(reply .lease_id) user=$(reply .value.data.username)
	postgres_stop
	ask renew "lease_id=$id"
	answered transient
	ask fetch path=database/creds/down
	answered transient
	postgres_resume
	eventually asking ok renew "lease_id=$id"
	sql "drop role \"$user\""
	ask renew "lease_id=$id"
	answered gone
}

@test "a static credential's countdown is a time to read again, not a change" {
	db_static_role fixed 1h
	ask fetch path=database/static-creds/fixed
	assert prints true reply '.refresh_in_ms > 3500000 and .value.data.ttl == 3600'
}

@test "a request whose reply was lost is not sent again if it may have minted" {
	db_role lost 1h 2h
	server vault "$PROXY" "$VAULT_ADDR"
	proxy_lose v1/database/creds
	ask fetch path=database/creds/lost
	answered outage
	assert prints true reply .maybe_minted
	assert prints 1 proxied v1/database/creds
	assert prints 1 minted_users lost

	proxy_lose v1/kv/data
	ask fetch path=kv/app
	answered ok
}

@test "an address that is down is passed over, even to mint" {
	db_role next 1h 2h
	server vault http://127.0.0.1:8399 "$PROXY"
	ask fetch path=database/creds/next
	answered ok
	server vault http://127.0.0.1:8399
	ask fetch path=pki/issue/web kind=write
	answered outage "http://127.0.0.1:8399: cannot connect"
	assert prints false reply .maybe_minted
}

@test "one redirect is followed, and not remembered" {
	proxy_answer 307 '' v1/kv/data "Location: $VAULT_ADDR/v1/kv/data/app"
	provider-call "$SERVER" "$(call_json fetch path=kv/app)" "$(call_json fetch path=kv/app)" >"$T/replies.log"
	answered ok
	assert prints 2 proxied v1/kv/data
	proxy_answer 307 '' v1/kv/data "Location: $PROXY/v1/kv/data/app"
	ask fetch path=kv/app
	answered outage redirect
	assert prints 4 proxied v1/kv/data
}

@test "a rate limit refuses the call alone, for as long as Vault asks" {
	vault_api POST sys/quotas/config '{"enable_rate_limit_response_headers":true}'
	vault_api POST sys/quotas/rate-limit/one '{"path":"secret/","rate":1,"interval":"30s"}'
	ask fetch path=secret/x times:=5
	assert mentions true reply '.outcome == "transient" and .reason == "throttled" and .retry_after_ms >= 1000'
}

@test "a reply of 8 MiB is taken, and one byte more is refused by name" {
	padding=$((8 * 1024 * 1024 - 17))
	proxy_answer 200 "{\"data\":{\"k\":\"$(head -c $padding /dev/zero | tr '\0' x)\"}}" v1/kv1
	ask fetch path=kv1/app
	assert prints $padding reply '.value.data.k | length'
	echo >>"$T/proxy.answer"
	ask fetch path=kv1/app
	answered failed "limit of 8 MiB"
}

@test "a Unix socket is an address" {
	background socket fault-proxy "$T/sock" 8200 "$T/none"
	server vault "unix://$T/sock"
	eventually asking ok fetch path=kv/app
}

@test "no path, mount or token reaches another endpoint or adds a header" {
	jwt_auth
	ask fetch path=kv/../sys/mounts
	answered denied segment
	ask fetch path=kv/app $'token=a\r\nX-Vault-Wrap-TTL: 1'
	answered denied
	ask login "auth:={\"method\":\"jwt\",\"mount\":\"../sys\",\"value\":\"$(jwt_sign)\"}"
	answered denied segment
	assert prints 0 proxied .
	ask login "auth:={\"method\":\"jwt\",\"mount\":\"token/create?\",\"value\":\"$(jwt_sign)\"}"
	assert prints 1 proxied '^POST /v1/auth/token/create%3F/login '
}

@test "a sandbox sends nothing without its own credential, and opens no host file" {
	server vault "$PROXY" '{"sandboxed":true}'
	echo "$VAULT_TOKEN" >token
	for auth in '{"method":"none"}' '{"method":"cert"}' '{"method":"approle"}' \
		"{\"method\":\"token\",\"file\":\"$T/token\"}"; do
		ask login "auth:=$auth"
		answered denied sandboxed
	done
	for op in fetch renew revoke token-renew token-revoke; do
		ask "$op" path=kv/app lease_id=a/b token=
		answered denied sandboxed
	done
	assert prints 0 proxied .
	jwt_auth
	ask login "auth:={\"method\":\"jwt\",\"role\":\"web\",\"value\":\"$(jwt_sign)\"}"
	answered ok
	assert prints 0 proxied no-token
}

@test "a token is renewed and revoked, and then it is gone" {
	token=$(vault_token app ttl=1h)
	ask token-renew "token=$token"
	assert prints "3600000 true" reply '"\(.ttl_ms) \(.renewable)"'
	ask token-revoke "token=$token"
	answered ok
	ask token-renew "token=$token"
	answered gone
	ask token-revoke "token=$token"
	answered ok
	ask token-renew "token=$(vault_token app ttl=1h type=batch)"
	answered final
}

@test "a sealed Vault is an outage until the probe says otherwise" {
	vault_seal
	ask fetch path=kv/app
	answered outage "Vault is sealed (503)"
	ask probe
	answered outage "Vault is sealed (503)"
	vault_unseal
	ask probe
	answered ok
}
