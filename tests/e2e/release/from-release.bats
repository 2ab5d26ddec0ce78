# Tasks that began under the last release, and its notifiers, go on untouched under this build.
# `make upgrade-check` builds that release from the repository's history, and runs this.
# shellcheck disable=SC2016 # the templates' and the tasks' own
load ../lib/harness
load ../lib/leases
load ../lib/load
load ../lib/sandbox

setup_file() {
	need bwrap ssh-keygen
	vault_start
	postgres_start
	vault_pki web
	vault_write sys/mounts/ssh type=ssh
	vault_write ssh/config/ca generate_signing_key=true key_type=ed25519
	vault_write ssh/roles/r key_type=ca allow_user_certificates=true allowed_users=me default_user=me ttl=1h
	ssh-keygen -qt ed25519 -N '' -f "$FILE_DIR/id"
	vault_policy more <<<'path "ssh/sign/*" { capabilities = ["update"] }
		path "auth/token/create" { capabilities = ["update"] }'
}

install_from() {
	install "$1/leasefs" bin/next && mv bin/next bin/leasefs
}

every_file() {
	(cd "$MNT" && find -L . -name .leasefs -prune -o -type f -print | sort | xargs cksum)
}

start_release() {
	mkdir bin && install_from "$REPO/build/release/build" && cp "$REPO/build/release/build/leasefs-notify" bin/
	db_role "$ROLE" 1h 2h
	vault_approle "$ROLE" token_policies=app,more
	kv_put_json kv1/app '{"key": "value", "nothing": null}'
	kv_put kv1/optional key=value
	SPLAY=0s db_config "refresh_interval = \"1s\"
		$(printf 'secret "%s" { splay = "0s", path = "%s", %s }\n' \
			kv kv1/app 'env = { KEY = "key", NOTHING = "nothing" }' \
			optional kv1/optional 'optional = true' \
			tls pki/issue/web 'params = { common_name = "web" }' \
			ssh ssh/sign/r "params = { public_key = \"$(<"$FILE_DIR/id.pub")\" }" \
			child auth/token/create 'params = { ttl = "1h" }')"'
		template {
		  destination = "token"
		  splay       = "0s"
		  data        = "{{ (secret `auth/token/create` `ttl=2h`).Auth.ClientToken }}"
		}' "$(approle_config "$ROLE")"$'\n'"sandbox_socket = \"$T/socket/s\""
	install -d -m 777 out
	background daemon bin/leasefs mount -f -c leasefs.hcl "$MNT"
	PATH=$T/bin:$PATH eventually leasefs wait web
	PATH=$T/bin:$PATH notifier_start web db-task "$LOGINS"
	spec boxed <<<"secret \"db\" { splay = \"0s\", path = \"database/creds/$ROLE\" }"
	PATH=$T/bin:$PATH sandbox_start boxed
	eventually at_least 1 login_successes "$LOGINS"
	mkdir -m 700 private && vault_token app >private/token && echo text >private/text
	cat >added.hcl <<-EOT
		task "added" {
		  vault {
		    auth "token" { file = "$T/private/token" }
		  }
		  template {
		    destination = "out"
		    data        = "{{ file \`$T/private/text\` }}{{ (secret \`kv1/optional\`).Data.key }}"
		  }
		}
	EOT
	bin/leasefs task add added.hcl
	bin/leasefs wait added
	every_file >before
	assert grep -q kv/nothing before
}

nothing_has_changed() {
	eventually leasefs status --check
	leasefs refresh web
	leasefs refresh added
	consistently -t 5 eval 'every_file | diff before -'
	assert prints '0 1 1 2' echo "$(login_failures "$LOGINS") $(task_starts "$LOGINS")" \
		"$(count_lines out/boxed.starts) $(minted_users "$ROLE")"
}

the_next_change_is_made_as_now() {
	assert_ne "$(status_of web '.secrets[] | select(.path == "ssh/sign/r") | .expires_at')" null
	assert prints "$(id -u leasefs)" daemon_field worker_uid
	echo next >private/text
	leasefs refresh added
	assert grep -q next "$MNT/added/out"
	kv_put_json kv1/app '{"key": "next", "nothing": null}'
	eventually prints 2 task_starts "$LOGINS"
	refute test -e "$MNT/web/kv/nothing"
	leasefs rotate web
	assert test -s "$MNT/web/tls/fullchain.pem" -a -s "$MNT/web/child/token"
	eventually prints 2 login_users "$LOGINS"
	leasefs wait web --applied
	assert prints false status_of web '.notifiers[].reports'
	assert mentions 'it cannot validate, go back' leasefs status web
}

@test "an upgrade changes no file, mints nothing and restarts no task" {
	start_release
	install_from "$BIN"
	leasefs upgrade
	eventually test "/proc/$(worker_pid)/exe" -ef bin/leasefs
	nothing_has_changed
	the_next_change_is_made_as_now
}

@test "nor does a cold start on the release's state" {
	start_release
	bin/leasefs unmount && await_exit daemon
	daemon_start
	eventually at_least 2 eval 'sandbox_names | wc -l'
	nothing_has_changed
	the_next_change_is_made_as_now
}

@test "the release's daemon is not asked for what it would misread" {
	start_release
	run -1 leasefs rotate web --block tls
	assert_contains "$output" "too old for --block"
	run -1 leasefs wait web --applied
	assert_contains "$output" "too old for --applied"
	assert prints 2 minted_users "$ROLE"
}

start_release_under_load() {
	unset VAULT_ADDR VAULT_TOKEN
	mkdir bin && install_from "$REPO/build/release/build" && cp "$REPO/build/release/build/leasefs-notify" bin/
	counter_config
	background daemon bin/leasefs mount -f -c leasefs.hcl "$MNT"
	eventually leasefs wait web
	leasefs wait steady
	lease=$(status_of steady '.secrets[0].lease_id')
	PATH=$T/bin:$PATH load_start
}

load_goes_on() {
	eventually at_least $(($(stat -c %s floor) + 3)) stat -c %s floor
	load_stop
	assert prints "$lease" status_of steady '.secrets[0].lease_id'
}

@test "readers and the release's notifiers notice nothing of an upgrade" {
	start_release_under_load
	install_from "$BIN"
	leasefs upgrade
	assert prints "$(id -u leasefs)" daemon_field worker_uid
	load_goes_on
}

@test "an upgrade that fails once the state is shared leaves the release serving and storing" {
	need strace
	start_release_under_load
	install_from "$PLAIN_BIN"
	# Only a new worker makes this call.
	background strace strace -fp "$(keeper_pid)" -o /dev/null -e inject=landlock_restrict_self:signal=KILL
	eventually grep -q attached strace.log
	run -1 leasefs upgrade
	assert_contains "$output" 'the old one goes on serving'
	stop strace
	assert prints leasefs stat -c %G "$LEASEFS_STATE_DIR/state"
	load_goes_on
	leasefs rotate steady
	lease=$(status_of steady '.secrets[0].lease_id')
	leasefs upgrade
	daemon_stop
	daemon_start
	eventually prints "$lease" status_of steady '.secrets[0].lease_id'
	refute grep -q 'cannot store' daemon.log
}
