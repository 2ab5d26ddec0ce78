# seconds: 5
load lib/harness

# refused PART...: `check` exits 2, prints nothing, and says each PART.
refused() {
	local part
	run --separate-stderr leasefs check -c leasefs.hcl
	assert_eq "$status" 2 && assert_eq "$output" "" || return
	# shellcheck disable=SC2154 # set by run
	for part; do assert_contains "$stderr" "$part" || return; done
}

# templates DESTINATION...: one template on each line, from line 2.
templates() {
	{
		echo 'task "web" {'
		printf '  template { destination = "%s" data = "x" }\n' "$@"
		echo '}'
	} | config
}

@test "check passes a good configuration without a server, and leaves no state" {
	mkdir conf.d
	echo 'vault { address = "https://127.0.0.1:1" }' >conf.d/vault.hcl
	echo '{"task": {"a": {"secret": {"db": {"path": "db/creds/a"}}}}}' >conf.d/a.json
	templates one two
	assert prints "ok: 2 tasks, 1 secret, 2 templates; the default provider is vault" \
		leasefs check -c conf.d --config leasefs.hcl
	refute test -e "$LEASEFS_STATE_DIR"
}

@test "check reads a pipe, and UTF-16 as Windows saves it" {
	templates é
	sed 's/$/\r/' leasefs.hcl | iconv -f UTF-8 -t UTF-16 | assert mentions "1 template" leasefs check -c /dev/stdin
}

@test "check reads how to restart from HCL and JSON, for a host and a sandbox" {
	config <<-'EOT'
		task "web" {
		  ready { http = "http://127.0.0.1:8080/health" }
		  listen        = ["127.0.0.1:8080"]
		  overlap       = true
		  restart_group = "web"
		  restart_by    = "nomad"
		}
	EOT
	echo '{"task": {"web": {"overlap": true, "ready": [{"notify": true}], "listen": ":80"}}}' >web.json
	for file in leasefs.hcl web.json; do
		leasefs check -c "$file"
		leasefs check --sandbox -c "$file"
	done
	sed -i s/8080.health/8081/ leasefs.hcl
	refused "leasefs.hcl:4:3: overlap needs a ready block" "the old process could answer"
	run -2 leasefs check --sandbox -c leasefs.hcl
	sed -i 's/\["127.0.0.1:8080/["web:8081/' leasefs.hcl
	refused "leasefs.hcl:3:20: listen: the host must be"
}

@test "bad usage and an absent file exit 2" {
	run -2 leasefs check
	assert_contains "$output" "-c"
	refused "leasefs.hcl: No such file or directory"
}

@test "an unknown attribute is named with its place and the nearest name" {
	config <<-'E'
		task "web" {
		  template {
		    change_mod = "noop"
		  }
		}
	E
	refused 'leasefs: leasefs.hcl:3:5: unknown attribute "change_mod" in template; did you mean "change_mode"?'
}

@test "a destination outside the task or in .leasefs is refused with its line" {
	for destination in ../x /etc/x .leasefs/x; do
		templates fine "$destination"
		refused "leasefs.hcl:3:28: destination"
	done
}

@test "two blocks with one destination, and a beside a/b, are refused with their lines" {
	templates secrets/a local/a
	refused "leasefs.hcl:3:14:" "line 2"
	templates a/b a-b a
	refused "leasefs.hcl:2:14:" "line 4"
}

@test "Vault Agent's destination, command and exec are refused with a rewrite that passes" {
	templates /etc/app/db.conf
	refused 'destination = "db.conf"' "LEASEFS_DIR/db.conf"
	for agent in 'command = "nginx -s reload"' 'exec { command = ["nginx", "-s", "reload"] }'; do
		config <<<"task \"web\" { template { destination = \"a\" contents = \"x\" $agent } }"
		refused "is Vault Agent's" change_script
		rewrite=$(sed -E 's/.*write (change_mode = "script") and (change_script \{.*\}).*/\1 \2/' <<<"$stderr")
		config <<<"task \"web\" { template { destination = \"a\" contents = \"x\" $rewrite } }"
		leasefs check -c leasefs.hcl
	done
}

@test "a field with a dash is refused with its line and the index form" {
	config <<-'E'
		task "web" {
		  template {
		    destination = "a"
		    data = <<-EOT
		      first
		      {{ with secret "kv/app" }}{{ .Data.data.user-name }}{{ end }}
		    EOT
		  }
		}
	E
	refused "leasefs.hcl:6:" 'index .Data.data "user-name"'
}

@test "a template's error points into the file that holds its text" {
	printf 'task "web" { template {\n destination = "a"\n data = <<-EOT\n    a\n      {{ nosuch }}\n  EOT\n} }' | config
	refused "leasefs.hcl:5:10:" nosuch
	config <<<'task "web" { template { destination = "a" data = "\"a\"\n{{ nosuch }}" } }'
	refused "leasefs.hcl:1:61:" nosuch
	printf '\n\n {{ nosuch }}' >a.tpl
	config <<<'task "web" { template { destination = "a" source = "a.tpl" } }'
	refused "$T/a.tpl:3:5:" nosuch
}

@test "with --daemon a task does not see the caller's variables" {
	# shellcheck disable=SC2016 # for leasefs to expand
	templates '${WHO}.conf'
	WHO=me leasefs check -c leasefs.hcl
	WHO=me run -2 leasefs check -c leasefs.hcl --daemon
	assert_contains "$output" "{WHO} is not set"
}

@test "a provider that is not set up gets a warning" {
	config <<<'task "web" { secret "a" { path = "a" provider = "nomad" } }'
	run -0 leasefs check -c leasefs.hcl
	assert_contains "$output" "task web asks Nomad"
	NOMAD_ADDR=http://127.0.0.1:1 run -0 leasefs check -c leasefs.hcl
	refute_contains "$output" "asks Nomad"
}

@test "an env template that computes names is pointed out" {
	# shellcheck disable=SC2016 # the template's
	config <<<'task "web" {
		template { destination = "all" env = true data = "{{ range $k, $v := (secret `a`).Data }}{{ $k }}={{ $v }}{{ end }}" }
		template { destination = "one" env = true data = "PATH={{ (secret `a`).Data.path }}" }
	}'
	run -0 leasefs check -c leasefs.hcl
	assert_contains "$output" "task web: all computes variables' names"
	refute_contains "$output" "one computes"
}
