# Samples, and the rows that are made of them.

# sample SERIES VALUE
sample() {
	[[ $2 =~ ^-?[0-9.]+(e[-+][0-9]+)?$ ]] || fail "$1: '$2' is not a number"
	echo "$2" >>"$FILE_DIR/$1.samples"
}

# calc EXPRESSION
calc() {
	awk "BEGIN { printf \"%.6f\n\", ($1) }"
}

median() {
	sort -g "$FILE_DIR/$1.samples" |
		awk '{ v[NR] = $1 } END { print (v[int((NR + 1) / 2)] + v[int(NR / 2) + 1]) / 2 }'
}

least() {
	sort -g "$FILE_DIR/$1.samples" | sed -n 1p
}

most() {
	sort -g "$FILE_DIR/$1.samples" | tail -n 1
}

# About three digits, and never an exponent.
rounded() {
	awk -v x="$1" 'BEGIN { a = x < 0 ? -x : x; printf (a >= 100 || x == int(x) ? "%.0f" : a >= 10 ? "%.1f" : "%.2f"), x }'
}

# shown SERIES [UNIT]: "median unit (least to most)".
shown() {
	local low high
	low=$(rounded "$(least "$1")") high=$(rounded "$(most "$1")")
	echo "$(rounded "$(median "$1")")${2:+ $2}$([[ $low == "$high" ]] || echo " ($low to $high)")"
}

# ratio SERIES OTHER: of the medians, as "1/20" or "3×".
ratio() {
	local ours theirs
	ours=$(median "$1") theirs=$(median "$2")
	if ! holds "$ours > 0 && $theirs > 0"; then
		echo
	elif holds "$ours < $theirs / 2"; then
		echo "1/$(rounded "$(calc "$theirs / $ours")")"
	else
		echo "$(rounded "$(calc "$ours / $theirs")")×"
	fi
}

holds() {
	awk "BEGIN { exit !($1) }"
}

# row WORK OURS BESIDE RATIO TARGET CONDITION
row() {
	echo "| $1 | $2 | $3 | $4 | $5 | $(if holds "$6"; then echo met; else echo '**missed**'; fi) |"
}

# compare WORK UNIT SERIES NAME OTHER TARGET [CONDITION]: a row of SERIES beside OTHER, called NAME.
# Without a condition, the target is the greatest ratio allowed: "1/15" or "12×".
compare() {
	row "$1" "$(shown "$3" "$2")" "$4: $(shown "$5" "$2")" "$(ratio "$3" "$5")" "$6" \
		"${7:-$(median "$3") <= $(median "$5") * ${6%×}}"
}
