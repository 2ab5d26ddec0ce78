# The notifier and real leases: what is revoked when, and what it does when secrets are lacking.
# seconds: 65
# shellcheck disable=SC2016 # the tasks' scripts are for their own shells
load lib/harness

setup_file() {
	vault_start
	postgres_start
	db_role app 1h 2h
	db_role brief 4s 1h
	vault_pki web
}

# db_config ROLE [SETTING...]
db_config() {
	config <<-EOT
		task "web" {
		  kill_timeout = "1s"
		  secret "db" {
		    path  = "database/creds/$1"
		    splay = "0s"
		    $(printf '%s\n' "${@:2}")
		  }
		}
	EOT
}

ENV='env = { PGUSER = "username", PGPASSWORD = "password" }'

after_each() {
	[[ ! -e $T/daemon.pid ]] || gone daemon || daemon_stop --revoke
}

@test "the lease is revoked however the command ends" {
	db_config app "$ENV"
	for ending in 'exit 0:0' 'exit 42:42' 'kill -9 $$:137'; do
		run "-${ending#*:}" leasefs run -c leasefs.hcl -- sh -c "psql -XAtqwc 'select 1'; ${ending%:*}"
		assert_eq "$output" 1
		eventually prints 0 live_leases
	done
}

@test "a task that takes its time over SIGTERM keeps its secrets until it exits" {
	db_config app
	cat >task <<-'EOT'
		trap 'sleep 3; cd "$LEASEFS_DIR/db"
			PGUSER=$(cat username) PGPASSWORD=$(cat password) psql -XAtqwc "select 1" && exit 7' TERM
		touch up
		sleep 600 & wait
	EOT
	task_start web sh task
	eventually test -e up
	stop web
	assert_eq "$status" 7
	eventually prints 0 live_leases
}

@test "rotate revokes a signalled task's old lease only after the signal" {
	db_config app 'change_mode = "signal"' 'change_signal = "SIGHUP"'
	task_start web sh -c 'touch up; until [ -e go ]; do sleep 0.1; done
		trap "touch signalled" HUP; while :; do sleep 1 & wait; done'
	eventually test -e up
	old=$(lease_ids)
	leasefs rotate web
	consistently -t 6 prints 2 live_leases
	touch go
	eventually test -e signalled
	eventually prints 1 live_leases
	assert prints_other_than "$old" lease_ids
	assert alive web
}

@test "certificate, key and CA give one issuance and one signal, after all have changed" {
	{
		echo 'task "web" {'
		for field in certificate private_key issuing_ca; do
			cat <<-EOT
				template {
				  destination   = "$field"
				  data          = "{{ with secret \"pki/issue/web\" \"common_name=web\" }}{{ .Data.$field }}{{ end }}"
				  change_mode   = "signal"
				  change_signal = "SIGHUP"
				  splay         = "0s"
				}
			EOT
		done
		echo '}'
	} | config
	cat >task <<-'EOT'
		look() {
			key=$(openssl pkey -pubout <"$LEASEFS_DIR/private_key")
			[ "$key" = "$(openssl x509 -noout -pubkey <"$LEASEFS_DIR/certificate")" ] || key=mismatch
			echo $key >>keys
		}
		trap look HUP
		look
		while :; do sleep 1 & wait; done
	EOT
	task_start web sh task
	eventually prints 1 count_lines keys
	before=$(vault_api LIST pki/certs | jq '.data.keys | length')
	leasefs rotate web
	eventually prints 2 count_lines keys
	consistently prints 2 count_lines keys PUBLIC
	assert_ne "$(head -n 1 keys)" "$(tail -n 1 keys)"
	assert_eq "$(vault_api LIST pki/certs | jq '.data.keys | length')" $((before + 1))
}

@test "a lost directory ends the task only once the lease in its environment has ended" {
	db_config brief "$ENV"
	daemon_start
	notifier_start web db-task "$T/logins"
	# Past the end that the notifier first read, so that it must have followed the renewals.
	eventually at_least 30 login_successes logins
	daemon_stop
	await_exit web
	assert_eq "$status" 125
	eventually grep -q 'a lease in its environment has ended' web.log
	assert prints 1 task_starts logins
	assert gone "$(task_pid logins)"
}

@test "a withheld file stops the task, with 125" {
	kv_put kv/fading value=one
	config <<-EOT
		task "web" {
		  refresh_interval = "1s"
		  max_stale        = "1s"
		  secret "app" { path = "kv/fading" }
		}
	EOT
	task_start web sh -c 'echo $$ >task.pid; exec sleep 600'
	eventually test -s task.pid
	kv_delete kv/fading
	await_exit web
	assert_eq "$status" 125
	eventually grep -q 'app/value is withheld past max_stale' web.log
	assert gone task
}

@test "missing secrets give 125, with each file and secret and the cause" {
	kv_put kv/present value=one
	config <<-EOT
		task "web" {
		  startup_timeout = "3s"
		  secret "fine"    { path = "kv/present" }
		  secret "absent"  { path = "kv/nothing" }
		  secret "refused" { path = "sys/auth" }
		}
	EOT
	daemon_start
	for starter in "leasefs-notify --dir $MNT/web" 'leasefs run -c leasefs.hcl'; do
		# shellcheck disable=SC2086
		run -125 $starter -- touch started
		assert_match "${lines[*]}" 'waiting for vault secret .*is not ready after 3s'
		assert_match "$output" 'vault secret kv/(data/)?nothing \(missing: '
		assert_match "$output" 'vault secret sys/auth \(denied: .*permission denied'
		assert_contains "$output" 'file absent (missing'
		assert_contains "$output" 'file refused (denied'
		refute_contains "$output" present
		refute test -e started
	done
}

@test "a secret that is created during the wait starts the task" {
	config <<-EOT
		task "web" {
		  secret "app" {
		    path = "kv/late"
		    env  = { VALUE = "value" }
		  }
		}
	EOT
	daemon_start
	notifier_start web sh -c 'echo "$VALUE" >started'
	eventually grep -q 'waiting for vault secret kv/.*late' web.log
	kv_put kv/late value=here
	await_exit web
	assert_eq "$status $(<started)" '0 here'
}
