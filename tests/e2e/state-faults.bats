#!/usr/bin/env bats
# seconds: 45
# The daemon when its keys, its lease records or its disk fail it.
load lib/harness
load lib/store

setup_file() {
	vault_start
	postgres_start
}

# Two tasks with a database lease each, on a role of this test's own.
database_tasks() {
	ROLE=role$BATS_TEST_NUMBER
	db_role "$ROLE" "${1:-1h}" 2h
	for task in a b; do
		echo "task \"$task\" {"
		echo "  secret \"db\" { path = \"database/creds/$ROLE\" }"
		echo "}"
	done | config
}

start() {
	daemon_start && leasefs wait a && leasefs wait b
}

users() {
	cat "$MNT"/{a,b}/db/username
}

records() {
	printf '%s\n' "$LEASEFS_STATE_DIR/state/daemon/$1"*
}

@test "a lost key fails only its own secrets, and a put mends them" {
	leasefs store put kept v=1
	leasefs keyring rotate
	leasefs store put gone v=2
	lost=$(active_key)
	rm "$(active_key file)"
	config <<-'EOT'
		task "a" {
		  secret "s" {
		    provider = "local"
		    path     = "kept"
		  }
		}
		task "b" {
		  secret "s" {
		    provider = "local"
		    path     = "gone"
		  }
		}
	EOT
	daemon_start
	assert prints 1 cat "$MNT/a/s/v"
	run -1 cat "$MNT/b/s/v"
	assert_contains "$output" "Bad message"
	assert mentions "key $lost is lost" status_of b '.secrets[0].error'
	leasefs store put gone v=3
	eventually prints 3 cat "$MNT/b/s/v"
}

@test "the keys can be replaced under a running daemon, which then resumes its leases" {
	database_tasks
	start
	before=$(users)
	leasefs keyring rotate
	leasefs keyring rekey
	leasefs keyring prune
	assert prints 1 keys length
	daemon_stop
	start
	assert prints "$before" users
	assert prints 2 minted_users "$ROLE"
}

@test "rekey leaves a generated lease and a plain value as they are" {
	leasefs store generate session key
	leasefs store put plain v=1
	unset VAULT_ADDR
	config <<-'EOT'
		task "a" {
		  secret "session" { path = "session" }
		  secret "plain" { path = "plain" }
		}
	EOT
	daemon_start
	leasefs wait a
	before=$(status_of a '[.generation, .secrets[].lease_id] | join(" ")')
	leasefs keyring rotate
	leasefs keyring rekey
	consistently -t 1 prints "$before" status_of a '[.generation, .secrets[].lease_id] | join(" ")'
	daemon_stop
	daemon_start
	leasefs wait a
	assert prints "$before" status_of a '[.generation, .secrets[].lease_id] | join(" ")'
}

@test "a put over a generated secret arrives long before its next renewal" {
	leasefs store generate session key --ttl 1h
	config <<<'task "a" { secret "session" { provider = "local", path = "session" } }'
	daemon_start
	leasefs wait a
	leasefs store put session key=fixed
	eventually prints fixed cat "$MNT/a/session/key"
	leasefs store put session key=again
	eventually prints again cat "$MNT/a/session/key"
}

@test "so does a put over a lease that was resumed, or made while the daemon was down" {
	leasefs store generate before key --ttl 1h
	leasefs store generate after key --ttl 1h --max-ttl 1h
	config <<-'EOT'
		task "a" {
		  secret "before" { provider = "local", path = "before" }
		  secret "after" { provider = "local", path = "after" }
		}
	EOT
	daemon_start
	leasefs wait a
	generated=$(<"$MNT/a/after/key")
	daemon_stop
	leasefs store put before key=fixed
	daemon_start
	eventually prints fixed cat "$MNT/a/before/key"
	assert prints "$generated" cat "$MNT/a/after/key"
	leasefs store put after key=fixed
	eventually prints fixed cat "$MNT/a/after/key"
}

@test "a generated secret that is removed expires, and keeps its bytes" {
	leasefs store generate session key --ttl 1h
	config <<<'task "a" { secret "session" { provider = "local", path = "session" } }'
	daemon_start
	leasefs wait a
	before=$(<"$MNT/a/session/key")
	leasefs store rm session
	eventually prints expired status_of a '.secrets[0].state'
	assert prints "$before" cat "$MNT/a/session/key"
}

@test "a damaged lease record costs one new lease" {
	database_tasks
	start
	daemon_stop
	record=$(records secret- | head -n 1)
	truncate -s -1 "$record"
	cp "$record" damaged
	start
	eventually prints 3 minted_users "$ROLE"
	consistently prints 3 minted_users "$ROLE"
	cmp damaged "$LEASEFS_STATE_DIR"/aside/*/*
	eventually grep -q "lease record $record: damaged" daemon.log
	leasefs keyring verify
}

@test "with its only key lost, the daemon takes new leases and stores them" {
	database_tasks
	start
	daemon_stop
	rm "$(active_key file)"
	start
	before=$(users)
	daemon_stop
	start
	assert prints "$before" users
	assert prints 4 minted_users "$ROLE"
}

@test "a newer record or a wrong key file refuses the start and changes nothing" {
	database_tasks
	head -c 32 /dev/urandom >key
	echo "key_file = \"$T/key\"" >>leasefs.hcl
	start
	daemon_stop
	assert prints true active_key wrapped
	mv key right
	head -c 32 /dev/urandom >key
	before=$(state_digest)
	run -1 leasefs mount -c leasefs.hcl "$MNT"
	assert_contains "$output" "the key file $T/key does not fit"
	assert prints "$before" state_digest
	mv right key
	record=$(records secret- | head -n 1)
	mark_as_newer "$record"
	before=$(state_digest)
	run -1 leasefs mount -c leasefs.hcl "$MNT"
	assert_contains "$output" "$record: has format 2"
	assert prints "$before" state_digest
	refute mounted
	assert prints 2 minted_users "$ROLE"
}

@test "a full disk stops no renewal or rotation, and the state is written once there is room" {
	small_disk "$LEASEFS_STATE_DIR"
	database_tasks 10s
	start
	fill_disk "$LEASEFS_STATE_DIR"
	old=$(<"$MNT/a/db/username")
	leasefs rotate a
	eventually prints_other_than "$old" cat "$MNT/a/db/username"
	eventually grep -q 'No space left on device' daemon.log
	before=$(users)
	eventually prints_other_than "$(status_of b '.secrets[0].expires_at')" \
		status_of b '.secrets[0].expires_at'
	leasefs keyring verify
	rm "$LEASEFS_STATE_DIR/filler"
	eventually grep -q 'stored again' daemon.log
	daemon_stop
	start
	assert prints "$before" users
	assert prints 3 minted_users "$ROLE"
}

@test "a daemon starts and serves on a disk that is full from the first" {
	small_disk "$LEASEFS_STATE_DIR"
	fill_disk "$LEASEFS_STATE_DIR"
	database_tasks
	start
	can_log_in "$(<"$MNT/a/db/username")" "$(<"$MNT/a/db/password")"
}

@test "a crash before a task's first files are stored changes no version" {
	config <<<'task "a" {
		secret "s" { provider = "local", path = "late" }
	}'
	daemon_start
	eventually compgen -G "$LEASEFS_STATE_DIR/state/daemon/task-*"
	record=$(records task-)
	cp "$record" before
	leasefs store put late v=1
	leasefs wait a
	version=$(jq -er '.files[0].version' "$MNT/a/.leasefs/current/.manifest.json")
	daemon_stop
	refute cmp -s before "$record"
	cp before "$record"
	daemon_start
	leasefs wait a
	assert prints "$version" jq -r '.files[0].version' "$MNT/a/.leasefs/current/.manifest.json"
}
