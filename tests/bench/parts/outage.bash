# Vault is sealed for 60 s under five daemons a side, whose leases run out meanwhile.
servers_start
postgres_start
db_role app 20s 40s
declare -A side_of old_user

# Started apart, so that their retries do not fall together.
start_one() {
	fresh_scope
	templates "$1" 1 database/creds/app .Data.username
	launch
	echo "$MNT/web/1"
	sleep 0.4
}

for side in leasefs agent leasefs agent leasefs agent leasefs agent leasefs agent; do
	side_of[$(start_one "$side")]=$side
done
vault_seal
sleep 60
for file in "${!side_of[@]}"; do old_user[$file]=$(<"$file"); done
vault_send_unseal_key
unsealed=${EPOCHREALTIME/./} deadline=$((SECONDS + 120))

while ((${#side_of[@]})); do
	assert test "$SECONDS" -lt "$deadline"
	for file in "${!side_of[@]}"; do
		[[ $(<"$file") != "${old_user[$file]}" ]] || continue
		sample "${side_of[$file]}" "$(((${EPOCHREALTIME/./} - unsealed) / 1000))"
		unset 'side_of[$file]'
	done
	sleep 0.02
done
compare 'Unseal to a new credential, after a 60 s seal' ms leasefs Agent agent 'under 2 s' \
	"$(most leasefs) < 2000"
