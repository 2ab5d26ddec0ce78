# PSS, summed over a daemon's processes, once its files exist and it has gone quiet.
servers_start
fill kv/data/s 1000 '{"data":{"value":"0123456789abcdef0123456789abcdef"}}'

measure() {
	templates "$1" "$2" kv/data/s@ .Data.data.value
	launch
	settle
	sample "memory-$2-$1" "$(pss_mb)"
	[[ $1$2 == leasefs1 ]] || return 0
	notifier_start web sh -c 'touch started; exec sleep 60'
	eventually test -e started
	sample notifier "$(pss_mb "$(family "$(pid_of web)" | paste -sd, | xargs ps -o pid=,comm= -p | awk '$2 != "sleep" { print $1 }')")"
}

round() {
	local side
	for side in leasefs agent; do
		trial measure "$side" 1
		trial measure "$side" 1000
	done
}

RUNS=$(((RUNS + 1) / 2)) repeat round
compare 'Memory, one task with one secret' MB memory-1-leasefs Agent memory-1-agent 1/15
compare 'Memory, 1,000 KV templates' MB memory-1000-leasefs Agent memory-1000-agent 1/12
compare 'Memory of one notifier' MB notifier Agent memory-1-agent 'under 1 MB' "$(median notifier) < 1"
