# A restart_group across two daemons, a and b, whose lock is a Nomad Variable's.
# seconds: 100
load lib/harness
load lib/sandbox

setup_file() {
	vault_start
	postgres_start
	db_role brief 12s 12s
	nomad_start --server-only
	GROUP=any host_config a "$KV"
	nomad_rights "$T/a/leasefs.hcl" | nomad_token host >"$T/token"
}

before_each() {
	GROUP=group$BATS_TEST_NUMBER
	cp "$FILE_DIR/token" "$T/token"
	kv_put kv/app word=one
}

after_each() {
	signal CONT nomad
	rm -f "$T"/?/gate
}

KV='path = "kv/app", env = { PGUSER = "word" }'
LEASE='path = "database/creds/brief", env = { PGUSER = "username", PGPASSWORD = "password" }'

# on HOST COMMAND...
on() {
	LEASEFS_STATE_DIR=$T/$1/state MNT=$T/$1/mnt in_scope "$T/$1" "${@:2}"
}

# host_config HOST SECRET
host_config() {
	mkdir -p "$T/$1/mnt"
	cat >"$T/$1/leasefs.hcl" <<-EOT
		nomad { token_file = "$T/token" }
		task "web" {
		  restart_group = "$GROUP"
		  kill_timeout  = "1s"
		  ready { notify = true, timeout = "60s" }
		  secret "s" { $2, splay = "0s" }
		}
	EOT
}

# host_start HOST SECRET [OPTION...]: a start of its service lasts as long as HOST/gate exists.
host_start() {
	host_config "$1" "$2" && daemon_start_on "$1" &&
		background "web-$1" leasefs-notify --dir "$T/$1/mnt/web" -- \
			http-service -l "127.0.0.1:80$((0x$1))" -n -g "$T/$1/gate" "${@:3}" "$T/$1/log" &&
		eventually prints true on "$1" status_of web .applied
}

daemon_start_on() {
	LEASEFS_STATE_DIR=$T/$1/state background "daemon-$1" leasefs mount -f -c "$T/$1/leasefs.hcl" "$T/$1/mnt"
	eventually on "$1" worker_pid
}

turn() {
	on "$1" status_of web '.notifiers[0].turn'
}

notes() {
	on "$1" status_of web '.notes[]'
}

lock_id() {
	nomad_read "var/leasefs/locks/$GROUP" .Lock.ID
}

lock_variables() {
	nomad_read "vars?prefix=leasefs/locks/$GROUP" length
}

a_holds_and_b_waits() {
	host_start a "$KV"
	host_start b "$KV"
	touch a/gate
	kv_put kv/app word=two
	on a leasefs refresh web
	eventually prints two task_user a/log
	on b leasefs refresh web
	eventually prints waiting turn b
}

@test "the next host waits until the last is ready, through a worker's death and a new token" {
	a_holds_and_b_waits
	id=$(lock_id)
	nomad_rights a/leasefs.hcl | nomad_token host >token
	kill -9 "$(on a worker_pid)" "$(on b worker_pid)"
	# Longer than an abandoned lock lasts.
	consistently -t 24 prints one task_user b/log
	assert prints "$id" lock_id
	rm a/gate
	eventually prints two task_user b/log
	eventually prints 0 lock_variables
	assert prints '' notes b
}

@test "a daemon that is killed with the lock delays the other, until the lock runs out" {
	a_holds_and_b_waits
	keeper=$(on a keeper_pid)
	kill -STOP "$keeper"
	# shellcheck disable=SC2046
	kill -9 $(ps -o pid= --ppid "$keeper") "$keeper"
	consistently prints one task_user b/log
	eventually -t 40 prints two task_user b/log
	eventually prints 0 lock_variables
}

@test "the lock of a task that has ended meanwhile is released by the next daemon" {
	a_holds_and_b_waits
	on a leasefs unmount
	eventually gone daemon-a
	sed -i /restart_group/d a/leasefs.hcl
	daemon_start_on a
	# An abandoned lock would last for 17 s more.
	eventually -t 12 prints two task_user b/log
}

# Its lease is replaced, and it restarts in time for each login to work.
outlives_its_lease() {
	background load http-load http://127.0.0.1:8010/ 10
	eventually -t 30 prints waiting turn a
	eventually mentions "$1" notes a
	eventually -t 30 at_least 2 login_users a/log
	assert prints 0 login_failures a/log
}

@test "a lock that is never released delays nothing past a lease's end" {
	nomad_api PUT "var/leasefs/locks/$GROUP?lock-acquire" '{"Lock": {"TTL": "1h"}}'
	host_start a "$LEASE" -d
	outlives_its_lease ''
}

@test "nor does a Nomad that is silent, and the status names it" {
	host_start a "$LEASE" -d
	signal STOP nomad
	outlives_its_lease ''
	eventually -t 30 mentions 'restart_group: Nomad: http://127.0.0.1:4646: no answer' notes a
}

@test "without the right or the token the group is this host's, and the status says why" {
	nomad_token none <<<'node { policy = "read" }' >token
	host_start a "$KV"
	kv_put kv/app word=two
	on a leasefs refresh web
	eventually prints two task_user a/log
	eventually mentions 'lacks "write" on the Variables leasefs/locks/*' notes a
	rm token
	kv_put kv/app word=three
	on a leasefs refresh web
	eventually prints three task_user a/log
	eventually mentions "the host has no Nomad token: $T/token" notes a

	cp "$FILE_DIR/token" token
	kv_put kv/app word=four
	on a leasefs refresh web
	eventually prints four task_user a/log
	eventually prints '' notes a
}
