# seconds: 35
# shellcheck disable=SC2016
load lib/harness
load lib/provider
load lib/sandbox

before_each() {
	use_plain_build
	leasefs store put app key=one
}

# cap MIB: on the memory and processor time of each process that this test starts from now on.
cap() {
	ulimit -S -d $(($1 * 1024)) -t 30
}

# A worker that meets a cap is replaced, which nothing else here would notice.
note_worker() {
	eventually -t 60 at_least 1 worker_pid && worker=$(worker_pid)
}

same_worker() {
	prints "$worker" worker_pid
}

# templates COUNT TEXT
templates() {
	TEXT=$2 awk -v count="$1" 'BEGIN {
		for (n = 1; n <= count; n++)
			printf "template {\ndestination = \"t%d\"\ndata = \"%s\"\n}\n", n, ENVIRON["TEXT"]
	}'
}

@test "more tasks of runaway templates than there are threads stall no other task" {
	{
		for task in $(seq 10); do
			echo "task \"runaway$task\" { $(templates 4000 '{{ range loop 999 }}{{ range loop 9999 }}{{ end }}{{ end }}') }"
		done
		echo 'task "web" { secret "app" { path = "app" } }'
	} | config
	daemon_start
	leasefs wait web
	leasefs store put app key=two
	eventually prints two cat "$MNT/web/app/key"
	# The others are still at it.
	assert at_least 1 status_of runaway1 '[.files[] | select(.state == "pending")] | length'
}

@test "a sandbox's files may hold 16 MiB together, and more is refused" {
	need bwrap
	sandbox_daemon_start
	million='{{ range loop 1000 }}{{ printf `%1000s` `` }}{{ end }}'
	templates 16 "$million" >fits.hcl
	templates 17 "$million" >floods.hcl
	echo 'startup_timeout = "3s"' >>floods.hcl
	run -0 sandbox_task fits sh -c 'cat /mnt/secrets/t* | wc -c'
	assert_eq "${lines[-1]}" 16000000
	run -125 sandbox_task floods true
	assert_contains "$output" 'limit of 16 MiB for a sandboxed task'
}

@test "a daemon holds 20,000 tasks, and refuses to add one more" {
	seq -f 'task "t%.0f" {}' 20000 | config
	echo 'task "last" {}' >last.hcl
	echo 'persist = false' >>leasefs.hcl
	cap 1024
	background daemon leasefs mount -f -c leasefs.hcl "$MNT"
	note_worker
	leasefs wait t20000 --timeout 60s
	assert prints 20000 sh -c "ls $MNT | wc -l"
	run -1 leasefs task add last.hcl
	assert_contains "$output" 'limit of 20000'
	leasefs task rm t1
	leasefs task add last.hcl
	assert same_worker
}

@test "a template may use 4,096 secrets, and one more is refused" {
	for count in 4096 4097; do
		echo "task \"uses$count\" { $(templates 1 "{{ range $count }}{{ or (secretOrNil (print .)) 0 }}{{ end }}") }"
	done | config
	cap 256
	daemon_start
	note_worker
	leasefs wait uses4096
	assert prints 4096 stat -c %s "$MNT/uses4096/t1"
	eventually mentions 'limit of 4096' status_of uses4097 '.files[0].error'
	assert same_worker
}

@test "a reply of 8 MiB in 65,536 fields is read, and one byte more is refused" {
	local body
	body="{\"Items\":{$(seq -f '"k%.0f":"'"$(printf %0115d 0)"'",' 65535)\"last\":\"found\"}}"
	proxy_start
	proxy_answer 200 "$(printf '%s%*s' "$body" $((8 * 1024 * 1024 - ${#body})) '')"
	config <<-EOT
		nomad { address = "$PROXY" }
		task "web" { secret "s" { provider = "nomad" path = "big" } }
	EOT
	cap 512
	assert prints found leasefs render -c leasefs.hcl s/last
	echo >>proxy.answer
	run -1 leasefs render -c leasefs.hcl s/last
	assert_contains "$output" 'limit of 8 MiB'
}

@test "64 pinned generations of 1 MB keep their bytes, and one more pin is refused" {
	local pin pins=()
	config <<<"task \"web\" { $(templates 1 '{{ (secret `app`).Data.key | indent 1000000 }}') }"
	cap 256
	daemon_start
	note_worker
	leasefs wait web
	for n in $(seq 64); do
		exec {pin}<"$MNT/web/.leasefs/current/"
		pins+=("$pin")
		leasefs store put app "key=$n"
		leasefs refresh web
	done
	run -2 ls "$MNT/web/.leasefs/current/"
	eventually grep -q 'limit of 64' daemon.log
	assert prints one63 sh -c "cat /dev/fd/${pins[0]}/t1 /dev/fd/${pins[63]}/t1 | tr -d ' '"
	assert same_worker
}
