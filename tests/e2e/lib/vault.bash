# A real Vault on loopback, driven with curl: its own command line takes 100 ms and more to start.

# vault_start [--disk | FLAG...]: a dev server as the process "vault", with KV v2 at secret/ and
# kv/, and KV v1 at kv1/. With --disk its storage outlasts vault_restart; other flags go to
# `vault server -dev`. Exports VAULT_ADDR, VAULT_DIR and a VAULT_TOKEN with the policy "app".
#
# The policy "app" reads those mounts and database/, issues from pki/, and revokes leases.
# "no-revoke" is the same without the last. The root token is in $VAULT_DIR/root.
vault_start() {
	need vault || return
	export VAULT_ADDR=http://127.0.0.1:8200 VAULT_DIR=$T/vault
	mkdir -m 700 "$VAULT_DIR"
	if [[ ${1-} == --disk ]]; then
		vault_node_config "$VAULT_DIR/server.hcl" 8200 "storage \"file\" { path = \"$VAULT_DIR/data\" }"
		background vault vault server -config "$VAULT_DIR/server.hcl"
		vault_initialise || return
	else
		random_word >"$VAULT_DIR/root"
		VAULT_DEV_ROOT_TOKEN_ID=$(<"$VAULT_DIR/root") \
			background vault vault server -dev -dev-no-store-token "$@"
		eventually -t 60 grep -q '^Unseal Key: ' "$T/vault.log" || { print_logs && return 1; }
		sed -n 's/^Unseal Key: //p' "$T/vault.log" >"$VAULT_DIR/unseal"
	fi
	vault_furnish
}

# vault_cluster_start: the same on three Raft nodes, the processes "vault1" to "vault3", on ports
# 8210, 8220 and 8230. VAULT_ADDR is the first.
vault_cluster_start() {
	local n
	need vault || return
	export VAULT_ADDR=http://127.0.0.1:8210 VAULT_DIR=$T/vault
	for n in 1 2 3; do
		mkdir -p "$VAULT_DIR/$n"
		vault_node_config "$VAULT_DIR/$n.hcl" "82${n}0" \
			"storage \"raft\" { path = \"$VAULT_DIR/$n\", node_id = \"$n\" }"
		background "vault$n" vault server -config "$VAULT_DIR/$n.hcl"
	done
	vault_initialise || return
	for n in 2 3; do
		eventually -t 60 on_node "$n" vault_write sys/storage/raft/join "leader_api_addr=$VAULT_ADDR" &&
			on_node "$n" vault_send_unseal_key || return
	done
	eventually -t 60 prints 3 vault_read sys/storage/raft/configuration \
		'[.data.config.servers[] | select(.voter)] | length' && vault_furnish
}

# on_node N COMMAND...: runs it with VAULT_ADDR set to that node.
on_node() {
	VAULT_ADDR=http://127.0.0.1:82${1}0 "${@:2}"
}

# vault_leader: the number of the leading node.
vault_leader() {
	vault_read sys/leader '.leader_address | capture(":82(?<n>.)0").n'
}

# vault_api METHOD PATH [JSON]: a request as root. Prints the reply, and fails on an error status.
vault_api() {
	server_api Vault "$VAULT_ADDR" "$VAULT_DIR/root" "$@"
}

# vault_read PATH [FILTER]: the reply to a GET, through a jq filter.
vault_read() {
	local reply
	reply=$(vault_api GET "$1") && jq -er "${2:-.}" <<<"$reply"
}

# vault_write PATH [KEY=VALUE...]: a POST of those strings. Prints nothing.
vault_write() {
	vault_api POST "$1" "$(json_object "${@:2}")" >/dev/null
}

# kv_put MOUNT/PATH KEY=VALUE..., kv_put_json MOUNT/PATH JSON and kv_delete MOUNT/PATH
kv_put() {
	kv_put_json "$1" "$(json_object "${@:2}")"
}

kv_put_json() {
	if [[ $1 == kv1/* ]]; then
		vault_api POST "$1" "$2"
	else
		vault_api POST "${1%%/*}/data/${1#*/}" "{\"data\":$2}"
	fi >/dev/null
}

kv_delete() {
	if [[ $1 == kv1/* ]]; then vault_api DELETE "$1"; else vault_api DELETE "${1%%/*}/data/${1#*/}"; fi
}

# vault_policy NAME: from standard input.
vault_policy() {
	vault_write "sys/policies/acl/$1" "policy=$(cat)"
}

# vault_token POLICY [KEY=VALUE...]: prints a new token; the keys are ttl, explicit_max_ttl and so on.
vault_token() {
	local reply
	reply=$(vault_api POST auth/token/create-orphan "$(json_object "${@:2}" "policies=$1" |
		sed 's/"policies":\("[^"]*"\)/"policies":[\1]/')") && jq -er .auth.client_token <<<"$reply"
}

# vault_auth TYPE [PATH]: enables an auth method, unless it is there.
vault_auth() {
	vault_api GET "sys/auth/${2:-$1}" &>/dev/null || vault_write "sys/auth/${2:-$1}" "type=$1"
}

# vault_approle ROLE [KEY=VALUE...]: an AppRole with the policy "app", unless token_policies is
# among the keys (token_ttl, token_max_ttl...). Writes $T/ROLE.role_id and $T/ROLE.secret_id.
vault_approle() {
	local role=auth/approle/role/$1
	vault_auth approle && vault_write "$role" token_policies=app token_ttl=1h "${@:2}" &&
		vault_read "$role/role-id" .data.role_id >"$T/$1.role_id" &&
		vault_api POST "$role/secret-id" | jq -er .data.secret_id >"$T/$1.secret_id"
}

# approle_config ROLE: prints the `vault` block that logs in with those files.
approle_config() {
	cat <<-EOT
		vault {
		  auth "approle" {
		    role_id_file   = "$T/$1.role_id"
		    secret_id_file = "$T/$1.secret_id"
		  }
		}
	EOT
}

# vault_pki ROLE [KEY=VALUE...]: pki/issue/ROLE gives EC certificates for any name, for an hour
# unless ttl says otherwise. The CA is in $VAULT_DIR/ca.pem.
vault_pki() {
	if [[ ! -e $VAULT_DIR/ca.pem ]]; then
		vault_api POST sys/mounts/pki '{"type":"pki","config":{"max_lease_ttl":"8760h"}}' &&
			vault_api POST pki/root/generate/internal \
				'{"common_name":"Test CA","key_type":"ec","ttl":"8760h"}' |
			jq -er .data.certificate >"$VAULT_DIR/ca.pem" || return
	fi
	vault_write "pki/roles/$1" allow_any_name=true key_type=ec ttl=1h "${@:2}"
}

# lease_ids [PATH] and live_leases [PATH]: the leases that Vault holds under PATH
# (database/creds/app by default), one a line, and their number.
lease_ids() {
	local path=${1:-database/creds/app} reply
	if reply=$(vault_api LIST "sys/leases/lookup/$path" 2>&1); then
		jq -r --arg path "$path" '$path + "/" + .data.keys[]' <<<"$reply"
	else
		assert_contains "$reply" '{"errors":[]}'
	fi
}

live_leases() {
	local ids
	ids=$(lease_ids "$@") && { grep -c . <<<"$ids" || true; }
}

# vault_revoke LEASE_ID
vault_revoke() {
	vault_write sys/leases/revoke "lease_id=$1"
}

# vault_seal and vault_unseal. To freeze it instead: `signal STOP vault`, then CONT.
vault_seal() {
	vault_write sys/seal
}

vault_unseal() {
	vault_send_unseal_key && eventually -t 60 vault_api GET sys/mounts
}

# vault_restart: starts a --disk Vault again after `stop vault KILL`, and unseals it.
vault_restart() {
	in_scope "${VAULT_DIR%/*}" background vault vault server -config "$VAULT_DIR/server.hcl"
	eventually -t 60 vault_api GET sys/seal-status && vault_unseal
}

# server_api Vault|Nomad ADDRESS TOKEN_FILE METHOD PATH [JSON]: behind vault_api and nomad_api.
server_api() {
	local reply
	if reply=$(curl -sSL --fail-with-body -m 30 -X "$4" --data-binary @- \
		-H @<(echo "X-$1-Token: $(<"$3")") "$2/v1/$5" <<<"${6-}"); then
		[[ -z $reply ]] || echo "$reply"
	else
		fail "${1,} $4 $5: $reply"
	fi
}

# json_object KEY=VALUE...: an object of strings. Of two equal keys the later wins.
json_object() {
	local pair key text=
	local -A values=()
	for pair; do
		pair=${pair//\\/\\\\} && pair=${pair//\"/\\\"}
		pair=${pair//$'\n'/\\n} && pair=${pair//$'\t'/\\t} && pair=${pair//$'\r'/\\r}
		values[${pair%%=*}]=${pair#*=}
	done
	for key in "${!values[@]}"; do text+=",\"$key\":\"${values[$key]}\""; done
	echo "{${text#,}}"
}

random_word() {
	od -An -N12 -tx1 /dev/urandom | tr -d ' '
}

# vault_node_config FILE PORT STORAGE
vault_node_config() {
	cat >"$1" <<-EOT
		$3
		disable_mlock = true
		api_addr      = "http://127.0.0.1:$2"
		cluster_addr  = "https://127.0.0.1:$(($2 + 1))"
		listener "tcp" {
		  address     = "127.0.0.1:$2"
		  tls_disable = true
		}
	EOT
}

vault_send_unseal_key() {
	vault_write sys/unseal "key=$(<"$VAULT_DIR/unseal")"
}

vault_initialise() {
	local reply
	: >"$VAULT_DIR/root"
	eventually -t 60 vault_api GET sys/seal-status || { print_logs && return 1; }
	reply=$(vault_api POST sys/init '{"secret_shares":1,"secret_threshold":1}') || return
	jq -r .root_token <<<"$reply" >"$VAULT_DIR/root"
	jq -r '.keys[0]' <<<"$reply" >"$VAULT_DIR/unseal"
	vault_unseal && vault_api POST sys/mounts/secret '{"type":"kv-v2"}'
}

vault_furnish() {
	local grants='
		path "secret/*"    { capabilities = ["read", "list"] }
		path "kv/*"        { capabilities = ["read", "list"] }
		path "kv1/*"       { capabilities = ["read", "list"] }
		path "database/creds/*"        { capabilities = ["read"] }
		path "database/static-creds/*" { capabilities = ["read"] }
		path "pki/issue/*" { capabilities = ["update"] }'
	vault_write sys/mounts/kv type=kv-v2 && vault_write sys/mounts/kv1 type=kv &&
		vault_policy no-revoke <<<"$grants" &&
		vault_policy app <<<"$grants"'
			path "sys/leases/revoke"   { capabilities = ["update"] }
			path "sys/leases/revoke/*" { capabilities = ["update"] }' &&
		VAULT_TOKEN=$(vault_token app) && export VAULT_TOKEN &&
		# A new KV v2 mount refuses requests for a moment.
		eventually vault_api GET kv/config && eventually vault_api GET secret/config
}
