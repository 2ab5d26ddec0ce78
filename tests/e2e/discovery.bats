# seconds: 60
# Services and Consul's keys beside secrets. template-agreement.bats compares their shapes.
load lib/harness
load lib/provider
load lib/sandbox
load lib/tls

READER='key_prefix "" { policy = "read" } service_prefix "" { policy = "read" } node_prefix "" { policy = "read" }'

setup_file() {
	consul_start
	nomad_start
	consul_token reader <<<"$READER" >"$FILE_DIR/reader"
	consul_put app/name shop
	consul_register a one steady 80
}

before_each() {
	cp "$FILE_DIR/reader" token
	proxy_start 8500
}

# serve [ADDRESS]: the daemon, with standard input as the task's body. Only a watch can bring a change.
serve() {
	config <<-EOT
		consul { address = "${1:-$CONSUL_HTTP_ADDR}", token_file = "$T/token" }
		nomad { token_file = "$T/nomad-token" }
		task "web" {
		  refresh_interval = "1h"
		  $(cat)
		}
	EOT
	daemon_start
}

# template TEXT [NAME]
template() {
	printf 'template {\ndestination = "%s"\ndata = <<T\n%s\nT\n}\n' "${2:-out}" "$1"
}

out() {
	cat "$MNT/web/${1:-out}"
}

# render TEXT: with the settings in $SETTINGS, and those of the environment.
render() {
	{ echo "${SETTINGS-}" && echo 'task "web" { startup_timeout = "1s"' && template "$1" && echo '}'; } | config
	run leasefs render -c leasefs.hcl out
}

PORTS='{{ range service "web" }}{{ .Port }} {{ else }}none {{ end }}'

@test "a template follows keys and healthy instances beside a secret, and an idle watch asks nothing" {
	leasefs store put db password=swordfish
	template "$PORTS"'{{ (secret "db").Data.password }} {{ keyOrDefault "follow/mode" "plain" }} {{ len (ls "follow") }}' | serve "$PROXY"
	eventually prints "none swordfish plain 0" out
	consul_register a web1 web 81
	consul_register b web2 web 82
	consul_put follow/mode fancy
	eventually prints "81 82 swordfish fancy 1" out
	consul_register a web1 web 81 '.Checks[0].Status = "critical"'
	eventually prints "82 swordfish fancy 1" out
	consul_deregister a web1
	consul_deregister b web2
	consul_delete follow/mode
	eventually prints "none swordfish plain 0" out
	assert prints fresh status_of web .state
	eventually at_least 3 watching 8300
	requests=$(proxied .)
	consistently at_most $((requests + 3)) proxied .
}

@test "key and the safe lists wait for a value, and keep the last one when it goes" {
	{ template '{{ key "wait/a" }}' key && template '{{ len (safeLs "wait") }}' ls && template '{{ len (safeTree "wait") }}' tree; } | serve
	eventually prints 2 status_of web '[.secrets[] | select(.state != "pending")] | length'
	assert prints 0 status_of web '[.files[] | select(.state == "fresh")] | length'
	eventually prints 2 status_of web '[.files[].error // empty | select(test("list that is empty"))] | length'
	consul_put wait/a 1
	eventually prints $'1\n1\n1' cat "$MNT"/web/{key,ls,tree}
	consul_delete wait/a
	eventually prints 0 status_of web '[.files[] | select(.state == "fresh")] | length'
	assert prints $'1\n1\n1' cat "$MNT"/web/{key,ls,tree}
	consul_put wait/a 1
	eventually prints fresh status_of web .state
}

@test "a token that may not read gets a refusal, never an empty list or a default" {
	local call
	SETTINGS="consul { token_file = \"$T/token\" }"
	consul_token nothing <<<'key_prefix "other/" { policy = "read" }' >token
	for call in 'service "steady"' 'service "void"' services 'ls "app"' 'tree "app/"' 'keyExists "app/name"' \
		'keyExists "app/"' 'keyOrDefault "app/name" "d"'; do
		render "{{ $call }}"
		assert_match "$status $output" '^1 .*permission denied'
	done
	render '{{ ls "other" }}{{ tree "other/" }}{{ keyExists "other/a" }}'
	assert_eq "$output" '[][]false'
	consul_token nodeless <<<'service_prefix "" { policy = "read" }' >token
	render '{{ service "steady" }}'
	assert_match "$status $output" '^1 .*may not read every node'
}

@test "a right that is taken away, an outage or a stranger's answer empties no list" {
	consul_token fickle <<<"$READER" >token
	policy=$(consul_api GET acl/policies | jq -r '.[] | select(.Name == "fickle").ID')
	consul_register a kept1 kept 81
	template '{{ range service "kept" }}{{ .Port }} {{ end }}{{ len (ls "app") }}' | serve "$PROXY"
	eventually prints "81 1" out
	generation=$(status_of web .generation)
	consul_api PUT "acl/policy/$policy" '{"Name":"fickle","Rules":""}' >/dev/null
	consul_register a kept2 kept 82
	eventually mentions 'may not read' status_of web '.secrets[].error'
	assert prints stale status_of web .state
	for answer in '500 No cluster leader' '404 ' '200 {"ok":true}' '200 [{}]'; do
		proxy_answer "${answer%% *}" "${answer#* }" v1/ 'Content-Type: text/plain'
		refute leasefs refresh web
		assert prints "81 1" out
	done
	assert prints "$generation" status_of web .generation
	consul_api PUT "acl/policy/$policy" "$(json_object Name=fickle "Rules=$READER")" >/dev/null
	proxy_heal
	eventually -t 40 prints "81 82 1" out
}

@test "a deleted token gives way to the next one in its file" {
	consul_token first <<<"$READER" >token
	accessor=$(CONSUL_HTTP_TOKEN_FILE=token consul acl token read -self | awk '/^Accessor/ { print $2 }')
	consul_put turn 0
	template '{{ key "turn" }}' | serve
	eventually prints 0 out
	cp "$FILE_DIR/reader" token
	consul_api DELETE "acl/token/$accessor" >/dev/null
	for turn in 1 2; do
		consul_put turn "$turn"
		eventually prints "$turn" out
	done
}

watching() {
	ss -Htn state established -p "dport = :$1" | grep -c '"leasefs'
}

@test "past 64 keys the rest are polled, within a bounded number of connections" {
	for n in {1..70}; do consul_put "many/$n" old; done
	template '{{ range loop 1 71 }}{{ key (print "many/" .) }}{{ end }}' | serve
	eventually prints "$(printf 'old%.0s' {1..70})" out
	eventually prints 6 status_of web '[.secrets[] | select(.poll_ms == 5000)] | length'
	eventually at_least 64 watching 8500
	assert at_most 68 watching 8500
	for n in {1..70}; do consul_put "many/$n" new; done
	eventually prints "$(printf 'new%.0s' {1..70})" out
}

@test "a secret block takes one key, or all the keys beneath a path" {
	consul_put block/ ''
	consul_put block/user mira
	consul_put block/bytes $'\xff\x01'
	serve <<-EOT
		secret "one" { provider = "consul", path = "block/user" }
		secret "all" { provider = "consul", path = "block/" }
		secret "none" { provider = "consul", path = "void/", optional = true, default = { a = "d" } }
	EOT
	leasefs wait web
	assert prints mira out one/value
	assert prints $'bytes\nuser' ls "$MNT/web/all"
	assert prints $'\xff\x01' out all/bytes
	assert prints d out none/a
	consul_put block/user noor
	eventually prints noor out all/user
}

@test "a sandbox asks with its own token or as nobody, never with the host's or the agent's" {
	consul_api PUT agent/token/default "{\"Token\":\"$(<token)\"}"
	assert prints shop consul kv get app/name
	sandbox_daemon_start "consul { token_file = \"$T/token\" }"
	{ echo 'consul { token_file = "token" }' && template '{{ key "app/name" }} {{ len (service "steady") }}'; } >own.hcl
	sandbox_start own cp /mnt/secrets/out own.out
	eventually prints "shop 1" cat out/own.out
	for call in 'key "app/name"' 'service "steady"'; do
		{ echo 'startup_timeout = "1s"' && template "{{ $call }}"; } >none.hcl
		run sandbox_task none true
		assert_match "$status $output" '^125 .*permission denied'
	done
	consul_api PUT agent/token/default '{"Token":""}'
	consul_api PUT acl/token/00000000-0000-0000-0000-000000000002 '{"Policies":[{"Name":"reader"}]}' >/dev/null
	echo 'secret "name" { provider = "consul", path = "app/name" }' >>none.hcl
	run sandbox_task none cat /mnt/secrets/{out,name/value}
	consul_api PUT acl/token/00000000-0000-0000-0000-000000000002 '{"Policies":[]}' >/dev/null
	assert_match "$status $output" '^0 .*steady.*shop$'
}

@test "CONSUL_* variables work as for consul, and a fault in them stops no task that does not ask" {
	export CONSUL_HTTP_ADDR=127.0.0.1:8500 CONSUL_HTTP_TOKEN_FILE=$T/token
	render '{{ key "app/name" }}'
	assert_eq "$output" shop
	tls_ca ca && tls_leaf consul ca IP:127.0.0.1
	background tls socat "OPENSSL-LISTEN:8501,fork,bind=127.0.0.1,cert=$TLS/consul.pem,key=$TLS/consul.key,verify=0" TCP:127.0.0.1:8500
	eventually listening 8501
	export CONSUL_HTTP_ADDR=127.0.0.1:8501 CONSUL_HTTP_SSL=true
	render '{{ key "app/name" }}'
	assert_match "$status $output" '^1 .*certificate'
	CONSUL_CACERT=$TLS/ca.pem render '{{ key "app/name" }}'
	assert_eq "$output" shop
	CONSUL_HTTP_SSL_VERIFY=false render '{{ key "app/name" }}'
	assert_eq "${lines[-1]}" shop
	CONSUL_HTTP_SSL=perhaps render text
	assert_match "$status $output" '^0 .*CONSUL_HTTP_SSL must be true or false.*text$'
	CONSUL_HTTP_SSL=perhaps SETTINGS='consul {}' render text
	assert_match "$status $output" '^2 .*CONSUL_HTTP_SSL must be true or false$'
}

@test "a command inherits CONSUL_HTTP_TOKEN unless a consul block claims it" {
	export CONSUL_HTTP_TOKEN=$RANDOM
	template text | sed '1s/^/task "web" {\n/; $s/$/\n}/' | config
	assert prints "$CONSUL_HTTP_TOKEN" leasefs run -c leasefs.hcl -- printenv CONSUL_HTTP_TOKEN
	echo 'consul {}' >>leasefs.hcl
	refute leasefs run -c leasefs.hcl -- printenv CONSUL_HTTP_TOKEN
}

@test "doctor tries Consul's keys and services, and names the right that is missing" {
	SETTINGS="consul { token_file = \"$T/token\" }" render '{{ key "app/name" }}{{ service "steady" }}'
	run leasefs doctor -c leasefs.hcl
	assert_match "$output" 'app/name: read from consul.*steady: listed from consul'
	consul_token keys <<<'key_prefix "" { policy = "read" }' >token
	run -1 leasefs doctor -c leasefs.hcl
	assert_match "$output" 'consul discover steady: permission denied.*node_prefix'
}

@test "an argument that consul-template would refuse is an error with its place" {
	local call
	for call in 'service "a b"' 'service "a|pasing"' 'service "a?raw=1"' 'services "a"' 'key "a@"' 'ls "a?keys"' \
		'nomadService ""' 'nomadService 1 "a"' 'nomadService "1" "a" "b"' 'nomadServices "a"'; do
		render "{{ $call }}"
		assert_match "$status $output" '^1 .*leasefs.hcl:[0-9]+:[0-9]+: .*(not of the form|wants a service)'
	done
	SETTINGS="consul { token_file = \"$T/token\" }" render '{{ key "a/../../agent/self" }}'
	assert_match "$status $output" '^1 .*a path cannot'
}

@test "Nomad's services arrive by watch, and a refusal is no empty list" {
	nomad_token jobs <<<'namespace "default" { capabilities = ["read-job"] }' >nomad-token
	template '{{ len (nomadService "api") }} {{ len (nomadService 1 "key" "api") }} {{ range nomadServices }}{{ .Name }}{{ end }}.' | serve
	eventually prints "0 0 ." out
	nomad_services api 2 <<<'name = "api"'
	eventually prints "2 1 api." out
	nomad_token jobs <<<'agent { policy = "read" }' >/dev/null
	nomad_api DELETE 'job/api?purge=true' >/dev/null
	eventually prints 3 status_of web '[.secrets[].error // empty | select(test("403"))] | length'
	assert prints "2 1 api." out
	nomad_token jobs <<<'namespace "default" { capabilities = ["read-job"] }' >/dev/null
	eventually -t 40 prints "0 0 ." out
}

# It ends the file's Consul, so it comes last.
@test "a list outlives Consul's outage, and a Consul without ACLs is believed when it is empty" {
	template '{{ len (service "steady") }} {{ len (ls "app") }}' | serve
	eventually prints "1 1" out
	signal KILL consul
	eventually prints stale status_of web .state
	assert prints "1 1" out
	consul_start --no-acl
	eventually -t 40 prints "0 0" out
	eventually prints fresh status_of web .state
}
