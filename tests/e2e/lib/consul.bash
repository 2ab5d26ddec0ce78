# A real Consul, server and agent in one, in memory, with ACLs that deny by default.

# consul_start [--no-acl]: the process "consul", on the node "node" in "dc1". Exports CONSUL_HTTP_ADDR
# and CONSUL_DIR, but no token: the management token is in $CONSUL_DIR/root. HCL in $CONSUL_EXTRA is added.
consul_start() {
	local acl=true
	[[ ${1-} != --no-acl ]] || acl=false
	need consul || return
	export CONSUL_HTTP_ADDR=http://127.0.0.1:8500 CONSUL_DIR=$T/consul
	mkdir -p "$CONSUL_DIR"
	cat /proc/sys/kernel/random/uuid >"$CONSUL_DIR/root"
	cat >"$CONSUL_DIR/agent.hcl" <<-EOT
		disable_update_check = true
		ports { server = 8310 } # 8300 is the fault proxy's
		acl {
		  enabled        = $acl
		  default_policy = "deny"
		  tokens { master = "$(<"$CONSUL_DIR/root")", agent = "$(<"$CONSUL_DIR/root")" }
		}
		${CONSUL_EXTRA-}
	EOT
	background consul env CHECKPOINT_DISABLE=1 \
		consul agent -dev -log-level info -bind 127.0.0.1 -node node -config-file "$CONSUL_DIR/agent.hcl"
	eventually -t 60 consul_ready || { print_logs && return 1; }
}

consul_ready() {
	mentions serfHealth consul_api GET health/service/consul
}

# consul_api METHOD PATH [BODY]: a request with the management token; as vault_api.
consul_api() {
	server_api Consul "$CONSUL_HTTP_ADDR" "$CONSUL_DIR/root" "$@"
}

# consul_cli ARGUMENT...: the consul command, with the management token.
consul_cli() {
	CONSUL_HTTP_TOKEN_FILE=$CONSUL_DIR/root consul "$@"
}

# consul_put KEY VALUE and consul_delete KEY. KEY is part of a URL.
consul_put() {
	printf %s "$2" | curl -sSf -o /dev/null -X PUT --data-binary @- \
		-H @<(echo "X-Consul-Token: $(<"$CONSUL_DIR/root")") "$CONSUL_HTTP_ADDR/v1/kv/$1"
}

consul_delete() {
	consul_api DELETE "kv/$1" >/dev/null
}

# consul_register NODE ID NAME PORT [FILTER]: an instance in the catalogue, with a passing check. The
# jq FILTER changes the request.
consul_register() {
	consul_api PUT catalog/register "$(jq -n --arg node "$1" --arg id "$2" --arg name "$3" --argjson port "$4" '{
		Node: $node, Address: "192.0.2.1", Service: { ID: $id, Service: $name, Port: $port },
		Checks: [{ CheckID: "service:\($id)", Name: "up", Status: "passing", ServiceID: $id }] } | '"${5:-.}")" >/dev/null
}

# consul_deregister NODE ID
consul_deregister() {
	consul_api PUT catalog/deregister "$(json_object "Node=$1" "ServiceID=$2")" >/dev/null
}

# consul_token NAME: prints a token whose policy, NAME, is standard input.
consul_token() {
	consul_api PUT acl/policy "$(json_object "Name=$1" "Rules=$(cat)")" >/dev/null &&
		consul_api PUT acl/token "{\"Policies\":[{\"Name\":\"$1\"}]}" | jq -er .SecretID
}
