# Shared by the scripts that run tests.
# shellcheck shell=bash

# become_root COMMAND...: returns if we are root; otherwise runs COMMAND through sudo instead.
become_root() {
	local name kept=()
	((EUID != 0)) || return 0
	if ! command -v sudo >/dev/null; then
		echo "$1 needs root, for namespaces and mounts, and sudo is not installed" >&2
		exit 1
	fi
	for name in PATH CI FILTER PLAIN JOBS FILE_TIMEOUT TALLY LOG_LINES SEED "${!BENCH_@}"; do
		[[ -z ${!name-} ]] || kept+=("$name=${!name}")
	done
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
