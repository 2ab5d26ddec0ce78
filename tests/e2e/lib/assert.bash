# Assertions. Each fails with a message that shows what it found.
#
# A condition is any command. Arguments are expanded once, so to look again on each try pass the
# command, not its output: `eventually prints 2 live_leases`, never `eventually [ $(...) = 2 ]`.
# Bash turns errexit off inside a condition: join the steps of your own with &&.

# fail MESSAGE...
fail() {
	echo "$*" >&2
	return 1
}

# assert CONDITION...
assert() {
	"$@" || fail "does not hold: $*"
}

# refute [-STATUS] CONDITION...: it says no, with status 1 unless told otherwise. Any other status
# means that it could not tell, as grep's 2 does. (A bare `! command` never fails a test.)
refute() {
	local no=1 result=0
	if [[ $1 =~ ^-[1-9][0-9]*$ ]]; then no=${1#-} && shift; fi
	"$@" || result=$?
	((result != 0)) || fail "holds, but should not: $*" || return
	((result == no)) || fail "exited $result, where $no means no: $*"
}

# assert_eq ACTUAL EXPECTED, and assert_ne ACTUAL OTHER
assert_eq() {
	[[ $1 == "$2" ]] || fail "expected '$2', got '$1'"
}

assert_ne() {
	[[ $1 != "$2" ]] || fail "expected anything but '$2'"
}

# assert_contains TEXT PART, refute_contains TEXT PART, and assert_match TEXT REGEX
assert_contains() {
	[[ $1 == *"$2"* ]] || fail "expected '$2' in: $1"
}

refute_contains() {
	[[ $1 != *"$2"* ]] || fail "did not expect '$2' in: $1"
}

assert_match() {
	[[ $1 =~ $2 ]] || fail "expected a match for '$2' in: $1"
}

# The conditions below run COMMAND, which must succeed, and look at what it prints.

# prints TEXT COMMAND...
prints() {
	local found
	found=$("${@:2}") && assert_eq "$found" "$1"
}

# prints_other_than TEXT COMMAND...
prints_other_than() {
	local found
	found=$("${@:2}") && assert_ne "$found" "$1"
}

# mentions PART COMMAND...
mentions() {
	local found
	found=$("${@:2}") && assert_contains "$found" "$1"
}

# at_least N COMMAND... and at_most N COMMAND...
at_least() {
	local found
	found=$("${@:2}") || return
	[ "$found" -ge "$1" ] || fail "expected at least $1, got '$found'"
}

at_most() {
	local found
	found=$("${@:2}") || return
	[ "$found" -le "$1" ] || fail "expected at most $1, got '$found'"
}

# count_lines FILE [REGEX]: how many lines FILE has, or how many match; 0 before it exists.
count_lines() {
	if [[ -e $1 ]]; then grep -cE -- "${2-}" "$1" || (($? == 1)); else echo 0; fi
}

now_ms() {
	echo $((${EPOCHREALTIME/./} / 1000))
}

# eventually [-t SECONDS] CONDITION...: tries until it holds, for 20 s unless told otherwise.
eventually() {
	local seconds=20 said=$T/.said.$BASHPID deadline
	if [[ $1 == -t ]]; then seconds=$2 && shift 2; fi
	deadline=$((${EPOCHREALTIME/./} + seconds * 1000000))
	until "$@" >"$said" 2>&1; do
		if ((${EPOCHREALTIME/./} > deadline)); then
			fail "still false after $seconds s: $*"$'\n'"$(tail -n 20 "$said")"
			return
		fi
		sleep 0.1
	done
}

# consistently [-t SECONDS] CONDITION...: it holds at every try, for 2 s unless told otherwise.
consistently() {
	local seconds=2 said=$T/.said.$BASHPID deadline
	if [[ $1 == -t ]]; then seconds=$2 && shift 2; fi
	deadline=$((${EPOCHREALTIME/./} + seconds * 1000000))
	while "$@" >"$said" 2>&1; do
		((${EPOCHREALTIME/./} < deadline)) || return 0
		sleep 0.1
	done
	fail "became false within $seconds s: $*"$'\n'"$(tail -n 20 "$said")"
}
