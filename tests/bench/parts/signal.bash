# From a change to the task's signal handler.
nomad_start --server-only
NOMAD_TOKEN=$(nomad_token reader <<<'namespace "default" { variables { path "*" { capabilities = ["read"] } } }')
export NOMAD_TOKEN

# Each of these makes a change, and prints when it began, in microseconds.
change_local() {
	echo "${EPOCHREALTIME/./}"
	leasefs store put app "value=$1" >/dev/null
}

# The server stamps a variable as the write arrives, so its commit is counted against us.
change_nomad() {
	nomad_api PUT var/app "{\"Items\":{\"value\":\"$1\"}}" | sed -E 's/.*"ModifyTime":([0-9]+)[0-9]{3}.*/\1/'
}

measure() {
	local run began signalled
	"change_$1" 0 >/dev/null
	config <<-EOT
		task "t1" {
		  secret "app" {
		    provider      = "$1"
		    path          = "app"
		    change_mode   = "signal"
		    change_signal = "SIGHUP"
		    splay         = "0s"
		  }
		}
	EOT
	launch_daemon 1 app/value
	mkfifo signals
	exec 5<>signals
	notifier_start t1 bash -c 'say() { echo "${EPOCHREALTIME/./}" >signals; }
		trap say HUP; sleep 600 & say; while :; do wait; done'
	read -rt 20 signalled <&5
	for ((run = 1; run <= 4 * RUNS + 1; run++)); do
		sleep 0.25
		began=$("change_$1" "$run")
		read -rt 20 signalled <&5
		sample "$1" "$(calc "$((signalled - began)) / 1000")"
	done
}

trial measure local
trial measure nomad
row "Start of \`store put\` to the task's signal" "$(shown local ms)" '' '' 'under 20 ms' "$(median local) < 20"
row "A Nomad Variable's change to the task's signal" "$(shown nomad ms)" '' '' 'under 20 ms' "$(median nomad) < 20"
