# seconds: 30
# Seeded reloads reshape a running task, with secrets that are late or missing. SEED picks the run.
# shellcheck disable=SC2016
load lib/harness

setup_file() {
	vault_start
}

USERS=(1000 1001)
GROUP=1002

# Every value names who may read it, as in <1000,1002:7>. A reader takes all that it can, for ever.
reader() {
	exec setpriv --reuid "$1" --regid "$1" --clear-groups bash -c '
		for ((turn = 0; ; turn++)); do
			((turn % 8)) || exec 5<"$0/.leasefs/current/"
			find "$0" /proc/self/fd/5/ "$0"/.leasefs/generation-{1..99}/ -type f ! -name "*.json" \
				-exec timeout 0.5 cat {} +
			sleep 0.02
		done 2>/dev/null' "$MNT/web"
}

# block NAME READERS [ATTRIBUTE]: adds a block of any kind to $BODY, and what it should show to
# $FILES and $VARIABLES. Its secret is there, is put on $LATE, or never comes.
block() {
	local name=$1 serial=$((RANDOM % 3)) fate=$((RANDOM % 5)) path value file=$1/key variable
	path=kv/$2/$serial value="<$2:$serial>"
	case $fate in
	0) path=kv/never ;;
	1) path=kv/late/$((++LATE_COUNT)) && LATE+=("$path=$value") ;;
	*) kv_put "$path" "key=$value" ;;
	esac
	local read="{{ (secret \`$path\`).Data.data.key }}"
	case $((RANDOM % 4)) in
	0) BODY+=("secret \"$name\" { path = \"$path\" ${3-} }") ;;
	1) BODY+=("secret \"$name\" { path = \"$path\", env = { $name = \"key\" } ${3-} }") && variable=$name=$value ;;
	2) BODY+=("template { destination = \"$name\", data = \"$read\" ${3-} }") && file=$name ;;
	3)
		BODY+=("template { destination = \"$name\", env = true, data = \"$name=$read\" ${3-} }")
		file=$name value=$name=$value variable=$value
		;;
	esac
	if ((fate == 0)); then
		STATE=missing
		return
	fi
	FILES+=("$file:$value")
	[[ -z ${variable-} ]] || VARIABLES+=("$variable")
}

reshape() {
	local name group=$((RANDOM % 2))
	((RANDOM % 3)) || OWNER=${USERS[RANDOM % 2]}
	BODY=("user = \"$OWNER\"") FILES=() VARIABLES=() STATE=fresh
	((!group)) || BODY+=("group = \"$GROUP\"")
	for name in a b c; do
		if [[ $name != a ]] && ((RANDOM % 4 == 0)); then continue; fi
		if ((!group)); then
			block "$name" "$OWNER"
		elif ((RANDOM % 2)); then
			block "$name" "$OWNER,$GROUP"
		else
			block "$name" "$OWNER" ', perms = "400"'
		fi
	done
	printf '%s\n' 'task "web" {' "${BODY[@]}" '}' | config
}

files() {
	(cd "$MNT/web" && as_user "$OWNER" grep -r --exclude-dir=.leasefs '' . | cut -c3- | sort)
}

variables() {
	[[ ! -f $MNT/web/.leasefs/env ]] || timeout 1 tr -d '"' <"$MNT/web/.leasefs/env" | sort
}

converged() {
	prints "$(printf '%s\n' "${FILES[@]}")" files && prints "$STATE" status_of web .state || return
	[[ $STATE != fresh ]] || prints "$(printf '%s\n' "${VARIABLES[@]}")" variables
}

@test "a task converges through any reloads, and no reader sees a value that is not theirs" {
	local late uid
	echo "seed ${SEED:=1}"
	RANDOM=$SEED OWNER=1000 LATE=() LATE_COUNT=0
	reshape
	daemon_start
	for uid in "${USERS[@]}" "$GROUP"; do background "reader$uid" reader "$uid"; done
	for step in $(seq 40); do
		reshape
		echo "step $step: ${BODY[*]}"
		eventually leasefs reload
		((RANDOM % 12)) || kill -9 "$(worker_pid)"
		((RANDOM % 2 == 0 || step == 40)) || continue
		for late in "${LATE[@]}"; do kv_put "${late%%=*}" "key=${late#*=}"; done
		LATE=()
		eventually converged
	done
	for uid in "${USERS[@]}" "$GROUP"; do
		stop "reader$uid"
		grep -aoE '<[0-9,]+:' "reader$uid.log" | sort -u >"seen$uid"
		assert grep -q "$uid" "seen$uid"
		refute grep -v "$uid" "seen$uid"
	done
}
