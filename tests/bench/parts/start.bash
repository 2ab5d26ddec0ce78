# shellcheck shell=bash disable=SC2154 # work.bash sets `command` and `elapsed_ms`
# From starting the program, with no state, to the first use of a secret.
servers_start
postgres_start
db_role app 1h 1h
fill kv/data/s 1000 '{"data":{"value":"0123456789abcdef0123456789abcdef"}}'

to_command() {
	database_task "$1" app sh -c 'printenv PGUSER >user; exec sleep 60'
	echo "$T/user" >files
	launch
	sample "command-$1" "$elapsed_ms"
}

to_files() {
	templates "$1" "$2" kv/data/s@ .Data.data.value
	launch
	sample "files-$2-$1" "$elapsed_ms"
}

round() {
	local side
	for side in leasefs agent; do
		trial to_command "$side"
		trial to_files "$side" 1
		trial to_files "$side" 1000
	done
}

repeat round
compare 'Start to a running command with a database credential' ms command-leasefs Agent command-agent 1/25
compare 'Start to the first file' ms files-1-leasefs Agent files-1-agent 1/3
compare 'Start to 1,000 KV files' ms files-1000-leasefs Agent files-1000-agent 1/4
