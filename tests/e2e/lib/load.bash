# A task "web" whose secret is a counter, with a writer and readers (tools/reader.c) that keep at it.
# Load it after the harness.

counter_config() {
	config <<-'EOT'
		task "web" {
		  secret "s" {
		    path          = "counter"
		    change_mode   = "signal"
		    change_signal = "SIGUSR1"
		    splay         = "0s"
		  }
		}
		task "steady" {
		  secret "db" {
		    path  = "leased"
		    env   = { PASSWORD = "password" }
		    splay = "0s"
		  }
		}
	EOT
	leasefs store generate leased password --ttl 1h --max-ttl 2h
	counter_put 0
}

counter_put() {
	local value
	printf -v value '%*s' $(($1 % 97 + 1)) ''
	"$PLAIN_BIN/leasefs" store put counter "a=$1:${value// /x}" "b=$1:${value// /x}"
}

# Once `refresh` has returned, no reader may see an older value; the size of $T/floor says which.
counter_writer() {
	local n
	for ((n = 1; ; n++)); do
		[[ ! -e $T/stop ]] || return 0
		counter_put "$n" && "$PLAIN_BIN/leasefs" refresh web || return
		truncate -s "$n" "$T/floor"
	done
}

# load_start: also runs the notifiers of both tasks. They note starts and signals in $T/*.events.
# shellcheck disable=SC2016
load_start() {
	notifier_start steady sh -c 'echo start >>"$T/steady.events"; exec sleep 1000'
	notifier_start web bash -c \
		'trap "echo signal >>$T/web.events" USR1; echo start >>"$T/web.events"; sleep 1000 & while :; do wait; done'
	eventually test -s "$T/steady.events" -a -s "$T/web.events"
	background reader1 reader counter "$MNT/web" "$T/stop" "$T/floor"
	background reader2 reader counter "$MNT/web" "$T/stop" "$T/floor"
	background writer counter_writer
	eventually test -s "$T/floor"
}

# reader_passed NAME: it ends without a fault, having seen the value change.
reader_passed() {
	local status
	await_exit "$1" && assert_eq "$status" 0 && at_least 2 sed -n 's/ values$//p' "$T/$1.log"
}

# load_stop: fails on any bad read, and on any notification that no change called for.
load_stop() {
	local status
	touch "$T/stop"
	await_exit writer && assert_eq "$status" 0 && reader_passed reader1 && reader_passed reader2 &&
		prints start cat "$T/steady.events" && prints 1 count_lines "$T/web.events" start &&
		at_most "$(stat -c %s "$T/floor")" count_lines "$T/web.events" signal &&
		prints "$(($(stat -c %s "$T/floor") + 1))" status_of web .generation
}

# child_named NAME: the pid of the keeper's child of that name.
child_named() {
	pgrep -P "$(keeper_pid)" -x "$1"
}
