# What convert makes of its input, with no server.
# seconds: 5
load lib/harness

SEEDS=$REPO/tests/fuzz/corpus/convert

# convert FILE: into out.hcl, which must pass check, and notes.
convert() {
	leasefs convert --task app "$1" >out.hcl 2>notes
	leasefs check -c out.hcl
}

# settings: those of out.hcl, on one line.
settings() {
	grep -v '^ *#' out.hcl | tr -s ' \n' ' '
}

# noted TEXT: both on standard error and in a comment.
noted() {
	assert mentions "$1" cat notes
	assert_contains "$(sed -n 's/^ *# //p' out.hcl | tr '\n' ' ')" "$1"
}

# refused MESSAGE: standard input is.
refused() {
	run -2 --separate-stderr leasefs convert -
	assert_eq "$output" ''
	# shellcheck disable=SC2154
	assert_contains "$stderr" "$1"
	refute_contains "$stderr" SECRET
}

@test "HCL, JSON and files as editors save them give one configuration" {
	convert "$SEEDS/agent.hcl"
	expected=$(settings)
	assert mentions '  # For the database.' cat out.hcl
	assert_contains "$expected" 'ca_cert = "/etc/vault/ca.pem" tls_skip_verify = false retry { max_backoff = "1m" }'
	assert_contains "$expected" 'auth "kubernetes" { mount = "clusters/a" role = "web" }'
	assert_contains "$expected" 'wait = "2s:8s" change_script { command = "systemctl" args = ["reload", "web"] timeout = "1m"'
	sed 's/$/\r/' "$SEEDS/agent.hcl" | iconv -t UTF-16 >windows.hcl
	for file in "$SEEDS/agent.json" "$SEEDS/labels.json" windows.hcl; do
		convert "$file"
		assert prints "$expected" settings
	done
}

@test "consul-template's servers, defaults and exec move" {
	convert "$SEEDS/consul-template.hcl"
	assert mentions 'consul { address = "https://consul.test:8501" ca_cert = "/etc/consul/ca.pem" }' settings
	assert mentions 'auth "token" { file = "/run/token" }' settings
	assert mentions 'kill_signal = "SIGINT"' settings
	assert mentions 'change_mode = "signal" change_signal = "SIGHUP" splay = "3s" wait = "5s:10s"' settings
	assert mentions 'left_delimiter = "<<"' settings
	assert mentions "leasefs run -c app.leasefs.hcl -- /bin/sh -c 'haproxy -f /etc/haproxy.cfg'" cat out.hcl
	noted 'consul.token cannot move'

	echo 'template { destination = "/a", contents = "{{ key `a` }}{{ env `B` }}{{ secret `c` }}" }' >bare.hcl
	VAULT_ADDR=http://127.0.0.1:1 convert bare.hcl
	assert mentions 'vault { address = "${VAULT_ADDR}" } consul { }' settings
	refute mentions systemctl cat out.hcl

	echo 'template { destination = "/a", contents = "{{ secretOrNil `c` }}" }' >optional.hcl
	VAULT_ADDR=http://127.0.0.1:1 convert optional.hcl
	assert mentions 'vault { address = "${VAULT_ADDR}" }' settings
}

@test "what cannot move is a comment and a message, and no credential is in either" {
	VAULT_ADDR=http://127.0.0.1:1 convert "$SEEDS/left.hcl"
	for name in listener cache exit_after_auth vault.token vault.address 'odd\x0akey' \
		auto_auth.method.config.secret_key template_config.static_secret_render_interval backup; do
		noted "$name cannot move"
	done
	noted 'the sink is wrapped or encrypted'
	noted 'function "plugin" is not supported'
	noted 'another block writes the same file'
	noted 'its path is one of Windows'
	noted 'perms has no leading zero'
	assert mentions 'moved 2 of 7' cat notes
	assert mentions '#   copy_to     = "/etc/plugin"' cat out.hcl
	refute grep SECRET out.hcl notes
	refute mentions /run/wrapped settings
}

@test "each login moves, and one that cannot takes its sink with it" {
	login() {
		echo "vault { address = \"http://127.0.0.1:1\" } auto_auth { method $1
			sink \"file\" { config = { path = \"/t\" } } } template { destination = \"/a\", contents = \"a\" }" >in.hcl
		convert in.hcl
	}
	login '"approle" { config { role_id_file_path = "/r", secret_id_file_path = "/s", secret_id_response_wrapping_path = "p" } }'
	assert mentions 'role_id_file = "/r" secret_id_file = "/s" secret_id_wrapped = true' settings
	noted 'Put it back'
	login '"jwt" { namespace = "n", config { role = "r", path = "/j", remove_jwt_after_reading = false } }'
	assert_match "$(settings)" 'namespace = "n".*auth "jwt" \{ role = "r" file = "/j" \}'
	assert prints 1 count_lines notes
	login '"cert" { config { name = "n", client_cert = "/c", client_key = "/k" } }'
	assert_match "$(settings)" 'client_cert = "/c" client_key = "/k".*auth "cert" \{ name = "n" \}'
	login '"aws" { config { type = "iam", role = "r", region = "eu-west-1", header_value = "h" } }'
	assert mentions 'auth "aws" { role = "r" region = "eu-west-1" header_value = "h" }' settings
	for method in '"gcp" { config { role = "r" } }' '"aws" { config { type = "ec2", role = "r" } }' \
		'"kubernetes" { wrap_ttl = "1m", config { role = "r" } }' '"kubernetes" {}'; do
		login "$method"
		noted 'the login cannot move'
		noted 'a sink needs a login that moves'
		refute mentions token settings
	done
}

@test "a source is checked if it is there, and kept if it is not" {
	echo 'template { source = "a.tpl", destination = "/a" }' >in.hcl
	leasefs convert in.hcl >out.hcl 2>notes
	noted 'this template was not checked: a.tpl: No such file'
	assert mentions 'source = "a.tpl"' settings
	echo '{{ nonsense }}' >a.tpl
	run -1 leasefs convert in.hcl
	assert_contains "$output" 'a.tpl:1:4: unknown function'
	assert_contains "$output" 'nothing to start'
}

@test "bad input is refused at its place, without its value" {
	refused 'standard input:1:17: this string has no closing quote' <<<'vault { token = "SECRET }'
	refused ':1:20: perms must be a mode' <<<'template { perms = "SECRET" }'
	refused ':1:27: tls_skip_verify must be true or false' <<<'vault { tls_skip_verify = "SECRET" }'
	refused 'template must be a block' <<<'template = "SECRET"'
	refused 'command must be a string' <<<'template { command = [["SECRET"]] }'
	refused 'wait must be a duration' <<<'template { wait = "9s:1s" }'
	run -2 leasefs convert absent.hcl
	assert_contains "$output" 'absent.hcl: No such file'
	run -2 leasefs convert --task 'a b' -
	run -1 leasefs convert /dev/null
}
