# Templates with discovery or writeToFile beside a secret give the same files injected as under Nomad.
# seconds: 70
load lib/harness
load lib/inject
load lib/consul
load lib/tls

setup_file() {
	vault_start
	sandbox_dir_mount
	consul_start
	NOMAD_EXTRA='client { template { function_denylist = ["plugin"] } }' \
		NOMAD_CONSUL='task_identity { aud = ["consul.io"], ttl = "1h" }' nomad_start
	kv_put kv/app word=one
	consul_put public/motto onwards
	consul_put private/motto inwards
	consul_register first db1 db 5001
	consul_policy public
	consul_api PUT acl/token/00000000-0000-0000-0000-000000000002 '{"Policies": [{"Name": "public"}]}' >/dev/null
	consul_trust_tasks private
	cache_start 6001 6002 6003
	host_start 'consul {}'
}

after_each() {
	keep_job_logs
	job_remove plain && job_remove injected
}

# consul_policy NAME: reads the keys under NAME, and the catalogue.
consul_policy() {
	consul_token "$1" >/dev/null <<-EOT
		key_prefix "$1/" { policy = "read" }
		service_prefix "" { policy = "read" }
		node_prefix "" { policy = "read" }
	EOT
}

# consul_trust_tasks POLICY: Consul 1.7 cannot verify a JWT itself. So Nomad's method is of the type
# kubernetes, and Consul asks a script, which takes any identity.
consul_trust_tasks() {
	mkdir -p "$T/review/cgi-bin"
	install /dev/stdin "$T/review/cgi-bin/api" <<-'EOT'
		#!/bin/sh
		printf 'Content-Type: application/json\r\n\r\n'
		echo '{"status": {"authenticated": true, "user": {"username": "system:serviceaccount:any:task"}}}'
	EOT
	background review busybox httpd -f -p 127.0.0.1:8099 -h "$T/review"
	tls_ca ca && consul_policy "$1" || return
	consul_api PUT acl/role "{\"Name\": \"task\", \"Policies\": [{\"Name\": \"$1\"}]}" >/dev/null &&
		consul_api PUT acl/auth-method "$(jq -n --rawfile ca "$TLS/ca.pem" '{Name: "nomad-workloads", Type: "kubernetes",
			Config: {Host: "http://127.0.0.1:8099/cgi-bin/api", CACert: $ca, ServiceAccountJWT: "eyJhbGciOiJSUzI1NiJ9.e30.eA"}}')" >/dev/null &&
		consul_api PUT acl/binding-rule '{"AuthMethod": "nomad-workloads", "BindType": "role", "BindName": "task"}' >/dev/null
}

# cache_start PORT...: the job cache-PORT, the first, with an instance of Nomad's service "cache" at each.
cache_start() {
	jq -n '{Job: {ID: "cache-\($ARGS.positional[0])", TaskGroups: [{Name: "g",
		Networks: [{ReservedPorts: [$ARGS.positional[] | {Label: "p\(.)", Value: tonumber}]}],
		Services: [$ARGS.positional[] | {Name: "cache", Provider: "nomad", PortLabel: "p\(.)"}],
		Tasks: [{Name: "t", Driver: "raw_exec", Config: {command: "sleep", args: ["600"]},
			Resources: {CPU: 20, MemoryMB: 32}}]}]}}' --args "$@" | submit
}

# discovery ID FILTER [FLAG...]: the job's JSON under that name, through a jq filter on its group.
discovery() {
	job_json "$JOBS/discovery.nomad.hcl" "${@:3}" | jq ".Job.ID = \"$1\" | .Job.TaskGroups[0] |= ($2)"
}

# run_both FILTER [FLAG...]
run_both() {
	discovery plain "$@" | submit && discovery injected "$@" | leasefs inject --strict 2>inject.log | submit
}

# seen JOB FILE: as its command found it when it last started.
seen() {
	cat "$(nomad_alloc_dir "$1")/alloc/data/$2.conf"
}

# agree LINE: both have it, and differ only in what each allocation chooses, which is Nomad's choice.
agree() {
	seen plain app >nomads && seen injected app >ours && grep -qx "$1" ours &&
		diff <(grep -v ^chosen nomads) <(grep -v ^chosen ours) &&
		diff <(grep -Ex 'chosen [0-9]+ [0-9]+' ours) <(seen injected twin)
}

@test "it follows a key, and services that come and go, as Nomad does" {
	run_both .
	eventually -t 60 agree 'caches 3 .*'
	assert prints $'word one\nmotto onwards none\ndb 192.0.2.1:5001' head -3 ours
	assert grep -q 'local/app.conf: moved' inject.log
	assert grep -q 'local/twin.conf: left with Nomad: it uses no secret' inject.log
	assert prints fresh host_tasks last.state injected

	consul_register second db2 db 5002
	eventually agree 'db 192.0.2.1:5001 192.0.2.1:5002'
	consul_deregister second db2
	eventually agree 'db 192.0.2.1:5001'
	consul_put public/absent some
	eventually agree 'motto onwards some'
	cache_start 6004
	eventually -t 60 agree 'caches 4 .*:6004.*'
	job_remove cache-6004
	eventually -t 60 agree 'caches 3 .*'
}

@test "a task that Nomad logs in to Consul asks with that token" {
	run_both '.Consul = {}' -var keys=private
	eventually -t 60 agree 'motto inwards none'
}

@test "a consul block that brings no login asks anonymously" {
	discovery injected '.Consul = {}' | leasefs inject --strict | jq '.Job.TaskGroups[0].Consul = null' | submit
	eventually -t 60 mentions 'motto onwards' seen injected app
}

@test "a file that writeToFile puts into the task's directory on the host moves with its template" {
	write() {
		echo "{{ with secret \`kv/app\` }}{{ .Data.data.word | writeToFile (printf \`$NOMAD_DIR/data/alloc/%s/%s\` (env \`NOMAD_ALLOC_ID\`) $1) \`\` \`\` \`$2\` \`newline\` }}{{ end }}"
	}
	run_both ".Tasks[0] |= (.Templates[0].EmbeddedTmpl = \"$(write '(print (env `NOMAD_TASK_NAME`) `/secrets/key`)' 0604)$(write '`alloc/common`' 0755)\" |
		.Config.args[1] = \"(cat /secrets/key /alloc/common; stat -Lc %a /secrets/key /alloc/common) >/alloc/data/app.conf; sleep 600\")"
	eventually -t 60 prints $'one\none\n604\n755' seen plain app
	eventually -t 60 prints $'one\none\n604\n755' seen injected app
	assert grep -q 'only a placeholder for secrets/key' "$(nomad_alloc_dir injected)/t/secrets/key"
}
