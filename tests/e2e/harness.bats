#!/usr/bin/env bats
# seconds: 20
# The harness itself: if its checks could not fail, no other file would prove anything.
load lib/harness

setup_file() {
	vault_start
	postgres_start
}

@test "each assertion fails when it should" {
	run -1 assert false
	run -1 refute true
	run -1 refute no-such-command
	run -1 refute grep leak - no-such-file <<<leak
	run -1 refute -2 false
	refute -2 ls no-such-file
	run -1 assert_eq a b
	run -1 assert_ne a a
	run -1 assert_contains abc x
	run -1 refute_contains abc b
	run -1 assert_match abc '^b'
	run -1 prints a echo b
	run -1 prints_other_than a false
	run -1 at_least 2 echo 1
	run -1 at_most 2 echo
	run -1 eventually -t 1 false
	background maker sh -c 'sleep 0.3; touch made'
	run -1 consistently -t 20 test ! -e made
}

@test "a test may leave processes and mounts behind" {
	setsid -f sleep 1001 3>&-
	background bare env -i sleep 1001
	(sleep 1001; true) 3>&- &
	mount -t tmpfs left "$MNT"
	eventually prints 3 pgrep -cfx 'sleep 1001'
}

@test "the next test finds none of them" {
	refute pgrep -fx 'sleep 1001'
	refute findmnt -lS left
	assert alive vault
}

@test "a sanitizer's report is noticed though the process's output and status are lost" {
	need cc
	echo 'int main(int n, char **v) { return n == 1 ? 2147483647 + n : ((char *)__builtin_malloc(1))[n]; }' |
		cc -fsanitize=address,undefined -fno-sanitize-recover=all -w -x c -o faulty -
	./faulty &>/dev/null || true
	run -1 no_sanitizer_reports
	as_user 1000 ./faulty overflow &>/dev/null || true
	run -1 no_sanitizer_reports
}

@test "db-task and the counters follow a credential from minting to revocation" {
	db_role app 1h 1h
	assert prints 0 live_leases
	reply=$(vault_api GET database/creds/app)
	PGUSER=$(jq -r .data.username <<<"$reply") PGPASSWORD=$(jq -r .data.password <<<"$reply") \
		background task db-task logins
	eventually at_least 2 login_successes logins
	assert_eq "$(login_failures logins) $(live_leases) $(live_users) $(minted_users)" "0 1 1 1"
	assert_eq "$(task_pid logins)" "$(pid_of task)"
	vault_revoke "$(lease_ids)"
	eventually at_least 1 login_failures logins
	assert_eq "$(live_leases) $(live_users) $(minted_users)" "0 0 1"
	vault_seal
	run -1 live_leases
	vault_unseal
}
