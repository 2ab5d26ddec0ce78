# 400 tasks that share one value of 220 KiB, beside the same with one of 32 bytes.
TASKS=400 LARGE=$((220 * 1024)) SMALL=32
read -ra kinds <<<"${BENCH_KINDS:-block template login}"
servers_start
kv_put kv1/other value=other
token=$(vault_token app)

# put_value BYTES: random text in lines, as in a bundle of certificates. It is left in $T/value.
put_value() {
	head -c "$1" /dev/urandom | base64 -w 64 >value
	truncate -s "$1" value
	jq -Rs '{ value: . }' value >value.json
	curl -fsS -H @<(echo "X-Vault-Token: $(<"$VAULT_DIR/root")") -d @value.json "$VAULT_ADDR/v1/kv1/shared"
}

# Each prints what a task has, with @ for its number.
body_block() {
	echo 'secret "kv" { path = "kv1/shared" }'
}

body_template() {
	printf '%s\n' 'template {' 'destination = "kv/value"' \
		'contents = "{{ with secret \"kv1/shared\" }}{{ .Data.value }}{{ end }}"' '}'
}

body_login() {
	local n
	for ((n = 1; n <= TASKS; n++)); do echo "$token" >"token$n"; done
	printf '%s\n' 'vault {' "auth \"token\" { file = \"$T/token@\" }" '}'
	body_block
}

all_have_it() {
	local n
	for ((n = 1; n <= TASKS; n++)); do [[ $MNT/t$n/kv/value -nt value ]] || return; done
}

# change KIND: one read serves all the tasks of a login. The last second is for storing their state.
change() {
	numbered "$([[ $1 == login ]] && echo "$TASKS" || echo 1)" t@ | xargs -n 1 -P 4 leasefs refresh >/dev/null
	eventually -t 60 all_have_it
	sleep 1
}

# measure KIND BYTES
measure() {
	local run
	put_value "$2"
	{
		numbered "$TASKS" $'task "t@" {\n'"$("body_$1")"$'\n}'
		printf '%s\n' 'task "other" {' 'secret "kv" { path = "kv1/other" }' '}'
	} | leasefs_config
	launch_daemon "$TASKS" kv/value
	settle
	for ((run = 0; run < (RUNS + 1) / 2; run++)); do
		put_value "$2"
		sample "wait-$1-$2" "$(calc "$(change "$1" | time-reads longest "$MNT/other/kv/value") / 1000")"
		cmp value "$MNT/t1/kv/value"
		cmp value "$MNT/t$TASKS/kv/value"
		sample "memory-$1-$2" "$(pss_mb)"
	done
}

declare -A titles=([block]="in a \`secret\` block" [template]='in a template' [login]='each with a login of its own')
for kind in "${kinds[@]}"; do
	trial measure "$kind" "$SMALL"
	trial measure "$kind" "$LARGE"
	large=$(most "memory-$kind-$LARGE") small=$(most "memory-$kind-$SMALL")
	copies=$(calc "($large - $small) * 1e6 / $LARGE")
	row "Copies in memory of a 220 KiB value that $TASKS tasks share, ${titles[$kind]}" \
		"$(rounded "$copies"), in $(rounded "$large") MB" "32 bytes: $(rounded "$small") MB" '' 'under 40' "$copies < 40"
	compare "An unrelated read's longest wait while it changes" ms "wait-$kind-$LARGE" '32 bytes' "wait-$kind-$SMALL" 3×
done
