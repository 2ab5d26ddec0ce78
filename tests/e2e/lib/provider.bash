# Calls to a provider without the engine (tools/provider-call.c), and a proxy that can misbehave
# (tools/fault-proxy.c). Load it after the harness.

# ask OP [KEY=TEXT | KEY:=JSON]...: one call to $SERVER, with $VAULT_TOKEN unless a token is given.
# The replies are kept for `reply`.
ask() {
	provider-call "$SERVER" "$(call_json "$@")" >"$T/replies.log"
}

call_json() {
	local pair arguments=(--arg op "$1")
	[[ " $* " == *" token="* ]] || arguments+=(--arg token "${VAULT_TOKEN-}")
	for pair in "${@:2}"; do
		if [[ ${pair%%=*} == *: ]]; then
			arguments+=(--argjson "${pair%%:=*}" "${pair#*=}")
		else
			arguments+=(--arg "${pair%%=*}" "${pair#*=}")
		fi
	done
	jq -cn "${arguments[@]}" '$ARGS.named'
}

# reply FILTER: the different results of a jq filter on those replies.
reply() {
	jq -rc "$1" "$T/replies.log" | sort -u
}

# answered OUTCOME [PART OF THE ERROR]: a condition.
answered() {
	prints "$1" reply .outcome && mentions "${2-}" reply .error
}

# asking OUTCOME OP ARGUMENT...: both in one, for `eventually`.
asking() {
	ask "${@:2}" && answered "$1"
}

# server PROVIDER ADDRESS... [JSON]: sets $SERVER.
server() {
	local more='{}' addresses=("${@:2}")
	if [[ ${*: -1} == '{'* ]]; then more=${*: -1} && unset 'addresses[-1]'; fi
	SERVER=$(jq -cn --arg provider "$1" --argjson more "$more" \
		'{provider: $provider, addresses: $ARGS.positional} + $more' --args "${addresses[@]}")
}

# proxy_start [UPSTREAM_PORT]: the process "proxy" at $PROXY, in front of Vault by default.
proxy_start() {
	export PROXY=http://127.0.0.1:8300
	background proxy fault-proxy 8300 "${1:-8200}" "$T/proxy.answer"
	eventually listening 8300
}

# proxy_answer STATUS BODY [PART OF THE TARGET [HEADER]]: answers in the server's place.
proxy_answer() {
	printf 'answer %s\nHTTP/1.1 %s Fault\r\nConnection: close\r\n%s\r\n\r\n%s' \
		"${3-}" "$1" "${4:-Content-Type: text/html}" "$2" >"$T/proxy.next"
	mv "$T/proxy.next" "$T/proxy.answer"
}

# proxy_lose PART: the server gets those requests, and its replies are lost.
proxy_lose() {
	echo "lose $1" >"$T/proxy.answer"
}

# proxy_delay MILLISECONDS [PART]: those requests reach the server that much later.
proxy_delay() {
	printf 'delay %s\n%s\n' "${2-}" "$1" >"$T/proxy.next"
	mv "$T/proxy.next" "$T/proxy.answer"
}

proxy_heal() {
	rm "$T/proxy.answer"
}

# proxied REGEX: how many such requests the proxy has seen.
proxied() {
	count_lines "$T/proxy.log" "$1"
}

# wrap_secret_id ROLE: replaces $T/ROLE.secret_id with a wrapping token for a new secret ID.
wrap_secret_id() {
	VAULT_TOKEN=$(<"$VAULT_DIR/root") vault write -f -wrap-ttl=1h -field=wrapping_token \
		"auth/approle/role/$1/secret-id" >"$T/$1.secret_id"
}

# jwt_auth: the auth mount "jwt" trusts the key that jwt_sign uses; its role "web" has the policy "app".
jwt_auth() {
	openssl genrsa -out "$VAULT_DIR/jwt.key" 2048 2>/dev/null && vault_auth jwt &&
		vault_write auth/jwt/config \
			"jwt_validation_pubkeys=$(openssl rsa -in "$VAULT_DIR/jwt.key" -pubout 2>/dev/null)" &&
		vault_write auth/jwt/role/web role_type=jwt user_claim=sub bound_audiences=vault \
			token_policies=app token_ttl=1h "$@"
}

# jwt_sign [JSON]: prints a JWT that lasts an hour, with those claims added.
jwt_sign() {
	local more=${1:-null} text
	text=$(printf '{"alg":"RS256"}' | base64url).$(jq -cjn --argjson more "$more" \
		'{sub: "web", aud: "vault", iat: (now | floor), exp: (now + 3600 | floor)} + $more' | base64url)
	echo "$text.$(printf %s "$text" | openssl dgst -sha256 -sign "$VAULT_DIR/jwt.key" | base64url)"
}

base64url() {
	basenc --base64url -w0 | tr -d =
}
