# Shared by the scripts that run tests.
# shellcheck shell=bash

# The variables that steer a run, which follow it through sudo and onto another system.
TEST_SETTINGS=(PATH CI FILTER PLAIN JOBS FILE_TIMEOUT LOG_LINES SEED)

# settings_of NAME...: a line NAME=VALUE for each that has a value.
settings_of() {
	local name
	for name; do
		[[ -z ${!name-} ]] || echo "$name=${!name}"
	done
}

# become_root COMMAND...: returns if we are root; otherwise runs COMMAND through sudo instead.
become_root() {
	local kept
	((EUID != 0)) || return 0
	if ! command -v sudo >/dev/null; then
		echo "$1 needs root, for namespaces and mounts, and sudo is not installed" >&2
		exit 1
	fi
	mapfile -t kept < <(settings_of "${TEST_SETTINGS[@]}" TALLY MIRROR KERNEL_ARGS "${!BENCH_@}")
	echo "Running $1 through sudo: it makes namespaces and mounts."
	exec sudo env "${kept[@]}" "$@"
}

# summarise FILE: repeats the skips and failures among its TAP lines, and counts them. Fails if a
# test failed, if none ran, or if one was skipped under CI=true.
summarise() {
	awk -v ci="${CI-}" '
		/^not ok / { failed++; bad = bad "FAILED  " substr($0, 8) "\n"; next }
		/^ok .*# skip/ { skipped++; print "SKIPPED " substr($0, 4); next }
		/^ok / { passed++ }
		END {
			printf "%s", bad
			if (skipped && ci == "true") print "CI=true allows no skipped test."
			printf "%d passed, %d failed, %d skipped\n", passed, failed, skipped
			exit failed || !(passed + skipped) || (skipped && ci == "true")
		}' "$1"
}
