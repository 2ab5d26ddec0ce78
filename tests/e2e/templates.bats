# Templates through the real mount.
# seconds: 60
# shellcheck disable=SC2016 # the backquotes and dollars are the templates'
load lib/harness

setup_file() {
	vault_start
	postgres_start
	vault_pki web
}

# template DESTINATION TEXT [ATTRIBUTE...]: prints a block.
template() {
	printf 'template {\n destination = "%s"\n data = <<EOT\n%s\nEOT\n splay = "0s"\n' "$1" "$2"
	printf ' %s\n' "${@:3}" '}'
}

# task NAME: standard input as a task that polls every second.
task() {
	printf 'task "%s" {\n refresh_interval = "1s"\n startup_timeout = "%s"\n' "$1" "${2:-20s}"
	cat
	echo '}'
}

serve() {
	task web | config
	daemon_start
	leasefs wait web
}

file_of() {
	status_of "${TASK:-web}" ".files[] | select(.path == \"$1\") | .$2"
}

# A task that logs its PW at each start.
start_logger() {
	notifier_start web sh -c 'echo "$PW" >>starts; exec sleep 600'
	eventually prints 1 count_lines starts
}

@test "an absent field is named, and there is no file and no task" {
	kv_put kv/only-a a=MARKER
	{
		template b '{{ with secret "kv/only-a" }}{{ .Data.data.b }}{{ end }}'
		template v1 '{{ with secret "kv/only-a" }}{{ .Data.password }}{{ end }}'
	} | task web 2s | config
	run -125 leasefs run -c leasefs.hcl -- touch started
	assert_match "$output" 'leasefs.hcl:7:33: no field "b"; the fields are a'
	assert_contains "$output" .Data.data.password
	refute_contains "$output" MARKER
	refute test -e started

	daemon_start
	eventually prints failed file_of b state
	assert prints "" ls "$MNT/web"
	run -1 cat "$MNT/web/b"
	assert_contains "$output" "Bad message"
}

@test "a KV v2 path is one secret with or without data/, and metadata/ goes through" {
	kv_put kv/dataface/x k=face
	{
		template short '{{ (secret "kv/dataface/x").Data.data.k }}'
		template long '{{ (secret "kv/data/dataface/x").Data.data.k }}'
		template meta '{{ (secret "kv/metadata/dataface/x").Data.current_version }}'
	} | serve
	assert prints $'face\nface\n1' cat "$MNT"/web/{short,long,meta}
	assert prints 2 status_of web '.secrets | length'
}

@test "decoded bytes and whole numbers reach the file as they are" {
	template out '{{ base64Decode "AP8KDQA=" }}{{ (parseJSON "{\"a\":2592000}").a }}' | serve
	assert cmp "$MNT/web/out" <(printf '\0\377\n\r\0002592000\n')
}

@test "a certificate and its key in two templates are one issuance, in any order of arguments" {
	local a='"pki/issue/web" "common_name=a.test" "ttl=1h"' b='"pki/issue/web" "ttl=1h" "common_name=a.test"'
	local before
	before=$(vault_api LIST pki/certs | jq '.data.keys | length')
	{
		template tls.crt "{{ with pkiCert $a }}{{ .Cert }}{{ end -}}"
		template tls.key "{{ with pkiCert $b }}{{ .Data.Key }}{{ end -}}"
		template ca.crt "{{ with pkiCert $b }}{{ .CA }}{{ range .CAChain }}{{ . }}{{ end }}{{ end -}}"
		template same.crt "{{ with secret $b }}{{ .Data.certificate }}{{ end }}"
		template same.key "{{ with secret $a }}{{ .Data.private_key }}{{ end }}"
		template other.crt '{{ (pkiCert "pki/issue/web" "common_name=b.test" "format=pem_bundle").Cert -}}'
	} | serve
	cd "$MNT/web"
	assert_eq "$(openssl x509 -in tls.crt -noout -pubkey)" "$(openssl pkey -in tls.key -pubout)"
	assert cmp tls.crt same.crt
	assert cmp tls.key same.key
	assert cmp ca.crt <(cat "$VAULT_DIR/ca.pem"{,})
	assert mentions b.test openssl x509 -in other.crt -noout -subject
	assert prints 1 grep -c BEGIN other.crt
	assert_eq "$(vault_api LIST pki/certs | jq '.data.keys | length')" $((before + 2))
}

@test "two templates and a secret block share one lease" {
	db_role shared 1h 1h
	{
		template user '{{ (secret "database/creds/shared").Data.username -}}'
		template password '{{ (secret "/database/creds/shared").Data.password -}}'
		echo 'secret "db" { path = "database/creds/shared" }'
	} | serve
	assert cmp "$MNT/web/user" "$MNT/web/db/username"
	assert can_log_in "$(<"$MNT/web/user")" "$(<"$MNT/web/password")"
	assert prints 1 minted_users shared
}

@test "a new KV version with the same content, and the passing time, change nothing" {
	local before
	db_role polled 1h 1h
	kv_put kv/polled pw=one
	{
		template app.env '# {{ timestamp "15:04:05.000" }}
			PW={{ (secret "kv/polled").Data.data.pw }}
			PGUSER={{ (secret "database/creds/polled").Data.username }}' 'env = true'
		template version '{{ (secret "kv/polled").Data.metadata.version }}' 'change_mode = "noop"'
	} | serve
	start_logger
	before=$(stat -c '%y %i' "$MNT/web/app.env")
	kv_put kv/polled pw=one
	eventually prints 2 cat "$MNT/web/version"
	consistently prints "$before" stat -c '%y %i' "$MNT/web/app.env"
	assert prints one cat starts

	kv_put kv/polled pw=two
	eventually prints $'one\ntwo' cat starts
	assert prints 1 minted_users polled
}

or_default() {
	template out "{{ with secretOrNil \"$1\" }}{{ .Data.data.v }}{{ else }}default{{ end }}"
}

@test "secretOrNil gives the default until the secret exists" {
	or_default kv/later | serve
	assert prints default cat "$MNT/web/out"
	assert prints fresh status_of web .state
	kv_put kv/later v=value
	eventually prints value cat "$MNT/web/out"
}

@test "neither a 403 nor a 503 selects secretOrNil's default" {
	or_default forbidden/x | task web 2s | config
	run -125 leasefs run -c leasefs.hcl -- true
	assert_contains "$output" 403

	or_default kv/sealed | task web 2s | config
	vault_seal
	run leasefs run -c leasefs.hcl -- true
	vault_unseal
	assert_eq "$status" 125
	assert_match "$output" '503|sealed'
}

@test "a path may come from a secret, and a secret that is no longer used is let go" {
	db_role first 4s 1h
	db_role second 1h 1h
	db_role never 1h 1h
	kv_put kv/choice role=first
	template user '{{ with (secret "kv/choice").Data.data -}}
		{{ if .role }}{{ (secret (print "database/creds/" .role)).Data.username }}
		{{- else }}{{ secret "database/creds/never" }}{{ end }}{{ end }}' | serve
	assert mentions first cat "$MNT/web/user"
	kv_put kv/choice role=second
	eventually mentions second cat "$MNT/web/user"
	eventually -t 30 prints 0 live_leases database/creds/first
	assert prints 2 status_of web '.secrets | length'
	assert prints 0 minted_users never
}

@test "an error while running keeps the file and the environment, and notifies nobody" {
	local fault
	kv_put kv/running pw=good n=1
	template app.env '{{ with (secret "kv/running").Data.data -}}
		PW={{ .pw }}
		N={{ parseInt .n }}{{ end }}' 'env = true' | serve
	start_logger
	for fault in 'pw=MARKER#x n=1:toJSON' 'pw=MARKER n=MARKER:parseInt' 'n=1:no field'; do
		# shellcheck disable=SC2086
		kv_put kv/running ${fault%:*}
		eventually mentions "${fault#*:}" file_of app.env error
		assert prints stale file_of app.env state
		assert mentions PW=good cat "$MNT/web/app.env"
		assert mentions good cat "$MNT/web/.leasefs/env"
		leasefs status --json >>said
	done
	refute grep MARKER said daemon.log web.log
	kv_put kv/running pw=better n=1
	eventually prints $'good\nbetter' cat starts
	assert prints fresh file_of app.env state
}

@test "the last variable of a name wins across templates, and once keeps the first rendering" {
	kv_put kv/once v=1
	{
		template z.env $'A=first\nB=kept' 'env = true'
		template a.env 'A=[[ "last" ]] # {{ x }}' 'env = "true"' 'left_delimiter = "[["' 'right_delimiter = "]]"'
		template once '{{ (secret "kv/once").Data.data.v }}' 'once = true'
		template again '{{ (secret "kv/once").Data.data.v }}'
	} | serve
	assert prints "last kept" leasefs-notify --dir "$MNT/web" -- sh -c 'echo "$A $B"'
	kv_put kv/once v=2
	eventually prints 2 cat "$MNT/web/again"
	assert prints 1 cat "$MNT/web/once"
}

@test "file follows the host's file, and templates never see the daemon's environment" {
	echo one >host
	template out "{{ file \"$T/host\" }}[{{ env \"T\" }}{{ envOrDefault \"VAULT_TOKEN\" \"\" }}]" | serve
	assert prints $'one\n[]' cat "$MNT/web/out"
	echo two >host
	eventually prints $'two\n[]' cat "$MNT/web/out"
}

@test "runaway templates stop at the limits, while another task goes on" {
	kv_put kv/calm v=1
	{
		template out '{{ range loop 99999999999 }}{{ end }}' | task loops
		template out '{{ define "a" }}{{ template "a" }}{{ end }}{{ template "a" }}' | task recurses
		template out '{{ range 99 }}{{ indent 999999 "x" }}{{ end }}' | task floods
		template out '{{ indent 999999 "x" | regexMatch " *[yz]" }}' | task spins
		template out '{{ range 5000 }}{{ secret (print "kv/n" .) }}{{ end }}' | task hoards
		template out '{{ (secret "kv/calm").Data.data.v }}' | task web
	} | config
	daemon_start
	leasefs wait web
	kv_put kv/calm v=2
	eventually prints 2 cat "$MNT/web/out"
	TASK=loops eventually mentions "limit of 1,000,000 steps" file_of out error
	TASK=recurses eventually mentions "limit of 64" file_of out error
	TASK=floods eventually mentions "limit of 8 MiB" file_of out error
	TASK=spins eventually mentions "limit of 5000 ms" file_of out error
	TASK=hoards eventually mentions "limit of 4096" file_of out error
}

@test "a configuration as people save it gives the clean one's files" {
	local edit
	kv_put kv/saved pw='p#w'
	cat >clean.hcl <<-'END'
		task "web" {
		  template {
		    destination = "secrets/app.env"
		    env = true
		    perms = "0600"
		    data = <<-EOT
		      {{ with secret "kv/saved" -}}
		      PW={{ .Data.data.pw | toJSON }}
		      {{- end }}
		    EOT
		  }
		}
	END
	show() {
		leasefs run -c "$1" -- sh -c 'cd "$LEASEFS_DIR" && stat -c %a app.env && cat -v app.env && echo "$PW"'
	}
	for edit in '' 's/$/\r/' '1s/^/\xef\xbb\xbf/' 's/  /\t/g' 's/"0600"/600/' 's/true/"true",/'; do
		sed "$edit" clean.hcl | head -c -1 >saved.hcl
		assert prints $'600\nPW="p#w"\np#w' show saved.hcl
	done
}

@test "the examples in the docs render" {
	local page
	db_role app 1h 1h
	kv_put kv/app key=k
	for page in templates migrating; do
		awk -v page=$page '/^```/ { file = $0 == "```hcl" ? page NR ".hcl" : ""; next }
			file { print >file }' "$REPO/docs/$page.md"
	done
	sed -i -e '1i task "web" {' -e '$a }' templates*.hcl
	for page in *.hcl; do leasefs render -c "$page"; done >rendered
	assert grep -q '^PGUSER="v-' rendered
	assert grep -q '^API_KEY="k"' rendered
	assert grep -q 'PRIVATE KEY' rendered
}
