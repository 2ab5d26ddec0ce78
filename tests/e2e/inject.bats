# `leasefs inject` by itself: what it changes, what it leaves, and what it refuses.
# seconds: 20
# shellcheck disable=SC2016 # ${…} and $x are for Nomad and for templates
load lib/harness
load lib/inject

setup_file() {
	need nomad
}

KV='{{ with secret \"kv/data/app\" }}{{ .Data.data.word }}{{ end }}'
DB='{{ with secret \"database/creds/app\" }}{{ .Data.username }}{{ end }}'

# job FILTER: a docker job with the env template "env", on KV, and the file "db", on a lease. In the
# jq filter, t is the task and g its group.
job() {
	jq "def g: .Job.TaskGroups[0]; def t: g.Tasks[0]; def kv: \"$KV\"; def db: \"$DB\"; $1" <<-EOT
		{"Job": {"ID": "j", "TaskGroups": [{"Name": "g", "Tasks": [{"Name": "t", "Driver": "docker", "Vault": {},
			"Config": {"image": "app:1"}, "Templates": [
				{"DestPath": "secrets/env", "Envvars": true, "EmbeddedTmpl": "WORD=$KV"},
				{"DestPath": "local/db", "EmbeddedTmpl": "$DB"}]}]}]}}
	EOT
}

# injected FILTER QUERY [FLAG...]: a jq filter on that task after inject, which reports to "said".
injected() {
	job "$1" | leasefs inject "${@:3}" 2>said >out.json && jq -rc ".Job.TaskGroups[0].Tasks[0] | $2" out.json
}

# in_spec FILTER QUERY [FLAG...]: likewise on its spec, less the lines that Nomad fills in.
in_spec() {
	injected "$1" '.Templates[-1].EmbeddedTmpl' "${@:3}" | grep -v '%>,' | jq -rc ".task[] | $2"
}

# verdicts FILTER [FLAG...]: "moved" or "left", for each template.
verdicts() {
	injected "$1" empty "${@:2}" && sed -nE 's/.*: (moved)$/\1/p; s/.*: (left) with Nomad: .*/\1/p' said | paste -sd' '
}

@test "the same input gives the same bytes, a second pass changes nothing, and Nomad takes the result" {
	for file in "$JOBS"/*.nomad.hcl; do
		job_json "$file" >plain.json
		leasefs inject --strict <plain.json >once.json
		leasefs inject <plain.json | cmp - once.json
		leasefs inject --strict <once.json >twice.json
		cmp once.json twice.json
		refute cmp -s <(jq -S . plain.json) <(jq -S . once.json)
		nomad job validate -json once.json
	done
}

@test "what it does not know passes through exactly, and a job without secrets is only reformatted" {
	odd='"Future":{"a":[9007199254740993,18446744073709551615,-0,1.10,1e400,"\u0000é"]}'
	job '.Job.Future = 0 | t.Future = 0 | t.Templates += [{DestPath: "x", EmbeddedTmpl: "x", Future: 0}]' |
		sed "s/\"Future\": 0/${odd//\\/\\\\}/" | leasefs inject >out.json
	assert_eq "$(grep -oF "$odd" out.json | wc -l)" 3
	job 't.Templates[].EmbeddedTmpl = "secret {{ env \"secret\" }}{{/* secret \"a\" */}}"' >plain.json
	diff <(jq -S . plain.json) <(leasefs inject <plain.json | jq -S .)
	assert prints leasefs eval 'job .Job | leasefs inject | jq -r .TaskGroups[0].Tasks[0].Config.runtime'
}

@test "a job as editors save it gives the same result" {
	job . >plain.json
	leasefs inject <plain.json >expected.json
	sed 's/$/\r/; 1s/^/\xef\xbb\xbf/' plain.json | leasefs inject | cmp - expected.json
	iconv -t UTF-16 plain.json | leasefs inject | cmp - expected.json
}

@test "what is not a job's JSON gives 2, the cause and the pipeline, and no JSON" {
	cp "$JOBS/exec.nomad.hcl" hcl
	job . | head -c 200 >short
	echo '{"Allocs": []}' >other
	echo '[1]' >list
	job 't.Config = "image"' >wrong
	while IFS='|' read -r file cause; do
		run -2 --separate-stderr leasefs inject <"$file"
		assert_eq "$output" ''
		# shellcheck disable=SC2154 # run sets it
		assert_match "$stderr" "$cause.*nomad job run -output .* \| leasefs inject \| nomad job run -json -"
	done <<-'EOT'
		hcl|a job in HCL must go through Nomad first
		short|cut off or damaged: invalid JSON on line [0-9]+
		/dev/null|the input is empty
		other|not a Nomad job: it has no TaskGroups
		list|not a Nomad job
		wrong|Job.TaskGroups.0..Tasks.0..Config is not an object
	EOT
}

@test "a template's attributes move with it, and Nomad's defaults are written out" {
	assert prints '0644 false restart null' in_spec . '.template[1] | "\(.perms) \(.error_on_missing_key) \(.change_mode) \(.uid)"'
	assert prints SIGHUP in_spec 't.Templates[1].ChangeMode = "signal"' '.template[1].change_signal'
	assert prints '{"perms":"600","uid":5,"gid":0,"once":true,"error_on_missing_key":true,"splay":"1500ms","wait":{"min":"2s","max":"9s"},"change_script":{"command":"/bin/x","args":["","$${A} %%{if}"],"timeout":"7s","fail_on_error":true},"change_mode":"script"}' \
		in_spec 't.Templates[1] += {Perms: "600", Uid: 5, Gid: 0, Once: true, ErrMissingKey: true, Splay: 1500000000,
			Wait: {Min: 2000000000, Max: 9000000000}, ChangeMode: "script",
			ChangeScript: {Command: "/bin/x", Args: ["", "${A} %{if}"], Timeout: 7000000000, FailOnError: true}}' \
		'.template[1] | del(.destination, .source, .placeholder)'
	assert prints 'SIGQUIT 20s' in_spec 't += {KillSignal: "SIGQUIT", KillTimeout: 20000000000}' '"\(.kill_signal) \(.kill_timeout)"'
}

@test "text from a job stays text in the spec" {
	assert prints 'a" }, "x": "$${HOME} <% env \"A\" %>' \
		in_spec 't.Vault.Role = "a\" }, \"x\": \"${HOME} <% env \\\"A\\\" %>"' .vault.auth.jwt.role
	assert_match "$(jq -r '.Job.TaskGroups[0].Tasks[0].Templates[-1].LeftDelim' out.json)" '^<%[0-9a-f]{32}$'
	assert prints 'local/local/a "%%{if}" $${ b}' in_spec 't.Templates[1].DestPath = "local/a \"%{if}\" ${ b}"' '.template[1].destination'
}

@test "the vault block becomes an identity and a token, unless Nomad still needs it" {
	assert prints 'null [{"Audience":["a"],"File":true,"Name":"vault_default","TTL":3600000000000}]' \
		injected . '"\(.Vault) \(.Identities)"' --audience a
	assert prints '{"mount":"m","role":"r","file":"/secrets/nomad_vault_default.jwt"}' in_spec 't.Vault.Role = "r"' .vault.auth.jwt --auth-mount m
	assert prints '[{"Audience":["own"],"File":true,"Name":"vault_default"}]' \
		injected 't.Identities = [{Name: "vault_default", Audience: ["own"]}]' .Identities
	assert prints 'VAULT_TOKEN true' in_spec . '"\(.token.env) \(.token.placeholder)"'
	assert prints 'null true' in_spec 't.Vault.Env = false' '"\(.token.env) \(.token.placeholder)"'
	assert prints null in_spec 't.Vault = {Env: false, DisableFile: true}' .token
	assert prints '{"ChangeMode":"noop","DisableFile":true,"Env":false}' injected . .Vault --keep-vault
	for needs in 't.Config.image = "${WORD}"' 't.Config.args = ["${VAULT_TOKEN}"]' 't.Secrets = [{Provider: "vault"}]' \
		't.Templates += [{DestPath: "x", EmbeddedTmpl: "{{ env \"VAULT_TOKEN\" }}"}]'; do
		assert prints null in_spec "$needs" .token
		assert prints '{}' jq -c '.Job.TaskGroups[0].Tasks[0].Vault' out.json
	done
}

@test "discovery beside a secret gets the token that Nomad would use, and no other" {
	assert prints '{"token_file":"/secrets/nomad_token"}' in_spec 't.Templates[1].EmbeddedTmpl += "{{ nomadServices }}"' .nomad
	assert prints true jq '.Job.TaskGroups[0].Tasks[0].Identity.File' out.json
	while IFS=';' read -r change expected; do
		assert prints "$expected" injected "def asks: t.Templates[1].EmbeddedTmpl += \"{{ services }}\"; $change" \
			'[.Templates[] | select(.EmbeddedTmpl | contains("CONSUL_TOKEN")) | .DestPath | ltrimstr("secrets/.leasefs/")] | join(" ")'
	done <<-'EOT'
		asks;
		t.Consul = {};
		asks | t.Consul = {};consul_token spec.json
		asks | g.Consul = {Cluster: "default"};consul_token spec.json
		asks | t.Identities = [{Name: "consul_default"}];consul_token spec.json
	EOT
}

@test "only a template's own variables in the command are left for the notifier" {
	assert prints '["$${leasefs:WORD}-${NOMAD_PORT_a}","${OTHER}","$${WORD}"] 1' \
		injected 't.Config.args = ["${WORD}-${NOMAD_PORT_a}", "${OTHER}", "$${WORD}"]' '"\(.Config.args) \(.Env.LEASEFS_EXPAND)"'
	assert prints null injected 't.Config.args = ["${OTHER}"]' .Env.LEASEFS_EXPAND
	assert prints '["$${leasefs:ANY}","${meta.a}"]' injected 't.Config.args = ["${ANY}", "${meta.a}"] |
		t.Templates[0].EmbeddedTmpl = "{{ range $k, $v := (secret \"kv/a\").Data }}\n{{ $k }}={{ $v }}{{ end }}"' .Config.args
}

@test "linger follows the restart policy, and an exec task's timeout its min_healthy_time" {
	assert prints '49s null' in_spec . '"\(.linger) \(.startup_timeout)"'
	assert prints 105s in_spec 'g.RestartPolicy = {Delay: 60000000000} | t.RestartPolicy = {Attempts: 9}' .linger
	assert prints 30s in_spec 'g.RestartPolicy = {Attempts: 0}' .linger
	assert prints 630s in_spec 't.RestartPolicy = {Mode: "delay", Interval: 600000000000}' .linger
	assert prints null in_spec '.Job.Update = {MinHealthyTime: 0}' .startup_timeout
	assert prints '{"MinHealthyTime":1000000000}' jq -c .Job.TaskGroups[0].Update out.json
	assert grep -q 'min_healthy_time is raised to 1s, so that' said
	exec='t.Driver = "exec" | t.Config = {command: "/bin/x"}'
	assert prints 7s in_spec "$exec" .startup_timeout
	assert prints null jq .Job.TaskGroups[0].Update out.json
	assert prints 3s in_spec "$exec | .Job.Update = {MinHealthyTime: 0}" .startup_timeout
	assert prints '{"MinHealthyTime":4000000000}' jq -c .Job.TaskGroups[0].Update out.json
	assert prints null in_spec "$exec | .Job.Type = \"batch\"" .startup_timeout
}

@test "exec and podman tasks ask for the host volume, beside any of the job's own" {
	assert prints '[{"Destination":"/leasefs","ReadOnly":true,"Volume":"leasefs-1"}]' \
		injected 't.Driver = "exec" | t.Config.command = "x" | g.Volumes.leasefs = {Type: "csi"}' .VolumeMounts
	assert prints 'csi leasefs' jq -r '.Job.TaskGroups[0].Volumes | "\(.leasefs.Type) \(."leasefs-1".Source)"' out.json
	assert prints null injected 't.Driver = "podman"' .Config.runtime
	assert prints leasefs jq -r '.Job.TaskGroups[0].Volumes.leasefs.Source' out.json
	assert grep -q "must be Podman's default runtime" said
}

@test "what cannot move stays with its reason, and so does all that may share its lease" {
	while IFS=';' read -r change expected reason; do
		assert prints "$expected" verdicts "def exec: t.Driver = \"exec\" | t.Config.command = \"x\";
			def consul: t.Templates[1].EmbeddedTmpl += \"{{ key \`a\` }}\";
			def writes(path): t.Templates[1].EmbeddedTmpl += \"{{ writeToFile (printf \`\(path)\` (env \`NOMAD_ALLOC_ID\`)) \`\` \`\` \`0600\` \`x\` }}\";
			def early: {Lifecycle: {Hook: \"prestart\"}}; $change"
		assert grep -qF -- "$reason" said
	done <<-'EOT'
		t.Config.image = "app:${WORD}";left moved;feed the driver's image
		t.Config.auth = [{password: "${env[\"WORD\"]}"}];left moved;feed the driver's auth
		t.Config.args = ["${upper(WORD)}"];left moved;feed an expression
		g.Services = [{Tags: ["${WORD}"]}];left moved;feed the job's Services
		t.Config.image = "${WORD}" | t.Templates[0].EmbeddedTmpl = "WORD=" + db;left left;secrets/env stays, and may fetch the same lease
		t.Config.image = "${WORD}" | t.Templates[1].EmbeddedTmpl = kv;left moved;feed the driver's image
		t.Config.image = "${WORD}" | t.Templates[0].EmbeddedTmpl = "WORD={{ env `P` | secret }}";left left;may fetch the same lease
		t.Config.image = "${WORD}" | t.Templates[0].EmbeddedTmpl = "WORD={{ secret `/database//creds/app` }}";left left;may fetch the same lease
		t.Templates += [{DestPath: "x", SourcePath: "local/x.tpl"}];moved left left;cannot be seen from here
		t.Templates += [{DestPath: "x", EmbeddedTmpl: "{{ file `local/db` }}"}];moved left left;x stays, and reads its file
		t.Templates += [{DestPath: "x", EmbeddedTmpl: "WORD=later", Envvars: true}];left moved left;overrides one of its variables
		t.Templates[1].EmbeddedTmpl += "\n{{ nodes }}";moved left;line 2:4: function "nodes" is not supported
		t.Templates[1].EmbeddedTmpl = "{{ key `a` }}{{ nomadService `a` }}";moved left;it uses no secret
		consul | g.Consul = {Namespace: "team"};moved left;names a Consul namespace or cluster
		consul | t.Consul = {Cluster: "far"};moved left;names a Consul namespace or cluster
		consul | .Job.ConsulNamespace = "team";moved left;names a Consul namespace or cluster
		consul | t.Consul = {} | t.Env.CONSUL_TOKEN = "x";moved left;sets CONSUL_TOKEN
		consul | g.Consul = {} | t.Templates[0].EmbeddedTmpl = "CONSUL_TOKEN=" + kv;moved left;sets CONSUL_TOKEN
		consul | t.Env.CONSUL_TOKEN = "x";moved moved;asks Consul anonymously
		g.Consul = {Namespace: "team"};moved moved;moved
		t.Templates[1].EmbeddedTmpl += "{{ env (print `meta.` 1) }}";moved left;computes the name
		t.Templates[1].DestPath = "../other/local/db";moved left;outside the task
		t.Templates[1].DestPath = "local/${meta.a}";moved left;only the node knows
		t.Templates[1].DestPath = "${NOMAD_ALLOC_DIR}/db" | g.Tasks += [{Name: "u"}];moved left;other tasks can read its file
		t.Templates[1].DestPath = "../alloc/db" | g.Tasks += [{Name: "u"} + early];moved moved;moved
		t.Templates[1].DestPath = "../alloc/db" | g.Tasks += [{Name: "u"} + early] | t += early;moved left;other tasks can read its file
		t.Templates[1].DestPath = "../alloc/db" | g.Tasks += [early | .Lifecycle.Sidecar = true];moved left;other tasks can read its file
		writes("/n/alloc/%s/t/secrets/key");moved moved;moved
		t.Templates[1].EmbeddedTmpl += "{{ if eq (env `meta.a`) `b` }}" | writes("/etc/%s") | t.Templates[1].EmbeddedTmpl += "{{ end }}";moved left;a file of the host's
		writes("/secrets/%s");moved left;a file of the host's
		writes("/n/alloc/%s/u/secrets/key");moved left;a file of the host's
		writes("/n/alloc/%s/alloc/key") | g.Tasks += [{Name: "u"}];moved left;other tasks can read its file
		writes("/n/alloc/%s/t/key") | t.Templates += [{DestPath: "x", SourcePath: "key"}] | t.Vault = null;moved left left;reads its file
		t.Templates[1].EmbeddedTmpl += "{{ writeToFile (secret `a`).Data.b `` `` `0644` `x` }}";moved left;writeToFile: the path must be known
		t.Templates[1].EmbeddedTmpl += "{{ writeToFile (print `/` (parseInt (env `NOMAD_PORT_a`))) `` `` `0644` `x` }}";moved left;writeToFile depends on what only the node knows
		g.Tasks += [{Name: "u", Config: {volumes: ["../t/local:/t"]}}];left left;other tasks can read its file
		t.Templates[1].DestPath = "/secrets/./env";left left;also makes "secrets/env"
		t.Services = [{Checks: [{Type: "script"}]}];moved moved;moved
		exec | t.Services = [{Checks: [{Type: "script"}]}];left moved;script check would not get its variables
		exec | g.Services = [{Checks: [{Type: "script", TaskName: "t"}]}];left moved;script check
		exec | g.Services = [{Checks: [{Type: "script", TaskName: "u"}]}];moved moved;moved
		exec | t.Actions = [{Name: "a"}];left moved;action would not get its variables
		t.Config.runtime = "runsc";left left;another container runtime
		t.Vault.Namespace = "team";left left;names a namespace or a cluster
		t.Driver = "raw_exec";left left;no mount namespace
		t.Driver = "java";left left;no command
		t.Driver = "qemu";left left;only tasks of the docker, podman and exec drivers
	EOT
	assert prints 'left left' verdicts . --leave t
	diff <(job . | jq -S .) <(jq -S . out.json)
}

@test "--strict fails, with no JSON, only for a template that may use a secret" {
	job 't.Templates += [{DestPath: "x", EmbeddedTmpl: "plain"}]' >plain.json
	leasefs inject --strict <plain.json
	job 't.Config.image = "${WORD}"' >feeds.json
	run -1 --separate-stderr leasefs inject --strict <feeds.json
	assert_eq "$output" ''
	leasefs inject <feeds.json >partly.json
	run -1 leasefs inject --strict <partly.json
}

RESTARTS='"\(.restart_group) \(.restart_group_size) \(.restart_by) \(.shutdown_delay)"'

@test "replicas get a group, and a service a restart by Nomad, if a change restarts the task" {
	while IFS=';' read -r change expected; do
		assert prints "$expected" in_spec "def s: 1000000000; def own: t.Services = [{}];
			def quiet: t.Templates[].ChangeMode = \"noop\"; $change" "$RESTARTS"
	done <<-'EOT'
		.;null null null null
		g.Count = 3;g 4 null null
		g.Count = 4 | g.Name = "a ${b}";a $${b} 4 null null
		g.Scaling = {Max: 5};g 8 null null
		.Job.Type = "system";g 16 null null
		g.Count = 3 | .Job.Type = "batch";null null null null
		g.Count = 2 | g.Tasks += [t + {Name: "u"}, {Name: "plain"}];g 4 null null
		g.Count = 999999999999;g 100000 null null
		g.Count = 3 | own | t.Lifecycle = {Hook: "prestart"};null null null null
		g.Count = 3 | own | quiet | t.Vault.ChangeMode = "noop";null null null null
		g.Count = 3 | own | quiet;g 4 nomad null
		own | t.ShutdownDelay = 3 * s | g.ShutdownDelay = 9 * s;null null nomad 3s
		own | g.ShutdownDelay = 9 * s;null null nomad 9s
		t.ShutdownDelay = 3 * s;null null null null
		g.Services = [{}] | g.ShutdownDelay = 9 * s;null null nomad null
		g.Services = [{TaskName: "u"}];null null null null
	EOT
}

@test "Nomad's kill_timeout makes room for the drain, within its limits" {
	while IFS=';' read -r change expected nomads note; do
		assert prints "$expected" in_spec "def s: 1000000000; t.Services = [{}] | $change" '"\(.shutdown_delay) \(.kill_timeout)"'
		assert prints "$nomads" jq '.Job.TaskGroups[0].Tasks[0].KillTimeout / 1e9' out.json
		assert grep -qF -- "$note" said
	done <<-'EOT'
		t.ShutdownDelay = 3 * s;3s null;8;kill_timeout is raised to 8s
		t.ShutdownDelay = 60 * s | t.KillTimeout = 2 * s;28s 2s;30;drains for only 28s
		t.ShutdownDelay = 5 * s | t.KillTimeout = 30 * s;5s 30s;35;max_kill_timeout must allow
		t.ShutdownDelay = 9 * s | g.Update = {ProgressDeadline: (12 * s)};7s null;12;drains for only 7s
	EOT
}

@test "ready follows the task's own check, at the address that it has inside; in doubt there is none" {
	while IFS=';' read -r change expected; do
		assert prints "$expected" in_spec "def c: t.Services[0].Checks[0]; def bridge: g.Networks[0].Mode = \"bridge\";
			def grouped: g.Services = t.Services | t.Services = null; def other: g.Tasks += [{Name: \"u\"}];
			g.Networks = [{DynamicPorts: [{Label: \"a-b\", To: 80}], ReservedPorts: [{Label: \"adm\"}]}] |
			t.Config.ports = [\"a-b\"] | t.Services = [{PortLabel: \"a-b\", Checks: [{Type: \"http\", Path: \"/up?x=1\"}]}] |
			$change" '.ready | .http // .tcp'
		assert prints 2 count_lines said ': moved$'
	done <<-'EOT'
		.;http://127.0.0.1:${NOMAD_PORT_a_b}/up?x=1
		t.Config.network_mode = "host";http://${NOMAD_ADDR_a_b}/up?x=1
		t.Driver = "exec" | t.Config = {command: "x"} | c.PortLabel = "adm";http://${NOMAD_ADDR_adm}/up?x=1
		bridge | c.PortLabel = "adm";http://127.0.0.1:${NOMAD_PORT_adm}/up?x=1
		c += {AddressMode: "driver", PortLabel: "8080"};http://127.0.0.1:8080/up?x=1
		bridge | t.Services[0].PortLabel = "9001" | c.Expose = true | grouped;http://127.0.0.1:9001/up?x=1
		t.Services[0].Checks |= [{Type: "script"}, {Type: "tcp"}] + .;http://127.0.0.1:${NOMAD_PORT_a_b}/up?x=1
		c.Type = "tcp";127.0.0.1:${NOMAD_PORT_a_b}
		c.Protocol = "https";127.0.0.1:${NOMAD_PORT_a_b}
		c.Method = "POST";127.0.0.1:${NOMAD_PORT_a_b}
		c.Header = {Host: ["a"]};127.0.0.1:${NOMAD_PORT_a_b}
		c.Path = "/${meta.a}";127.0.0.1:${NOMAD_PORT_a_b}
		c.Path = "/a b\r\n";127.0.0.1:${NOMAD_PORT_a_b}
		grouped | other;http://127.0.0.1:${NOMAD_PORT_a_b}/up?x=1
		bridge | t.Config.ports = null | grouped | other;null
		bridge | t.Config.ports = null | c.TaskName = "t" | grouped | other;http://127.0.0.1:${NOMAD_PORT_a_b}/up?x=1
		c.TaskName = "u" | grouped;null
		c.PortLabel = "adm";null
		c.PortLabel = "8080";null
		c += {AddressMode: "driver", PortLabel: "99999"};null
		c.OnUpdate = "ignore";null
		t.Services[0].Address = "example.com";null
		t.Config.network_mode = "container:x";null
		t.Config.port_map = [{"a-b": 80}];null
	EOT
	checked='t.Services = [{Checks: [{Type: "tcp", AddressMode: "driver", PortLabel: "80"}]}]'
	assert prints 300s in_spec "$checked" .ready.timeout
	assert prints 45s in_spec "$checked | .Job.Update = {HealthyDeadline: 45000000000}" .ready.timeout
}
