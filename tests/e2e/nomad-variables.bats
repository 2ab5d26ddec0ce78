# seconds: 45
# Nomad Variables from a host daemon.
load lib/harness
load lib/provider

setup_file() {
	nomad_start --server-only
	eventually nomad_var_put first key=value
}

before_each() {
	POLICY=test$BATS_TEST_NUMBER
	grant read >token
	proxy_start 4646
}

# grant CAPABILITY: sets this test's policy, and prints a new token that has it.
grant() {
	nomad_token "$POLICY" <<<"namespace \"*\" { variables { path \"*\" { capabilities = [\"$1\"] } } }"
}

# serve: the daemon, with standard input as the task's body. Only a watch can bring a change.
serve() {
	config <<-EOT
		nomad { address = "${1:-$NOMAD_ADDR}", token_file = "$T/token" }
		task "web" {
		  refresh_interval = "1h"
		  $(cat)
		}
	EOT
	daemon_start
}

variable() {
	echo "secret \"${2:-v}\" { provider = \"nomad\", path = \"$1\" }"
}

state() {
	status_of web .state
}

key() {
	cat "$MNT/web/${1:-v}/key"
}

@test "creation, change and deletion arrive by watch, and an idle watch asks nothing" {
	variable watched | serve "$PROXY"
	eventually prints missing state
	nomad_var_put watched key=1 a=a b=b c=c
	eventually prints 1 key
	nomad_var_put watched key=2 a=a b=b c=c
	eventually prints 2 key
	eventually mentions "index=$(nomad_read var/watched .ModifyIndex)&" cat proxy.log
	generation=$(status_of web .generation) requests=$(proxied GET)
	nomad_var_put unrelated key=1
	consistently prints "$requests" proxied GET
	nomad_var_put watched key=2 a=a b=b c=c
	nomad_var_delete watched
	eventually prints stale state
	assert prints 2 key
	assert prints "$generation" status_of web .generation
}

@test "past 64 Variables the rest are polled, status says so, and all changes arrive" {
	for n in {1..70}; do nomad_var_put "many/$n" key=old; done
	for n in {1..70}; do variable "many/$n" "v$n"; done | serve
	leasefs wait web --timeout 30s
	eventually prints 6 status_of web '[.secrets[] | select(.poll_ms == 5000)] | length'
	assert mentions polled leasefs status web
	connections() { ss -Htn state established 'dport = :4646' | wc -l; }
	eventually at_least 64 connections
	assert at_most 68 connections
	for n in {1..70}; do nomad_var_put "many/$n" key=new; done
	eventually prints 70 sh -c "grep -lx new $MNT/web/v*/key | wc -l"
}

@test "a 403 or a 500 is no deletion, and the watch resumes" {
	nomad_var_put kept key=real
	serve "$PROXY" <<<'secret "v" { provider = "nomad", path = "kept", optional = true, default = { key = "default" } }'
	eventually prints real key
	grant list >/dev/null
	nomad_var_put kept key=unseen
	eventually mentions 403 status_of web '.secrets[0].error'
	assert prints stale state
	assert prints real key
	proxy_answer 500 'operation cancelled: no such key "1" in keyring' v1/var/ 'Content-Type: text/plain'
	eventually mentions keyring status_of web '.secrets[0].error'
	assert prints real key
	grant read >/dev/null
	proxy_heal
	eventually prints unseen key
	nomad_var_put kept key=later
	eventually prints later key
}

@test "an empty or half-written token file never replaces a working token" {
	nomad_var_put canary key=0
	{ variable canary && variable first f; } | serve
	eventually prints 0 key
	old=$(<token) next=$(grant read)
	for text in '' "${next:0:20}"; do
		printf %s "$text" >token
		leasefs reload
		nomad_var_put canary "key=${#text}1"
		eventually prints "${#text}1" key
	done
	echo "$next" >token
	accessor=$(NOMAD_TOKEN=$old nomad acl token self | awk '/^Accessor/ { print $4 }')
	nomad_api DELETE "acl/token/$accessor"
	for value in after again; do
		nomad_var_put canary "key=$value"
		eventually prints "$value" key
	done
}

@test "the nomadVar functions follow Variables as they come and go" {
	nomad_api POST namespace/other '{"Name":"other"}'
	nomad_var_put 'shared?namespace=other' key=elsewhere
	nomad_var_put tree/a key=1
	serve <<-'EOT'
		template {
		  destination = "out"
		  data        = <<-T
		    {{ (nomadVar "shared@other").key }} {{ nomadVarExists "tree/b" }}
		    {{- range nomadVarList "tree/" }} {{ .Path }}={{ (nomadVar .Path).key }}{{ end }}
		  T
		}
	EOT
	eventually prints "elsewhere false tree/a=1" cat "$MNT/web/out"
	nomad_var_put tree/b key=2
	eventually prints "elsewhere true tree/a=1 tree/b=2" cat "$MNT/web/out"
	nomad_var_delete tree/a
	eventually prints "elsewhere true tree/b=2" cat "$MNT/web/out"
}

@test "a watch outlives a restart of Nomad, and a snapshot that takes the index back" {
	nomad_var_put restored key=old
	nomad_cli operator snapshot save snapshot >/dev/null
	for n in {1..30}; do nomad_var_put restored "key=$n"; done
	variable restored | serve
	eventually prints 30 key
	nomad_cli operator snapshot restore snapshot >/dev/null
	nomad_restart
	eventually -t 40 prints old key
	eventually nomad_var_put restored key=new
	eventually prints new key
}

@test "a Variable that holds only a lock is an empty map" {
	nomad_api PUT 'var/locks/one?lock-acquire' '{"Lock": {"TTL": "1h"}}' >/dev/null
	nomad_var_put locks/two key=value
	# shellcheck disable=SC2016 # the template's own
	serve <<<'template {
		destination = "out"
		data        = "{{ range nomadVarList `locks` }}{{ .Path }}={{ len (nomadVar .Path) }} {{ end }}"
	}'
	eventually prints 'locks/one=0 locks/two=1 ' cat "$MNT/web/out"
	refute grep 'is down' daemon.log
}
