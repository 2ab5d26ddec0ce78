# seconds: 15
# A provider is one file and one row. This leasefs has one more: see tests/stub.
load lib/harness

ADDRESS=http://127.0.0.1:8600
# stub:open-sesame
TOKEN=c3R1YjpvcGVuLXNlc2FtZQ==

setup_file() {
	need busybox
	install "$BUILD_DIR/stub/leasefs" "$BIN"
	mkdir -p "$T"/www/secrets/{main,top}
	echo '{"key": "from-main"}' >"$T/www/secrets/main/app"
	echo '{"key": "from-top"}' >"$T/www/secrets/top/app"
	echo up >"$T/www/health"
	echo /secrets:stub:open-sesame >"$T/httpd.conf"
	background stub busybox httpd -f -vv -p 127.0.0.1:8600 -h "$T/www" -c "$T/httpd.conf"
	eventually listening 8600
}

# wanting PATH [TOP_LEVEL]: a task with one secret of the stub's.
wanting() {
	config <<-EOT
		${2-}
		task "web" {
		  startup_timeout = "${STARTUP:-20s}"
		  secret "s" { provider = "stub", path = "$1" }
		}
	EOT
}

key() {
	leasefs run -c leasefs.hcl -- sh -c 'cat "$LEASEFS_DIR/s/key"'
}

# refused TEXT ERROR [FLAG...]
refused() {
	config <<<"$1"
	run -2 leasefs check -c leasefs.hcl "${@:3}"
	assert_contains "$output" "$2"
}

# diagnosed CAUSE REMEDY
diagnosed() {
	run -1 leasefs doctor -c leasefs.hcl
	assert_contains "$(grep FAIL <<<"$output")" "$1"
	assert_contains "$(grep -A1 FAIL <<<"$output" | grep fix:)" "$2"
}

@test "its block and its variables give its settings" {
	echo "$TOKEN" >token
	wanting app "stub { address = \"$ADDRESS\" auth \"token\" { file = \"token\" } }"
	assert prints from-main key
	STUB_SHELF=top assert prints from-top key
	wanting app 'stub { shelf = "top" }'
	STUB_HTTP_ADDR=$ADDRESS STUB_HTTP_TOKEN=$TOKEN STUB_SHELF=main assert prints from-top key
}

@test "its block takes its own settings and logins, and no other provider's" {
	refused 'stub { shelv = "a" }' 'unknown attribute "shelv" in stub; did you mean "shelf"?'
	refused 'stub { region = "eu" }' 'unknown attribute "region" in stub'
	refused 'stub { token_file = "t" }' 'unknown attribute "token_file" in stub'
	refused 'nomad { shelf = "a" }' 'unknown attribute "shelf" in nomad'
	refused 'stub { auth "jwt" {} }' 'unknown auth method "jwt"; use one of token, metadata'
	refused 'stub { auth "metadata" {} }' 'auth "metadata" needs url'
	refused 'stub { shelf = "a" }' 'stub needs an address, here or in STUB_HTTP_ADDR'
	refused 'stub { token = "t" }' 'or set STUB_HTTP_TOKEN'
}

@test "a sandbox may use only the logins that are marked for it, and none of its settings" {
	secret='secret "s" { provider = "stub", path = "app" }'
	refused "$secret" 'add stub { auth "token" { file = "PATH" } }' --sandbox
	refused 'stub { auth "metadata" { url = "u" } }' 'cannot log in with "metadata"; use one of token' --sandbox
	refused 'stub { shelf = "a" }' "shelf: a sandbox cannot name a server's setting" --sandbox
	config <<<"stub { auth \"token\" { file = \"t\" } } $secret"
	leasefs check -c leasefs.hcl --sandbox
}

@test "errors name it, and say how to configure it" {
	STARTUP=1s wanting none
	assert mentions "asks the stub, so it will need a stub block or STUB_HTTP_ADDR" \
		sh -c 'leasefs check -c leasefs.hcl 2>&1'
	run -125 key
	assert_contains "$output" "stub read none: stub is not configured: add a stub block or set STUB_HTTP_ADDR"
	STUB_HTTP_ADDR=$ADDRESS STUB_HTTP_TOKEN=$TOKEN run -125 key
	assert_contains "$output" "stub read none: the stub says 404"
}

@test "doctor gives its hints, and general ones where it has none" {
	wanting app
	diagnosed "stub has no address" "add a stub block, or set STUB_HTTP_ADDR"
	STUB_HTTP_ADDR=http://127.0.0.1:8699 diagnosed "cannot connect" "start the stub"
	export STUB_HTTP_ADDR=$ADDRESS STUB_HTTP_TOKEN=wrong
	diagnosed "stub read app: the stub says 401" "see the server's own log"
	STUB_HTTP_TOKEN=$TOKEN
	run -0 leasefs doctor -c leasefs.hcl
	assert_contains "$output" "app: read from stub"
	wanting none
	diagnosed "stub read none" 'create it with `stub put`'
	wanting app 'stub { auth "token" { file = "absent" } }'
	diagnosed "stub login by token" "create the file"
}

@test "its credentials reach neither a task nor a template" {
	config <<<'task "web" { template {
		destination = "seen"
		data = "{{ env \"STUB_HTTP_TOKEN\" }}|{{ env \"STUB_KEY_2\" }}|{{ env \"STUB_SHELF\" }}"
	} }'
	run -0 env "STUB_HTTP_TOKEN=$TOKEN" STUB_KEY_2=hidden STUB_SHELF=top STUB_HTTP_TOKENS=kept \
		leasefs run -c leasefs.hcl -- sh -c 'env; cat "$LEASEFS_DIR/seen"'
	assert_contains "$output" '||top'
	assert_contains "$output" STUB_HTTP_TOKENS=kept
	refute_contains "$output" "$TOKEN"
	refute_contains "$output" hidden
}

metrics() {
	curl -s http://127.0.0.1:9477/metrics
}

@test "a login's other host can fail, and the server is not suspected" {
	wanting app "metrics_address = \"127.0.0.1:9477\"
		stub {
		  address = \"$ADDRESS\"
		  retry { max_backoff = \"300ms\" }
		  auth \"metadata\" { url = \"http://127.0.0.1:8601\" }
		}"
	diagnosed "http://127.0.0.1:8601: cannot connect" "which the login needs"
	daemon_start
	eventually mentions "8601: cannot connect" status_of web '.secrets[0].error'
	mkdir metadata
	background metadata busybox httpd -f -p 127.0.0.1:8601 -h "$T/metadata"
	eventually mentions "8601: refused (404)" status_of web '.secrets[0].error'
	echo "$TOKEN" >token && mv token metadata
	eventually prints fresh status_of web '.secrets[0].state'
	assert prints from-main cat "$MNT/web/s/key"
	assert_match "$(metrics)" 'provider="stub",op[a-z]*="login",outcome="transient"'
	refute_contains "$(metrics)" '"probe"'
}
