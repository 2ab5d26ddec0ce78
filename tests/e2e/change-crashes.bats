# A kill at each step of a change leaves one process, on a live credential.
# seconds: 100
load lib/harness

setup_file() {
	vault_start
	postgres_start
	db_role app 1h 2h
}

after_each() {
	gone daemon || daemon_stop --revoke
}

# member NAME PORT: its lease and its word restart it. Each step can be held up by a file.
member() {
	cat <<-EOT
		task "$1" {
		  restart_group   = "all"
		  kill_timeout    = "1h"
		  startup_timeout = "10s"
		  ready {
		    http    = "http://127.0.0.1:$2/"
		    timeout = "1h"
		  }
		  secret "db" {
		    path  = "database/creds/app"
		    splay = "0s"
		    env   = { PGUSER = "username", PGPASSWORD = "password" }
		  }
		  secret "word" {
		    path     = "$1"
		    provider = "local"
		    splay    = "0s"
		    env      = { WORD = "value" }
		    validate {
		      command = "sh"
		      args    = ["$T/pass", "$1", "validating"]
		      timeout = "1h"
		    }
		  }
		}
	EOT
}

before_each() {
	cat >pass <<-EOT
		cd $T
		touch \$1.\$2
		while [ -e \$1.\$2.gate ]; do sleep 0.05; done
	EOT
	cat >service <<-'EOT'
		[ -e $1.failed ] && sh pass $1 returning
		[ $WORD = old ] || sh pass $1 starting
		[ $WORD != bad ] || { touch $1.failed; exit 3; }
		trap 'sh pass $1 stopping; wait; exit' TERM
		http-service -l 127.0.0.1:$2 -d $1.service &
		wait
	EOT
	leasefs store put web value=old
	leasefs store put peer value=old
	{ member web 8080 && member peer 8081; } | config
	daemon_start
	serve web 8080
	serve peer 8081
	leasefs wait web --applied
	leasefs wait peer --applied
}

serve() {
	notifier_start "$1" sh service "$@"
}

kill_worker() {
	local worker
	worker=$(worker_pid)
	kill -9 "$worker"
	eventually prints_other_than "$worker" worker_pid
}

# As a supervisor would, it starts another.
kill_notifier() {
	local process
	process=$(task_pid web.service)
	stop web KILL
	eventually refute pid_runs "$process"
	serve web 8080
}

processes() {
	local pid
	awk '$1 == "start" { print $3 }' "$1.service" | while read -r pid; do
		! pid_runs "$pid" || echo "$pid"
	done
}

# serves NAME PORT WORD: one process, which logs in as the user that its files name.
serves() {
	local process
	process=$(processes "$1")
	prints true status_of "$1" .applied &&
		prints "$(<"$MNT/$1/db/username") $process" curl -fsS "http://127.0.0.1:$2/" &&
		grep -qzx "WORD=$3" "/proc/$process/environ"
}

# held_at STEP VALUE: a change of web's word is under way, and stands at that step.
held_at() {
	rm -f web.{validating,stopping,starting,failed,returning} peer.starting
	touch web.validating.gate "web.$1.gate"
	if [[ $1 == queueing ]]; then
		touch peer.starting.gate
		leasefs store put peer "value=$2-$RANDOM"
		eventually test -e peer.starting
	fi
	leasefs store put web "value=$2"
	eventually test -e web.validating
	[[ $1 != validating ]] || return 0
	rm web.validating.gate
	if [[ $1 == queueing ]]; then
		eventually prints waiting status_of web '.notifiers[].turn'
	else
		eventually test -e "web.$1"
	fi
}

# through_each_step KILL: a good change, with a new lease before it.
through_each_step() {
	for step in validating queueing stopping starting; do
		leasefs rotate web
		eventually serves web 8080 "$(<"$MNT/web/word/value")"
		held_at "$step" "$step"
		"$1"
		rm ./*.gate
		eventually serves web 8080 "$step"
		assert prints '[]' status_of web '.rejected | tojson'
	done
	eventually prints 2 live_leases
	assert prints 0 login_failures web.service
}

# through_each_bad_step KILL STEP...
through_each_bad_step() {
	for step in "${@:2}"; do
		held_at "$step" bad
		"$1"
		rm ./*.gate
		eventually prints word status_of web '.rejected[].block'
		eventually serves web 8080 old
		leasefs store put web value=old
		eventually leasefs status --check
	done
}

@test "the worker is killed at each step of a good change" {
	through_each_step kill_worker
}

@test "the notifier is killed at each step of a good change" {
	through_each_step kill_notifier
}

@test "the worker is killed at each step of a bad change, which is taken back" {
	through_each_bad_step kill_worker validating queueing stopping starting returning
}

@test "the notifier is killed at each step of a bad change, which is taken back" {
	through_each_bad_step kill_notifier validating queueing stopping starting returning
}

@test "the turn stays its holder's through the worker's death, and passes on when it is gone for good" {
	held_at queueing new
	kill_worker
	consistently prints waiting status_of web '.notifiers[].turn'
	stop peer KILL
	rm ./*.gate
	assert prints waiting status_of web '.notifiers[].turn'
	eventually serves web 8080 new
}

@test "a new lease that the process fails on gives way to the old, which stays alive" {
	old=$(<"$MNT/web/db/username")
	sed -i "1i [ \$1 = peer ] || [ \$PGUSER = $old ] || { sh pass web starting; exit 3; }" service
	touch web.starting.gate
	leasefs rotate web
	eventually test -e web.starting
	kill_worker
	stop web KILL
	consistently prints 3 live_leases
	serve web 8080
	rm web.starting.gate
	eventually prints db status_of web '.rejected[].block'
	eventually serves web 8080 old
	assert prints "$old" cat "$MNT/web/db/username"
	kill_worker
	consistently serves web 8080 old
}
