# Tasks of one host that restart in turn, and a restart that is asked of Nomad.
# seconds: 50
# shellcheck disable=SC2016 # the tasks' scripts are for their own shells
load lib/harness

setup_file() {
	vault_start
	postgres_start
	db_role app 1h 2h
	db_role brief 16s 16s
}

before_each() {
	leasefs store put a value=one
	leasefs store put b value=one
	# It is ready once it has said so, which it does not while there is a gate for it.
	cat >task <<-'EOT'
		trap 'echo $1 HUP >>events' HUP
		trap 'rm -f $1.ready; echo $1 stop >>events; exit' TERM
		echo $1 start $VALUE >>events
		while [ -e $1.gate ]; do sleep 0.1; done
		[ $VALUE = bad ] || { echo $1 ready >>events; touch $1.ready; }
		while :; do sleep 1 & wait; done
	EOT
}

after_each() {
	[[ ! -e $T/daemon.pid ]] || gone daemon || daemon_stop --revoke
}

# member NAME [PATH FIELD]: a task of the group, which restarts for a and is signalled for b.
member() {
	cat <<-EOT
		task "$1" {
		  restart_group = "all"
		  kill_timeout  = "1s"
		  ready {
		    command = ["test", "-e", "$1.ready"]
		    timeout = "${TIMEOUT:-1h}"
		  }
		  secret "a" {
		    path  = "${2:-a}"
		    provider = "$([[ -n ${2-} ]] && echo vault || echo local)"
		    splay = "0s"
		    env   = { VALUE = "${3:-value}" }
		  }
		  secret "b" {
		    path          = "b"
		    provider      = "local"
		    splay         = "0s"
		    change_mode   = "signal"
		    change_signal = "SIGHUP"
		  }
		}
	EOT
}

start_all() {
	daemon_start
	for name; do notifier_start "$name" sh task "$name"; done
	all_applied "$@"
}

all_applied() {
	for name; do eventually prints true status_of "$name" .applied; done
}

turn_of() {
	status_of "$1" '.notifiers[].turn'
}

# The most tasks that were ever down together.
most_down() {
	awk '$2 == "stop" { down[$1] } $2 == "ready" { delete down[$1] }
		length(down) > most { most = length(down) } END { print most + 0 }' events
}

# x takes the turn, and keeps it until its gate is removed.
hold_turn() {
	touch x.gate
	leasefs rotate x
	eventually prints 2 count_lines events '^x start'
}

# y is due to restart on "two", behind x.
queue_y() {
	{ member x database/creds/app username && member y; } | config
	start_all x y
	hold_turn
	leasefs store put a value=two
	eventually prints waiting turn_of y
}

@test "each restarts only once the last is ready, also when a bad value is taken back" {
	for name in x y z; do TIMEOUT=2s member $name; done | config
	start_all x y z
	leasefs store put a value=two
	eventually prints 3 count_lines events 'start two'
	all_applied x y z
	leasefs store put a value=bad
	eventually -t 40 prints 6 count_lines events 'start two'
	all_applied x y z
	assert prints 1 most_down
}

@test "a task that waits for its turn still gets its signals" {
	queue_y
	leasefs store put b value=two
	eventually grep -q 'y HUP' events
	refute grep -q 'y stop' events
	rm x.gate
	eventually grep -q 'y start two' events
}

@test "a restart that is no longer due leaves the queue" {
	queue_y
	leasefs store put a value=one
	eventually prints null turn_of y
	all_applied y
	refute grep -q 'y stop' events
}

@test "the next notifier inherits the turn" {
	queue_y
	stop x KILL
	notifier_start x sh task x
	eventually prints 3 count_lines events '^x start'
	consistently prints waiting turn_of y
	rm x.gate
	eventually grep -q 'y start two' events
}

@test "the old lease's end outranks the turn, but nearly all its notice is used" {
	{ member x database/creds/app username && member y database/creds/brief username; } | config
	start_all x
	hold_turn
	notifier_start y sh task y
	eventually prints waiting turn_of y
	end=$(status_of y '.generations[0].ends_boot_ms')
	eventually grep -q 'y stop' events
	left=$((end - $(awk '{ printf "%.0f", $1 * 1000 }' /proc/uptime)))
	((left > 0 && left <= 3100)) || fail "it stopped $left ms before the end"
	assert prints granted turn_of x
}

@test "a lease whose successor has been signalled does not end the wait" {
	{
		member x database/creds/app username
		member y | sed '/secret "b"/,/}/{s|path .*|path = "database/creds/brief"|; s/local/vault/}'
	} | config
	start_all x y
	hold_turn
	leasefs store put a value=two
	eventually prints waiting turn_of y
	eventually -t 40 at_least 3 count_lines events 'y HUP'
	refute grep -q 'y stop' events
}

@test "--revoke-now ends the wait at once" {
	for name in x y; do member $name database/creds/app username; done | config
	start_all x y
	hold_turn
	leasefs rotate y
	eventually prints waiting turn_of y
	leasefs rotate y --revoke-now
	eventually grep -q 'y stop' events
}

@test "without ready, the turn ends with the start" {
	for name in x y; do member $name | sed '/ready {/,/}/d'; done | config
	start_all x y
	touch x.gate y.gate
	leasefs store put a value=two
	eventually prints 2 count_lines events 'start two'
}

@test "a restart that Nomad cannot be asked for is made in place" {
	member x | sed 's/restart_group.*/restart_by = "nomad"/' | config
	start_all x
	leasefs store put a value=two
	eventually -t 10 grep -q 'x start two' events
	eventually grep -q 'is not restarted by Nomad' x.log
	assert alive x
}
