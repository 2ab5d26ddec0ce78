# writeToFile: further files of a template's generation.
# seconds: 25
# shellcheck disable=SC2016 # templates and the tasks' scripts have their own variables
load lib/harness
load lib/sandbox

setup_file() {
	vault_start
	vault_pki web
}

# web [ATTRIBUTES [TASK_ATTRIBUTES]]: a daemon whose task has the file "own", from web.tpl.
web() {
	config <<-EOT
		task "web" {
		  template {
		    destination = "own"
		    source      = "web.tpl"
		    splay       = "0s"
		    ${1-}
		  }
		  ${2-}
		}
	EOT
	if [[ -e daemon.pid ]]; then leasefs reload; else daemon_start; fi
}

# pair: web.tpl, whose own file has the field "a" of kv/pair, and which writes "b" to another.
pair() {
	kv_put kv/pair a=a1 b=b1
	printf %s '{{ with secret "kv/pair" }}{{ .Data.data.a }}' \
		'{{ .Data.data.b | writeToFile "secrets/b" "" "" "0400" }}{{ end }}' >web.tpl
}

# put A B: the next values of the pair.
put() {
	kv_put kv/pair "a=$1" "b=$2"
	leasefs refresh web || true
}

both() {
	(cd "$MNT/web/.leasefs/current" && cat own b)
}

states() {
	status_of web '[.files[] | "\(.path):\(.state)"] | join(" ")'
}

listing() {
	(cd "$1" && find . -type f -printf '%p %m %U:%G\n' | sort)
}

# is_pair CERTIFICATE KEY
is_pair() {
	local public
	public=$(openssl x509 -in "$1" -noout -pubkey) && prints "$public" openssl pkey -in "$2" -pubout
}

@test "Vault Agent and leasefs leave the same files, with the same modes and owners" {
	kv_put kv/words a=one b=$'two\n'
	cat >web.tpl <<-'EOT'
		{{- $out := env "OUT" }}
		{{- define "put" }}{{ . | writeToFile (print (env "OUT") "/defined") "" "daemon" "640" }}{{ end }}
		{{- with secret "kv/words" }}
		  {{- "lost" | writeToFile (print $out "/list") "" "" "0666" }}
		  {{- .Data.data.a | writeToFile (print $out "/list") "" "" "0666" "newline" }}
		  {{- .Data.data.b | writeToFile (print $out "/list") "" "" "0666" "append,newline" }}
		  {{- writeToFile (print $out "/list") "1234" "4321" "0604" "append" "end" }}
		  {{- "" | writeToFile (print $out "/deep/er/empty") "daemon" "" "0750" }}
		  {{- if eq .Data.data.a "one" }}{{ template "put" .Data.data.a }}
		  {{- else }}{{ "never" | writeToFile (print $out "/never") "" "" "0644" }}{{ end }}
		  {{- range split "," "x,y" }}{{ . | writeToFile (print $out "/" .) "" "" "0444" }}{{ end }}
		{{- end }}
		{{- with pkiCert "pki/issue/web" "common_name=web.test" }}
		  {{- .Key | writeToFile (env "OUT" | printf "%s/tls.key") "daemon" "daemon" "0400" }}
		  {{- .Cert | writeToFile (env "OUT" | printf "%s/tls.crt") "root" "root" "0644" }}
		  {{- .CA | writeToFile (env "OUT" | printf "%s/tls.crt") "root" "root" "0644" "append" }}
		  {{- .CA | writeToFile (env "OUT" | printf "%s/ca.crt") "root" "root" "0644" }}
		  {{- .Cert }}
		{{- end }}
	EOT
	echo "$VAULT_TOKEN" >token
	cat >agent.hcl <<-'EOT'
		auto_auth { method "token_file" { config = { token_file_path = "token" } } }
		template { source = "web.tpl", destination = "agent.own" }
	EOT
	env -u VAULT_TOKEN OUT="$T/theirs" timeout 60 vault agent -config agent.hcl -exit-after-auth >agent.log 2>&1
	web '' "env { OUT = \"$T/ours\" }"
	assert mentions 'is to be copied, but no notifier' status_of web '.notes[]'
	leasefs-notify --dir "$MNT/web" -- true
	assert prints 8 count_lines <(listing theirs)
	assert prints "$(listing theirs)" listing ours
	assert prints "$(listing theirs)" listing "$MNT/web$T/ours"
	assert diff -r -x 'tls.*' theirs ours
	assert is_pair ours/tls.crt ours/tls.key
	assert prints "$(grep . "$MNT/web/own" && cat ours/ca.crt)" cat ours/tls.crt
}

@test "a new certificate and its key are one generation and one script, which finds both in place" {
	cat >web.tpl <<-EOT
		{{ with pkiCert "pki/issue/web" "common_name=web.test" }}{{ .Cert }}
		{{ .Key | writeToFile "$T/etc/tls.key" "" "" "0600" }}
		{{ .Cert | writeToFile "$T/etc/tls.crt" "" "" "0644" }}{{ end }}
	EOT
	web 'change_mode = "script"
		change_script { command = "sh", args = ["-c", "cat $T/etc/tls.* >>$T/seen; echo >>$T/runs"] }'
	notifier_start web sleep 600
	eventually test -s etc/tls.crt
	before=$(status_of web .generation) old=$(<etc/tls.key)
	leasefs rotate web
	eventually test -s runs
	eventually prints true status_of web .applied
	assert prints 1 count_lines runs
	assert prints $((before + 1)) status_of web .generation
	assert prints 1 status_of web '.secrets | length'
	assert_ne "$(<etc/tls.key)" "$old"
	assert is_pair seen etc/tls.key
	assert is_pair "$MNT/web/own" seen
}

@test "Nomad's spellings stay in the task's directory, and render and status show them" {
	kv_put kv/words a=one
	cat >web.tpl <<-'EOT'
		{{- with secret "kv/words" }}{{ $a := .Data.data.a }}
		{{- $a | writeToFile "secrets/x" "" "" "0400" }}
		{{- $a | writeToFile "/secrets/y" "" "" "0400" }}
		{{- $a | writeToFile (printf "%s/z" (env "NOMAD_SECRETS_DIR")) "" "" "0400" }}{{ end -}}
	EOT
	web '' 'env { NOMAD_SECRETS_DIR = "/secrets" }'
	leasefs wait web
	assert prints 'own:fresh x:fresh y:fresh z:fresh' states
	assert prints null jq .places "$MNT/web/.leasefs/current/.manifest.json"
	assert prints one leasefs render -c leasefs.hcl secrets/z
	assert mentions $'==> y <==\none' leasefs render -c leasefs.hcl
}

@test "write_to_file gives a file another name, owner and place" {
	printf '{{ "hi" | writeToFile "%s" "no-such-user" "" "0644" }}' "$T/old" >web.tpl
	web "write_to_file { path = \"$T/old\", destination = \"new\", uid = 77, perms = 440, link = \"link\" }"
	leasefs-notify --dir "$MNT/web" -- true
	assert prints "$MNT/web/new" readlink link
	assert prints '440 77 2' stat -Lc '%a %u %s' link
	refute test -e old
}

@test "validate sees a change to a written file alone, and what it rejects holds back them all" {
	pair
	web 'change_mode = "noop"
		validate { command = "sh", args = ["-c", "cat own b >>$T/checks; echo >>$T/checks; ! grep -q bad own b"] }'
	notifier_start web sleep 600
	eventually prints true status_of web '.ready and .notifiers[0].reports'
	put a1 bad
	eventually prints 'own:fresh b:stale' states
	put bad b2
	eventually prints 'own:stale b:stale' states
	assert prints a1b1 both
	put a3 b3
	eventually prints a3b3 both
	assert prints 1 count_lines checks a3b3
	# No secret is news here.
	sed -i 's/^/bad/; s/.Data.data.b/"b4"/' web.tpl
	leasefs reload
	eventually prints 'own:stale b:stale' states
	assert prints a3b3 both
}

@test "a process that fails on the new files gets all the old ones back, and their copies" {
	pair
	web 'write_to_file { path = "secrets/b", copy_to = "copy" }' \
		'ready { command = ["sh", "-c", "! grep -q bad $T/copy"], timeout = "1s" }'
	notifier_start web sh -c 'cat "$LEASEFS_DIR/own" copy >>starts; echo >>starts; exec sleep 600'
	eventually prints a1b1 cat starts
	eventually prints true status_of web '.notifiers[0].acted > 0'
	put a2 bad
	eventually prints $'a1b1\na2bad\na1b1' cat starts
	assert prints 'own:stale b:stale' states
}

@test "a fault in one file leaves them all as they were" {
	pair
	web 'env = true'
	put A=1 b1
	eventually prints A=1b1 both
	put 'no variable' b2
	eventually prints 'own:stale b:stale' states
	assert prints A=1b1 both
	kv_put kv/pair a=A=2
	refute leasefs refresh web
	assert mentions 'no field "b"' status_of web '.files[0].error'
	assert prints A=1b1 both
	put A=3 b3
	eventually prints A=3b3 both
	assert prints 'own:fresh b:fresh' states
}

@test "files that take many turns to render still change in one generation" {
	use_plain_build
	kv_put kv/pair a=a1
	printf %s '{{ with secret "kv/pair" }}{{ $a := .Data.data.a }}{{ range 900000 }}{{ end }}' \
		'{{ range 60 }}{{ $a | writeToFile (print .) "" "" "0400" }}{{ end }}{{ end }}' >web.tpl
	web
	leasefs wait web
	before=$(status_of web .generation)
	put a2 b2
	eventually prints a2a2 cat "$MNT"/web/.leasefs/current/{0,59}
	assert prints $((before + 1)) status_of web .generation
}

@test "a file is there only while it is written, also after a new worker and a new daemon" {
	kv_put kv/pair a=a1 b=
	printf %s '{{ with secret "kv/pair" }}{{ .Data.data.a | writeToFile "a" "" "" "0400" }}' \
		'{{ with .Data.data.b }}{{ . | writeToFile "b" "" "" "0400" }}{{ end }}{{ end }}' >web.tpl
	web
	leasefs wait web
	generation=$(status_of web .generation) worker=$(worker_pid)
	kill -9 "$worker"
	eventually prints_other_than "$worker" worker_pid
	daemon_stop
	daemon_start
	leasefs wait web
	assert prints $'a\nown' ls "$MNT/web"
	assert prints "$generation" status_of web .generation
	put a2 b2
	assert prints a2b2 cat "$MNT"/web/{a,b}
	put a3 ''
	eventually prints $'a\nown' ls "$MNT/web"
}

@test "a secret chooses no path, owner or mode" {
	kv_put kv/evil "path=$T/chosen" wide=
	echo '{{ with secret "kv/evil" }}{{ "x" | writeToFile .Data.data.path "" "" "0644" }}{{ end }}' >web.tpl
	echo 'task "web" { template { destination = "own", source = "web.tpl" } }' | config
	run -2 leasefs check -c leasefs.hcl
	assert_contains "$output" 'web.tpl:1:37: writeToFile: the path must be known when the configuration loads'
	echo '{{ if not (secret "kv/evil").Data.data.wide }}{{ "x" | writeToFile "f" "" "" "0400" }}
		{{ else }}{{ "x" | writeToFile "f" "" "" "0444" }}{{ end }}' >web.tpl
	run -1 leasefs render -c leasefs.hcl
	assert_contains "$output" "a secret may not choose a file's owner or mode"
}

@test "a sandbox's renderer makes them, and its notifier copies them with its own rights" {
	kv_put kv/words a=one
	spec box <<-EOT
		template {
		  destination = "own"
		  data        = <<-EOF
		    {{ with secret "kv/words" }}
		    {{ .Data.data.a | writeToFile "/secrets/x" "" "" "0440" }}
		    {{ if eq .Data.data.a "two" }}{{ "no" | writeToFile "secrets/never" "" "" "0440" }}{{ end }}
		    {{ .Data.data.a | writeToFile (print (env "T") "/out/copy") "" "" "0604" "newline" }}{{ end }}
		  EOF
		}
	EOT
	sandbox_daemon_start
	run -0 sandbox_task box sh -c 'cat /mnt/secrets/x; stat -c " %a" /mnt/secrets/x; test ! -e /mnt/secrets/never'
	assert_eq "$output" 'one 440'
	assert prints '604 1000 4' stat -c '%a %u %s' out/copy
	sed -i 's|"" "" "0440"|"daemon" "" "0440"|' box.hcl
	run -2 sandbox_task box true
	assert_contains "$output" "writeToFile's user must be a number"
}

@test "env may name one variable for a template's exact bytes" {
	kv_put kv/words a=$' a#"b\nC=d'
	printf '{{ (secret "kv/words").Data.data.a }}' >web.tpl
	web 'env = "WORD"'
	assert prints $' a#"b\nC=d' leasefs-notify --dir "$MNT/web" -- printenv WORD
	kv_put_json kv/words '{"a": "hidden\u0000"}'
	refute leasefs refresh web
	assert prints 'WORD: the file holds a NUL byte, which no environment can' status_of web '.files[0].error'
}
