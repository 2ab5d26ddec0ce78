# shellcheck shell=bash disable=SC2154 # work.bash sets `command` and `elapsed_ms`
# 100, 1,000 and 10,000 tasks, each with a Vault lease, a KV secret and a generated secret of its own.
read -ra sizes <<<"${BENCH_SIZES:-100 1000 10000}"
servers_start
fill kv1/s "${sizes[2]}" '{"value":"0123456789abcdef"}'

connections_opened() {
	awk '/^Tcp: [0-9]/ { print $6 }' /proc/net/snmp
}

# cost SERIES COUNT COMMAND...: the daemon's CPU time for each of COUNT calls, which get a number.
# The clock would show mostly the start of the command and the disk.
cost() {
	local before batch n
	for ((batch = 0; batch < 3; batch++)); do
		before=$(cpu_ms)
		for ((n = 1; n <= $2; n++)); do "${@:3}" $((batch * $2 + n)) >/dev/null; done
		sample "$1" "$(calc "($(cpu_ms) - $before) / $2")"
	done
}

show_all() {
	leasefs status --json
}

add_one() {
	numbered 1 "${THREE_SECRETS/t@/added$1}" >added.hcl
	leasefs task add added.hcl
	leasefs wait "added$1"
}

rotate_one() {
	local old
	old=$(<"$MNT/t$1/db/password")
	leasefs rotate "t$1"
	eventually prints_other_than "$old" cat "$MNT/t$1/db/password"
}

measure() {
	local opened
	opened=$(connections_opened)
	launch_tasks "$1"
	sample "ready-$1" "$elapsed_ms"
	sample "connections-$1" $(($(connections_opened) - opened))
	settle
	sample "cpu-$1" "$(cpu_ms)"
	sample "memory-$1" "$(pss_mb)"
	cost "rotate-$1" 20 rotate_one
	cost "add-$1" 20 add_one
	cost "status-$1" 1 show_all
}

# grows WORK UNIT SERIES FROM FACTOR: the largest size may cost FACTOR times what size FROM does.
grows() {
	local largest=$3-${sizes[2]}
	row "$1, ${sizes[2]} tasks" "$(shown "$largest" "$2")" \
		"${sizes[0]} tasks: $(shown "$3-${sizes[0]}" "$2"); ${sizes[1]}: $(shown "$3-${sizes[1]}" "$2")" \
		"$(ratio "$largest" "$3-$4") of $4" "$5×" "$(median "$largest") <= $5 * $(median "$3-$4")"
}

for size in "${sizes[@]}"; do trial measure "$size"; done
linear=$((sizes[2] * 3 / 2 / sizes[1]))
grows 'Start to all ready' ms ready "${sizes[1]}" "$linear"
grows 'CPU for that start' ms cpu "${sizes[1]}" "$linear"
grows Memory MB memory "${sizes[1]}" "$linear"
sample each "$(calc "1000 * ($(median "memory-${sizes[2]}") - $(median "memory-${sizes[0]}")) / (${sizes[2]} - ${sizes[0]})")"
row "Memory of a task with three secrets, among ${sizes[2]}" "$(shown each kB)" '' '' '15 kB' "$(median each) <= 15"
grows "CPU for \`status\`" ms status "${sizes[1]}" "$linear"
grows "CPU for \`task add\`" ms add "${sizes[0]}" 1.5
grows 'CPU for one rotation' ms rotate "${sizes[0]}" 1.5
grows 'Connections opened to Vault' '' connections "${sizes[0]}" 1.5
