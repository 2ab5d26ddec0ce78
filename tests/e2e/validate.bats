# A new value is checked before any reader sees it.
# seconds: 60
# shellcheck disable=SC2016 # the commands are for their own shells
load lib/harness

setup_file() {
	vault_start
	postgres_start
	db_role app 1h 2h
	db_role brief 8s 8s
	vault_pki web
}

before_each() {
	chmod 755 "$T"
	leasefs store put a value=good-1
	leasefs store put b value=good-1
}

# block NAME [SETTING...]: a file of that name with that local secret, which must start with "good".
block() {
	cat <<-EOT
		template {
		  destination = "$1"
		  data        = "{{ with secret \"$1\" }}{{ .Data.value }}{{ end }}"
		  change_mode = "noop"
		  validate {
		    command = "sh"
		    args    = ["-c", "echo $1 >>$T/checks; cat $1; ${CHECK:-grep -q ^good $1}"]
		    timeout = "${TIMEOUT:-10s}"
		  }
		  $(printf '%s\n' "${@:2}")
		}
	EOT
}

# web BLOCK...
web() {
	unset VAULT_ADDR VAULT_TOKEN
	printf '%s\n' 'task "web" {' "$@" '}' | config
}

notifier() {
	background notifier leasefs-notify --dir "$MNT/web"
	eventually prints true status_of web .applied
}

rejected() {
	status_of web '[.rejected[].block] | join(" ")'
}

# nginx_conf WORD: it answers with WORD, and "broken" makes a file that nginx refuses.
nginx_conf() {
	local directive=return
	[[ $1 != broken ]] || directive=retrun
	kv_put secret/nginx directive="$directive" word="$1"
}

serial() {
	openssl s_client -connect 127.0.0.1:8443 </dev/null 2>/dev/null | openssl x509 -noout -serial
}

fetch() {
	curl -fsS -m 10 --cacert "$VAULT_DIR/ca.pem" --resolve web.test:8443:127.0.0.1 https://web.test:8443/
}

handshakes() {
	while [[ ! -e enough ]]; do
		fetch || echo failed
	done
}

@test "nginx gets a broken configuration and then two certificates, and no handshake fails" {
	nginx_conf first
	cat >nginx.tpl <<-EOT
		pid $T/nginx.pid;
		error_log stderr;
		daemon off;
		events {}
		http {
		  access_log off;
		  $(for kind in client_body proxy fastcgi uwsgi scgi; do echo "${kind}_temp_path $T/$kind;"; done)
		  server {
		    listen 127.0.0.1:8443 ssl;
		    ssl_certificate tls/certificate;
		    ssl_certificate_key tls/private_key;
		    {{ with secret "secret/data/nginx" }}{{ .Data.data.directive }} 200 "{{ .Data.data.word }}\n";{{ end }}
		  }
		}
	EOT
	local checked='change_mode = "signal"
		splay = "0s"
		validate {
		  command = "nginx"
		  args    = ["-t", "-e", "stderr", "-p", ".", "-c", "nginx.conf"]
		}'
	config <<-EOT
		task "web" {
		  template {
		    destination = "nginx.conf"
		    source      = "nginx.tpl"
		    $checked
		  }
		  secret "tls" {
		    path   = "pki/issue/web"
		    params = { common_name = "web.test" }
		    $checked
		  }
		}
	EOT
	daemon_start
	notifier_start web nginx -e stderr -p "$MNT/web" -c nginx.conf
	eventually prints first fetch
	background client handshakes

	nginx_conf broken
	run -1 leasefs refresh web
	assert_contains "$output" 'nginx.conf: rejected: validate of nginx.conf failed, with exit code 1'
	for _ in 1 2; do
		old=$(serial)
		leasefs rotate web --block tls
		eventually prints_other_than "$old" serial
		assert prints "$(openssl x509 -noout -serial <"$MNT/web/tls/certificate")" serial
	done
	run -1 leasefs status --check
	assert_contains "$output" 'nginx.conf: rejected'
	assert prints nginx.conf rejected
	assert prints stale status_of web '.files[] | select(.path == "nginx.conf").state'

	nginx_conf mended
	leasefs refresh web
	eventually mentions mended cat client.log
	leasefs status --check
	touch enough
	await_exit client
	assert prints $'first\nmended' sort -u client.log
}

@test "readers see the last good file while the command runs, and its output stays out of the daemon" {
	web "$(CHECK="while [ -e $T/gate ]; do sleep 0.05; done; grep -q ^good a" block a)" 'group = "4321"'
	daemon_start
	notifier
	touch gate
	leasefs store put a value=hush-hush
	eventually test -s checks
	candidate=$MNT/web/.leasefs/$(status_of web .candidate)
	assert prints hush-hush cat "$candidate/a"
	assert prints good-1 as_user 4321 cat "$MNT/web/a"
	run -1 as_user 4321 cat "$candidate/a"
	assert prints false status_of web .applied
	rm gate
	eventually prints a rejected
	assert prints good-1 cat "$MNT/web/a"
	eventually test ! -e "$candidate"
	assert mentions hush-hush cat notifier.log
	refute_contains "$(leasefs status --json; cat daemon.log)" hush-hush
}

@test "a command that hangs is killed at its timeout" {
	web "$(TIMEOUT=300ms CHECK="echo \$\$ >$T/pid; exec sleep 600" block a)"
	daemon_start
	notifier
	leasefs store put a value=good-2
	eventually prints 'rejected: validate of a ran past its timeout' status_of web '.rejected[].error'
	refute pid_runs "$(<pid)"
	assert prints good-1 cat "$MNT/web/a"
}

@test "without a notifier the first value is shown, and later ones wait for one" {
	web "$(block a)" 'secret "b" { path = "b" }'
	daemon_start
	assert prints good-1 cat "$MNT/web/a"
	leasefs store put a value=good-2
	eventually prints 'a has changed, and no notifier validates it' status_of web .unapplied
	leasefs store put b value=other
	eventually prints other cat "$MNT/web/b/value"
	assert prints good-1 cat "$MNT/web/a"
	notifier
	assert prints good-2 cat "$MNT/web/a"
}

@test "a notifier that does not answer holds up no other block for long" {
	web "$(TIMEOUT=100ms block a)" 'secret "b" { path = "b" }'
	daemon_start
	notifier
	signal STOP notifier
	leasefs store put a value=good-2
	eventually prints_other_than null status_of web .candidate
	leasefs store put b value=other
	eventually prints other cat "$MNT/web/b/value"
	assert prints good-1 cat "$MNT/web/a"
	signal CONT notifier
	eventually prints good-2 cat "$MNT/web/a"
}

@test "under run, a first value that fails is never shown, and the command does not start" {
	leasefs store put a value=bad
	web "$(block a)" 'startup_timeout = "2s"'
	run -125 leasefs run -c leasefs.hcl -- touch started
	assert_contains "$output" 'rejected: validate of a failed'
	assert test ! -e started
	leasefs store put a value=good-2
	run -0 leasefs run -c leasefs.hcl -- sh -c 'grep -qx good-2 "$LEASEFS_DIR/a"'
}

@test "of two blocks that change together, only the one at fault is rejected" {
	web "$(CHECK='! grep -q bad a b' block a)" "$(CHECK='! grep -q bad a b' block b)"
	daemon_start
	leasefs wait web
	leasefs store put a value=good-2
	leasefs store put b value=bad
	run -1 leasefs refresh web
	notifier
	assert prints b rejected
	assert prints good-2good-1 cat "$MNT/web/a" "$MNT/web/b"
}

@test "a file that the same secret changes stays with the one that is rejected" {
	web "$(block a)" 'secret "twin" { path = "a" }'
	daemon_start
	notifier
	leasefs store put a value=bad
	eventually prints 'twin a' rejected
	assert prints good-1 cat "$MNT/web/twin/value"
	leasefs store put a value=good-2
	eventually prints good-2good-2 cat "$MNT/web/a" "$MNT/web/twin/value"
	assert prints '' rejected
}

@test "a rejection outlasts the worker and the daemon, and only refresh tries it again" {
	web "$(CHECK="test -e $T/allowed" block a)"
	daemon_start
	notifier
	sed -i 's/{{ end }}/{{ end }} at {{ timestamp \\"unix\\" }}/' leasefs.hcl
	leasefs reload
	eventually prints a rejected
	worker=$(worker_pid)
	kill -9 "$worker"
	eventually prints_other_than "$worker" worker_pid
	daemon_stop
	daemon_start
	eventually prints true status_of web .applied
	consistently prints 1 count_lines checks
	assert prints a rejected
	assert prints good-1 cat "$MNT/web/a"
	touch allowed
	leasefs refresh web
	assert mentions 'good-1 at ' cat "$MNT/web/a"
}

# never_valid PATH [SETTING...]: no later value of the block "x" passes.
never_valid() {
	config <<-EOT
		task "web" {
		  secret "x" {
		    path        = "$1"
		    change_mode = "noop"
		    validate {
		      command = "sh"
		      args    = ["-c", "echo >>$T/checks; false"]
		    }
		    $(printf '%s\n' "${@:2}")
		  }
		}
	EOT
	daemon_start
	leasefs wait web
	notifier
}

user() {
	cat "$MNT/web/x/username"
}

@test "a rejected lease is tried again before the old one ends, and then published regardless" {
	never_valid database/creds/brief
	old=$(user)
	eventually prints x rejected
	assert prints "$old" user
	eventually prints_other_than "$old" user
	assert prints 2 count_lines checks
	assert can_log_in "$(user)" "$(<"$MNT/web/x/password")"
	assert mentions 'was rejected, but is published' cat daemon.log
}

@test "rotate leaves the last good lease alive, and --revoke-now does not" {
	never_valid database/creds/app
	old=$(user) password=$(<"$MNT/web/x/password")
	run -1 leasefs rotate web
	consistently can_log_in "$old" "$password"
	assert prints "$old" user
	leasefs rotate web --revoke-now
	assert prints_other_than "$old" user
	eventually prints 1 live_leases
	run -2 can_log_in "$old" "$password"
}

@test "a static role's new password is not held back, as the old one is dead" {
	db_static_role fixed 1h
	never_valid database/static-creds/fixed
	vault_write database/rotate-role/fixed
	leasefs refresh web
	assert can_log_in fixed "$(<"$MNT/web/x/password")"
}

@test "the deletion of an optional secret is not held back" {
	kv_put secret/optional username=one
	never_valid secret/optional 'optional = true'
	kv_put secret/optional username=two
	run -1 leasefs refresh web
	assert prints one user
	kv_delete secret/optional
	run -1 leasefs refresh web
	eventually test ! -s "$MNT/web/x/username"
	run -1 user
	assert prints '' rejected
}

@test "a last good value is not shown to a user whom a reload lets in" {
	web "$(block a)"
	daemon_start
	notifier
	leasefs store put a value=bad
	eventually prints a rejected
	web "$(block a 'uid = 4321')"
	leasefs reload
	eventually prints failed status_of web .state
	run -1 as_user 4321 cat "$MNT/web/a"
	run -1 cat "$MNT/web/.leasefs/current/a"
}

@test "only the task's user and root can answer" {
	web "$(block a)" 'user = "4320"' 'group = "4321"'
	daemon_start
	leasefs wait web
	cp "$(command -v leasefs-notify)" .
	background stranger as_user 4321 ./leasefs-notify --dir "$MNT/web"
	eventually mentions 'does not report' status_of web '.notes[]'
	leasefs store put a value=good-2
	eventually prints 'a has changed, and no notifier validates it' status_of web .unapplied
	assert prints good-1 cat "$MNT/web/a"
	install -m 666 /dev/null checks
	background own as_user 4320 ./leasefs-notify --dir "$MNT/web"
	eventually prints good-2 cat "$MNT/web/a"
}
