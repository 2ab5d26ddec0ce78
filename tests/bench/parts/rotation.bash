# shellcheck shell=bash disable=SC2154 # work.bash sets `command` and `elapsed_ms`
# Three tasks a side log in to PostgreSQL through three rotations, all with default settings.
servers_start
postgres_start
sql "alter system set log_statement = 'ddl'; alter system set log_line_prefix = '%n ';
	select pg_reload_conf()" >/dev/null
db_role app 6s 12s
tasks=({leasefs,agent}-{1,2,3})

for task in "${tasks[@]}"; do
	(
		fresh_scope
		database_task "${task%-*}" app db-task "$FILE_DIR/$task.logins"
		background subject "${command[@]}"
	)
done

# dropped_at USER: when Vault dropped it, in milliseconds.
dropped_at() {
	awk -v user="\"$1\"" '/DROP ROLE/ && index($0, user) { printf "%.0f\n", $1 * 1000; found = 1; exit }
		END { exit !found }' "$T/postgres.log"
}

# The logins up to the first with the fourth user.
three_rotations() {
	awk '!seen[$2]++ { users++ } { print } users == 4 && $1 == "ok" { exit }' "$1.logins"
}

for task in "${tasks[@]}"; do
	for ((waited = 0; waited < 90; waited++)); do
		at_least 4 login_users "$task.logins" 2>/dev/null && break
		sleep 1
	done
	assert at_least 4 login_users "$task.logins"
	sample "failed-${task%-*}" "$(login_failures <(three_rotations "$task"))"
	old=
	while read -r _ user _ started; do
		if [[ -n $old ]]; then
			eventually dropped_at "$old"
			sample "left-${task%-*}" "$(calc "($(dropped_at "$old") - $started) / 6000 * 100")"
		fi
		old=$user
	done < <(three_rotations "$task" | awk '$1 == "start" && !seen[$2]++')
done

compare 'Life left in the old credential when the task runs on the new' '% of the TTL' \
	left-leasefs Agent left-agent 'at least 20%' "$(least left-leasefs) >= 20"
compare 'Failed logins over three rotations (TTL 6 s, max 12 s)' '' \
	failed-leasefs Agent failed-agent none "$(most failed-leasefs) == 0"
