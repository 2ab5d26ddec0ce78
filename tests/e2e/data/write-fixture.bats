#!/usr/bin/env bats
# Writes build/fixture, a state directory in this build's formats, for stored-formats.bats:
#
#   tests/e2e/run build tests/e2e/data/write-fixture.bats
#
# A release that changes a format adds its fixture beside the earlier ones, which never change.
load ../lib/harness

@test "write a fixture" {
	vault_start
	postgres_start
	db_role app 10s 10s
	kv_put kv/app key=made-up
	# State is bound to its paths, so the fixture is always used at this one.
	mkdir /run/fixture && cd /run/fixture
	export LEASEFS_STATE_DIR=/run/fixture/state
	echo 'a made-up key file, for this fixture alone' >key
	echo "$VAULT_TOKEN" >"$T/token"
	ln -s "$T/token" token
	printf '\xff\xfe\0\n' | leasefs store put app/db user=made-up bytes=- --key-file key
	leasefs keyring rotate
	leasefs store generate app/session key --ttl 36000d --max-ttl 36500d
	cat >leasefs.hcl <<-'EOT'
		vault {
		  address = "http://127.0.0.1:8200"
		  auth "token" { file = "/run/fixture/token" }
		}
		task "remote" {
		  secret "db" { path = "database/creds/app" }
		  template {
		    destination = "app.env"
		    env         = true
		    data        = "KEY={{ with secret \"kv/app\" }}{{ .Data.data.key }}{{ end }}"
		  }
		}
	EOT
	cat >"$T/added.hcl" <<-'EOT'
		task "added" {
		  secret "db" { provider = "local", path = "app/db" }
		  secret "session" { provider = "local", path = "app/session" }
		}
	EOT
	daemon_start leasefs.hcl
	leasefs task add "$T/added.hcl"
	leasefs wait remote
	leasefs wait added
	leasefs rotate added
	mkdir expected
	cp -r "$MNT"/{added,remote} expected
	rm -r expected/*/.leasefs
	status_of added '[.generation, .secrets[].lease_id] | tojson' >added.json
	daemon_stop
	rm -r token state/control "$BUILD_DIR/fixture" -f
	cp -r --no-preserve=mode /run/fixture "$BUILD_DIR/fixture"
}
