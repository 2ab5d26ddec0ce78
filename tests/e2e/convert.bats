# A converted configuration does what the real Vault Agent does with the original.
# seconds: 30
load lib/harness

setup_file() {
	vault_start
}

before_each() {
	vault_approle agent
	cat >agent.hcl <<-EOF
		vault { address = "$VAULT_ADDR" }
		template_config { static_secret_render_interval = "1s" }
	EOF
}

# add_login SINKS
add_login() {
	cat >>agent.hcl <<-EOF
		auto_auth {
		  method "approle" {
		    config = {
		      role_id_file_path                   = "$T/agent.role_id"
		      secret_id_file_path                 = "$T/agent.secret_id"
		      remove_secret_id_file_after_reading = false
		    }
		  }
		  ${1-}
		}
	EOF
}

# start agent|leasefs: the Agent, or else the command that the output of convert gives.
start() {
	local command='vault agent -config agent.hcl'
	if [[ $1 == leasefs ]]; then
		leasefs convert agent.hcl >agent.leasefs.hcl
		leasefs check -c agent.leasefs.hcl
		command=$(sed -n 's/^#   \(leasefs run .*\)/\1/p' agent.leasefs.hcl)
	fi
	background "$1" env -u VAULT_TOKEN -u VAULT_ADDR bash -c "exec $command"
}

# both SCENARIO: it must leave the same record, in out, for each.
both() {
	local program
	for program in agent leasefs; do
		mkdir out
		"$1" "$program"
		stop "$program"
		mv out "$program.out"
	done
	diff -r agent.out leasefs.out
}

record_files() {
	(cd out/etc && stat -c '%n %F %a %u:%g' ./* app/* && cat app/*) >>out/files
}

rotate_files() {
	kv_put kv/db password='one "1"'
	kv_put kv/api key=first
	mkdir out/etc
	start "$1"
	eventually prints 1 count_lines out/reloads
	eventually test -s out/etc/app/api.key -a -s out/etc/token -a -s out/etc/shared-token
	record_files

	kv_put kv/api key=second
	eventually grep -q second out/etc/app/api.key
	kv_put kv/db password=two
	eventually prints 2 count_lines out/reloads
	consistently prints 2 count_lines out/reloads
	record_files

	assert cmp out/etc/token out/etc/shared-token
	wc -c <out/etc/token >out/token
	VAULT_TOKEN=$(<out/etc/token) vault token lookup -format=json | jq -e '.data.policies' >>out/token
	rm out/etc/*token
}

@test "a sink, two destinations and a reload command give the Agent's files and reloads" {
	add_login "sink \"file\" { config = { path = \"$T/out/etc/token\" } }
		sink { type = \"file\", config { path = \"$T/out/etc/shared-token\", mode = 0600, owner = 33, group = 34 } }"
	echo '{{ with secret "kv/api" }}{{ .Data.data.key }} {{ .Data.data.absent }}{{ end }}' >api.tpl
	cat >>agent.hcl <<-EOF
		template {
		  destination = "$T/out/etc/app/db.conf"
		  perms       = 0640
		  user        = "www-data"
		  group       = "www-data"
		  command     = "grep password $T/out/etc/app/db.conf | sed 's/^/reload /' >>$T/out/reloads"
		  contents    = <<EOT
		    {{ with secret "kv/db" }}password = {{ .Data.data.password }}{{ end }}
		  EOT_NOT \${HOME} \$\${x} %{if} \\n

		  EOT
		}
		template {
		  source      = "$T/api.tpl"
		  destination = "$T/out/etc/app/api.key"
		}
	EOF
	both rotate_files
	assert mentions 'app/db.conf regular file 640 33:33' cat leasefs.out/files
	assert mentions './shared-token regular file 600 33:34' cat leasefs.out/files
	assert_match "$(<leasefs.out/reloads)" 'reload +password = one "1".reload +password = two'
}

rotate_variables() {
	: >events
	kv_put kv/db password=$'one # "1"\n2'
	start "$1"
	eventually prints 1 count_lines events '^start'
	kv_put kv/db password=two
	eventually prints 2 count_lines events '^start'
	consistently prints 2 count_lines events '^start'
	cp events out
}

@test "exec with env_template gives the Agent's arguments, variables and restarts" {
	add_login
	echo 'postgres://{{ with secret "kv/db" }}{{ .Data.data.password | len }}{{ end }}' >url.tpl
	cat >app <<-'EOF'
		#!/bin/bash
		trap 'echo stopped by USR1 >>events; exit' USR1
		echo "start ${PASSWORD@Q} ${URL@Q} ${*@Q}" >>events
		while :; do sleep 0.1; done
	EOF
	chmod +x app
	cat >>agent.hcl <<-'EOF'
		env_template "PASSWORD" {
		  contents = "{{ with secret \"kv/db\" }}{{ .Data.data.password }}{{ end }}"
		}
		env_template "URL" { source = "url.tpl" }
		exec {
		  command             = ["./app", "it's $(two) words", "a\nb'", ""]
		  restart_stop_signal = "SIGUSR1"
		}
	EOF
	both rotate_variables
	assert prints 1 count_lines leasefs.out/events '^stopped by USR1'
	assert mentions "start 'two' \$'postgres://3\\n'" cat leasefs.out/events
}

write_texts() {
	echo old >out/kept
	chown 33:34 out/kept && chmod 0604 out/kept
	start "$1"
	eventually prints 9 bash -c 'ls out | wc -l'
	eventually grep -qx new out/kept
	(cd out && stat -c '%n %a %u:%g' ./*) >modes
	mv modes out
}

@test "HCL 1's strings, heredocs and modes mean what they do to the Agent" {
	add_login
	cat >>agent.hcl <<-'EOF'
		template { destination = "out/kept", contents = "new" }
		template { destination = "out/escapes", contents = "\x41\101\u00e9\t\r\a ${a "b" \n} $${c} %%{d}\n", perms = 384 }
		template {
		  destination = "out/marker-indent"
		  perms       = "640"
		  contents    = <<-END
		      deeper
		    EOT
		  END
		}
		template {
		  destination = "out/empty-line"
		  contents    = <<-END
		    one

		    two
		    END
		}
		template {
		  destination     = "out/delimiters"
		  left_delimiter  = "[["
		  right_delimiter = "]]"
		  contents        = <<END
		{{ [[ "x" | toUpper ]] }}
		    END
		}
		Template "named" {
		  Destination = "out/written"
		  contents    = "{{ `a` | writeToFile `out/relative` `` `` `0600` }}{{ `b` | writeToFile `DIR/out/absolute` `www-data` `www-data` `0440` }}c"
		}
		template { destination = "out/last", contents = "EOT\nEND_OF_TEMPLATE\n" }
	EOF
	sed -i "s|DIR|$T|" agent.hcl
	both write_texts
	assert mentions './kept 604 33:34' cat leasefs.out/modes
}
