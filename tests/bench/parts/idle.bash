# 1,000 leases of an hour, with no deadline near.
servers_start
fill leased/s 1000 '{"value":"leased","ttl":"1h"}'

measure() {
	local run before
	templates "$1" 1000 leased/s@ .Data.value
	launch
	settle
	# The start has deadlines of its own: 5 s for old generations, and 10 s for the watchdog.
	sleep 16
	for ((run = 0; run < 3; run++)); do
		before=$(wake_ups)
		sleep 5
		sample "$1" "$(calc "$(wake_ups) - $before")"
	done
	[[ $1 == leasefs ]] || return 0
	sample busiest "$(status_of web '[.secrets[].next_attempt_at] | group_by(.) | map(length) | max')"
}

trial measure leasefs
trial measure agent
compare 'Wake-ups in 5 idle seconds, 1,000 leases of an hour' '' leasefs Agent agent none "$(most leasefs) == 0"
row 'Their renewals that are due in the busiest second' "$(shown busiest)" '' '' 'at most 20' "$(most busiest) <= 20"
