#!/usr/bin/env bats
# seconds: 35
# Marker values go into secrets and tokens, and must turn up nowhere but in the task's files.
load lib/harness
load lib/tls

setup_file() {
	vault_start_tls
	postgres_start
	db_role app 4s 1h
	vault_pki web
}

after_each() {
	vault_unseal
}

# mark [VALUE]: notes a new marker, or VALUE, in $T/markers, and prints it. A part of it is noted,
# since the allocator overwrites the start of what is freed, and so are its three base64 forms.
mark() {
	local value=${1:-marker$(random_word)$(random_word)} skip
	printf '%s\n' "${value: -16}" >>"$T/markers"
	for skip in 0 1 2; do
		printf %s "${value: -15-skip:15}" | base64 >>"$T/markers"
	done
	printf %s "$value"
}

# A task with its own login and every kind of secret, and one whose secrets all fail.
write_tasks() {
	kv_put kv/app "key=$(mark)"
	kv_put kv1/app "key=$(mark)"
	mark | leasefs store put app key=-
	leasefs store generate session key --ttl 2s
	mark "$(vault_token app)" >token
	mark >bad-token
	vault_approle batch
	mark "$(<batch.secret_id)" >/dev/null
	# How the token that this login obtains will start.
	echo hvs.CAES >>markers
	cat >tasks.hcl <<-EOT
		task "web" {
		  refresh_interval = "1s"
		  vault {
		    auth "token" { file = "$T/token" }
		  }
		  secret "db" {
		    path = "database/creds/app"
		    env  = { PGPASSWORD = "password" }
		  }
		  secret "app" { path = "kv/app" }
		  secret "tls" {
		    path   = "pki/issue/web"
		    params = { common_name = "web" }
		  }
		  secret "own" {
		    provider = "local"
		    path     = "app"
		  }
		  secret "session" {
		    provider = "local"
		    path     = "session"
		  }
		  template {
		    destination = "app.env"
		    env         = true
		    data        = "{{ with secret \"kv1/app\" }}KEY={{ .Data.key | toJSON }}{{ end }}"
		  }
		}
		task "batch" {
		  $(approle_config batch)
		  secret "db" { path = "database/creds/app" }
		}
		task "refused" {
		  vault {
		    auth "token" { file = "$T/bad-token" }
		  }
		  secret "app" { path = "kv/app" }
		}
	EOT
	local n=0 action
	for action in '.Data.key | parseInt' '.Data.key | parseJSON' '.Data.key.x' .Data.absent \
		'regexMatch (print "(" .Data.key) ""' 'index .Data .Data.key' 'add 1 .Data.key' \
		'.Data.key | base64Decode | parseBool' 'mustEnv .Data.key' 'file .Data.key'; do
		n=$((n + 1))
		cat <<-EOT
			task "faulty$n" {
			  vault {
			    auth "token" { file = "$T/token" }
			  }
			  template {
			    destination = "out"
			    data        = <<-END
			      {{ with secret "kv1/app" }}{{ $action }}{{ end }}
			    END
			  }
			}
		EOT
	done >>tasks.hcl
}

mark_minted() {
	mark "$(<"$MNT/web/db/password")"
	mark "$(<"$MNT/web/session/key")"
	# The rest of an EC key's first line is the same in every key.
	mark "$(sed -n 2p "$MNT/web/tls/private_key" | cut -c 11-50)"
} >/dev/null

# observe: appends all that an operator or another user can see to $T/seen.
observe() {
	leasefs status --json
	leasefs status || true
	curl -fsS http://127.0.0.1:9463/metrics
	cat "$MNT"/*/.leasefs/{status.json,current/.manifest.json} || true
	ps -eww -o args
	cp -r --backup=numbered "$LEASEFS_STATE_DIR/"{state,store,keyring} "$T/copies"
} >>"$T/seen" 2>&1

# is_clean PID...: no marker is in their memory.
is_clean() {
	memory-scan markers "$@"
	(($? == 1))
}

# Fetches, renewals, a change, a rotation and template errors.
drive() {
	mkdir copies
	config <<-EOT
		log_level       = "debug"
		audit_log       = "$T/audit.log"
		metrics_address = "127.0.0.1:9463"
	EOT
	write_tasks
	VAULT_ADDR=https://127.0.0.1:8443 VAULT_CACERT=$TLS/ca.pem daemon_start
	leasefs task add tasks.hcl
	leasefs wait web
	leasefs wait batch
	notifier_start web sleep 1000
	mark_minted
	eventually grep -q '"event":"renew","task":"web","provider":"vault"' audit.log
	kv_put kv/app "key=$(mark)"
	leasefs rotate web
	leasefs refresh web
	mark_minted
	observe
}

@test "no marker shows in logs, status, metrics, the audit log, command lines or the state" {
	mark "$VAULT_TOKEN" >/dev/null
	drive
	for task in refused faulty{1..10}; do
		refute leasefs wait "$task" --timeout 100ms &>>seen
		refute leasefs render -c tasks.hcl --task "$task" &>>seen
	done
	leasefs doctor -c tasks.hcl &>>seen || true
	vault_seal
	eventually prints_other_than fresh status_of web .state
	observe
	vault_unseal
	signal KILL "$(worker_pid)"
	eventually prints fresh status_of web .state
	mark_minted
	observe
	assert grep -qFf markers "$MNT/web/app.env"
	daemon_stop --revoke
	refute grep -raFf markers seen ./*.log copies "$LEASEFS_STATE_DIR"
}

@test "after task rm, no marker is left in any of the daemon's processes" {
	use_plain_build
	# The host's own token would rightly stay.
	unset VAULT_TOKEN
	drive
	keeper=$(keeper_pid)
	mapfile -t children < <(pgrep -P "$keeper")
	assert_contains " ${children[*]} " " $(worker_pid) "
	assert memory-scan markers "$(worker_pid)" >/dev/null
	stop web
	for task in web batch refused faulty{1..10}; do leasefs task rm "$task"; done
	eventually is_clean "$keeper" "${children[@]}"
}

@test "a value that a template gives as a file's name does not stay in the keeper" {
	use_plain_build
	kv_put kv/name "key=/$(mark)"
	config </dev/null
	cat >tasks.hcl <<-'EOT'
		task "web" {
		  template {
		    destination = "out"
		    data        = "{{ with secret \"kv/name\" }}{{ file .Data.data.key }}{{ end }}"
		  }
		}
	EOT
	daemon_start
	leasefs task add tasks.hcl
	eventually grep -q 'not shown): No such file' daemon.log
	assert memory-scan markers "$(worker_pid)" >/dev/null
	leasefs task rm web
	eventually is_clean "$(keeper_pid)"
}
