# seconds: 20
# Single calls to a real Nomad: what is sent, and how each answer is classed.
load lib/harness
load lib/provider

setup_file() {
	nomad_start --server-only
	nomad_api POST namespace/other '{"Name":"other"}'
	eventually nomad_var_put app/db password=one
	nomad_var_put apple kind=fruit
	nomad_var_put private key=hidden
	nomad_var_put 'app/db?namespace=other' password=two
	TOKEN=$(nomad_token app <<<'namespace "*" { variables { path "app*" { capabilities = ["read"] } } }')
	export TOKEN
}

before_each() {
	proxy_start 4646
	server nomad "$PROXY"
}

@test "a Variable is read from the namespace that is named, or else the server's" {
	ask fetch path=app/db "token=$TOKEN"
	assert prints "one app/db null" reply '.value | "\(.data.password) \(.variable.Path) \(.variable.Items)"'
	ask fetch path=app/db@other.global "token=$TOKEN"
	assert prints two reply .value.data.password
	server nomad "$PROXY" '{"namespace":"other"}'
	ask fetch path=app/db "token=$TOKEN"
	assert prints two reply .value.data.password
}

@test "a list has every Variable under a prefix that the token may see" {
	ask fetch path= kind=list "token=$TOKEN"
	assert prints '["app/db","apple"]' reply '[.value.data.keys[].Path]'
	ask fetch path=app/ kind=list "token=$TOKEN"
	assert prints '["app/db"]' reply '[.value.data.keys[].Path]'
}

@test "only Nomad's own 404 means missing" {
	ask fetch path=app/none "token=$TOKEN"
	answered missing "nomad read app/none: variable not found (404)"
	ask fetch path=private "token=$TOKEN"
	answered denied
	ask fetch path=app/db@default.mars "token=$TOKEN"
	answered transient "No path to region"
	proxy_answer 404 '<html>variable not found</html>'
	ask fetch path=app/db "token=$TOKEN"
	answered outage
	ask probe
	answered outage
	proxy_heal
	ask probe
	answered ok
}

@test "an empty, half-written or unknown token is no login" {
	auth="auth:={\"method\":\"token\",\"file\":\"$T/token\"}"
	for text in '' "${TOKEN:0:20}" eyJhbGciOiJSUzI1NiJ9.e30.AAAA; do
		echo "$text" >token
		ask login "$auth"
		answered transient "$T/token"
	done
	assert prints 0 proxied .
	echo 00000000-0000-0000-0000-000000000001 >token
	ask login "$auth"
	answered denied
	printf ' %s\r\n' "$TOKEN" >token
	ask login "$auth"
	assert prints "$TOKEN" reply .token
}

@test "a 403 calls for a new login only if there is another token that works" {
	auth="auth:={\"method\":\"token\",\"file\":\"$T/token\"}"
	for text in "$TOKEN" '' "${TOKEN:0:20}" 00000000-0000-0000-0000-000000000001; do
		echo "$text" >token
		ask fetch path=private "token=$TOKEN" "$auth"
		answered denied
	done
	cp "$NOMAD_DIR/root" token
	ask fetch path=private "token=$TOKEN" "$auth"
	answered bad-token
}

@test "no path reaches another endpoint, and a sandbox sends nothing without a token" {
	ask fetch path=../acl/token/self "token=$TOKEN"
	answered denied segment
	server nomad "$PROXY" '{"sandboxed":true}'
	ask fetch path=app/db token=
	answered denied sandboxed
	ask login 'auth:={"method":"none"}'
	answered denied sandboxed
	assert prints 0 proxied .
}
