# seconds: 100
# An outage is not a change: Vault sealed, killed, frozen, or behind a proxy that answers HTML.
load lib/harness
load lib/provider
load lib/outage

setup_file() {
	vault_start --disk
	postgres_start
	kv_put kv/app key=value
}

# Vault takes one call at a time to a database, so the fetch that is to replace the lease waits too.
@test "a database that hangs is no outage of Vault" {
	db_role hanging 8s 1h
	vault_write database/roles/hanging 'renew_statements=select pg_sleep(600);'
	{ db_task_config db hanging && echo 'task "kv" { refresh_interval = "1s", secret "s" { path = "kv/app" } }'; } | config
	daemon_start
	eventually -t 30 grep -q "db: expired: the server has not answered" daemon.log
	consistently prints true sh -c 'leasefs status --json | jq "all(.servers[]; .up)"'
	assert prints fresh status_of kv .state
	refute grep "is down" daemon.log
	vault_write database/roles/hanging 'renew_statements=select 1;'
	eventually eval 'wake_database && prints fresh status_of db .state'
}

@test "a sealed Vault is not a change" {
	outage_begin "$VAULT_ADDR"
	vault_seal
	outage_endure
	assert mentions "Vault is sealed" status_of long '.secrets[].error'
	vault_unseal
	outage_recovered
}

@test "a killed Vault is not a change" {
	outage_begin "$VAULT_ADDR"
	signal KILL vault
	outage_endure
	vault_restart
	outage_recovered
}

@test "a frozen Vault is not a change" {
	outage_begin "$VAULT_ADDR"
	signal STOP vault
	outage_endure
	signal CONT vault
	outage_recovered
}

@test "a proxy that answers HTML is not a change" {
	proxy_start
	outage_begin "$PROXY"
	proxy_answer 502 '<html>Bad Gateway</html>'
	eventually prints stale status_of long .state
	proxy_answer 200 '<html>Back soon</html>'
	outage_endure
	proxy_heal
	outage_recovered
}
