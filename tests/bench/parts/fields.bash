# shellcheck shell=bash disable=SC2034 # work.bash reads `command`
# A small task's change, while another task's 60,000 fields all change, and while nothing does.
FIELDS=${BENCH_FIELDS:-60000}
mkfifo never
exec 5<>never

pause() {
	read -rt "$1" <&5 || true
}

# shows FILE TEXT
shows() {
	local text
	read -r text <"$MNT/$1" || true
	[[ $text == "$2" ]]
}

await() {
	local deadline=$((SECONDS + 60))
	until shows "$@"; do
		((SECONDS < deadline)) || fail "$1 did not change"
		pause 0.0005
	done
}

put_large() {
	awk -v count="$FIELDS" -v text="$1" 'BEGIN {
		for (n = 1; n <= count; n++) printf "%s\"f%06d\":\"%s\"", n == 1 ? "{" : ",", n, text
		print "}" }' >large.json
	leasefs store import large large.json >/dev/null
}

# change_small SERIES: from the start of the command until the file has the new value.
change_small() {
	local began=${EPOCHREALTIME/./}
	leasefs store put small "value=$began" >/dev/null
	await small/kv/value "$began"
	sample "$1" "$((${EPOCHREALTIME/./} - began))e-3"
}

last=large/kv/$(printf f%06d "$FIELDS")
put_large 0
leasefs store put small value=0 >/dev/null
for task in large small; do
	printf '%s\n' "task \"$task\" {" 'secret "kv" {' 'provider = "local"' "path = \"$task\"" '}' '}'
done | config
printf '%s\n' "$MNT/small/kv/value" "$MNT/$last" >files
command=(leasefs mount -f -c "$T/leasefs.hcl" "$MNT")
launch

for ((run = 1; run <= (RUNS + 1) / 2; run++)); do
	settle
	for _ in 1 2 3 4 5; do pause 0.05 && change_small idle; done
	put_large "$run"
	await large/kv/f000001 "$run"
	change_small behind
	await "$last" "$run"
done

# Once more, with small changes all along: also while the large one is parsed, rendered and laid out.
settle
put_large last
until shows "$last" last; do change_small during && pause 0.02; done

compare "A small change queued behind another task's $FIELDS fields" ms behind idle idle 5×
row 'The slowest of small changes made all through that change' "$(rounded "$(most during)") ms; median $(rounded "$(median during)")" \
	"idle: $(shown idle ms)" "$(rounded "$(calc "$(most during) / $(median idle)")")×" 5× "$(most during) <= 5 * $(median idle)"
