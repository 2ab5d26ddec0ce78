# 20,000 rotations in 500 tasks that stay, while 2,000 others come and go, after a quarter as many
# to warm up.
fresh_scope
task_text=$'task "NAME@" {\n secret "db" { path = "db" }\n}'
leasefs store generate db password --ttl 4s --max-ttl 4s >/dev/null
numbered 500 "${task_text/NAME/t}" | config
launch_daemon 500 db/password

# quarter N: 500 adds and removals, and then a wait until the generations reach $goal.
quarter() {
	local batch n
	for ((batch = 0; batch < 5; batch++)); do
		numbered 100 "${task_text/NAME/q$1-$batch-}" >added.hcl
		leasefs task add added.hcl
		leasefs wait "q$1-$batch-100"
		# Side by side, since each waits for the disk.
		numbered 100 "q$1-$batch-@" | xargs -P 50 -n 1 leasefs task rm
	done >>commands.log 2>&1
	for ((n = 0; n < 300; n++)); do
		(($(generations) < goal)) || return 0
		sleep 1
	done
	fail "the rotations stalled"
}

descriptors() {
	local pid
	for pid in $(family); do ls "/proc/$pid/fd"; done | wc -l
}

take_stock() {
	sample "memory-$1" "$(pss_mb)"
	sample "descriptors-$1" "$(descriptors)"
	sample "inodes-$1" $(($(stat -f -c '%c - %d' "$MNT")))
	# du fails when a record is replaced under it, but still gives the sum.
	sample "state-$1" "$({ du -sb "$LEASEFS_STATE_DIR" 2>/dev/null || true; } | awk '{ print $1 / 1000 }')"
	sleep 1
}

goal=5000
quarter 0
repeat take_stock before
for n in 1 2 3 4; do
	goal=$(($(generations) + 5000))
	quarter "$n"
done
repeat take_stock after

compare 'Memory after the soak' MB memory-after before memory-before 1.1×
compare 'Descriptors after the soak' '' descriptors-after before descriptors-before 1.1×
compare 'Inodes after the soak' '' inodes-after before inodes-before 1.1×
compare 'State on disk after the soak' kB state-after before state-before 1.1×
