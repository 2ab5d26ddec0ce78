# `run --secret`: a command on a secret's fields, with no configuration.
# seconds: 25
# shellcheck disable=SC2016 # the commands are for their own shells
load lib/harness
load lib/no_fuse

setup_file() {
	remove_fuse_device
	vault_start
}

without_vault() {
	env -u VAULT_ADDR -u VAULT_TOKEN "$@"
}

# as_newcomer COMMAND...: an ordinary user with a home, and nothing else.
as_newcomer() {
	as_user 1234 env -i HOME="$T/home" PATH="$PLAIN_BIN:/usr/bin:/bin" "$@"
}

@test "an ordinary user without FUSE goes from a .env file to a running command in two commands" {
	install -d -o 1234 -g 1234 home
	cd home
	printf '%s\r\n' '# settings' 'export API_KEY=s3cr3t' 'GREETING="hello, world"' >.env
	refute test -e /dev/fuse

	run -0 as_newcomer leasefs store import app .env
	run -0 as_newcomer leasefs run --no-mount --secret app -- sh -c \
		'echo "$(id -u) $API_KEY $GREETING $(cat "$LEASEFS_DIR/app/API_KEY")"; readlink /proc/self/ns/user /proc/self/ns/mnt'
	assert_eq "$output" "1234 s3cr3t hello, world s3cr3t"$'\n'"$(readlink /proc/self/ns/{user,mnt})"

	refute grep -r s3cr3t .local
	assert prints '' private_dirs
	run -125 as_newcomer leasefs run --secret app -- true
	assert_contains "$output" --no-mount
}

@test "several secrets give their fields, and a change restarts the command" {
	leasefs store put app ONE=1
	leasefs store put app/db TWO=2
	background app without_vault leasefs run --no-mount --secret app --secret app/db --secret app -- \
		sh -c 'echo $ONE $TWO $(ls "$LEASEFS_DIR") >>starts; exec sleep 100'
	eventually prints '1 2 app app-db' cat starts
	assert prints fresh status_of app .state
	leasefs store put app/db TWO=3
	eventually prints $'1 2 app app-db\n1 3 app app-db' cat starts
}

@test "the provider is the default one, unless --provider names another" {
	kv_put kv/app WHERE=vault
	leasefs store put kv/app WHERE=store
	assert prints vault leasefs run --no-mount --secret kv/app -- printenv WHERE
	assert prints store leasefs run --no-mount --secret kv/app --provider local -- printenv WHERE
	leasefs store put app WHERE=store
	background app leasefs run --no-mount --secret app -- true
	eventually grep -q -- '--provider local' app.log
	vault_approle laptop
	approle_config laptop | config
	assert prints vault env -u VAULT_TOKEN leasefs run --no-mount -c leasefs.hcl --secret kv/app -- printenv WHERE
}

@test "a path is text" {
	local path='kv/a"b ${HOME} $${x} %{if} {{.}}\n' encoded
	encoded=$(jq -rn --arg path "${path#kv/}" '$path | @uri')
	kv_put "kv/$encoded" FOUND=yes
	assert prints yes leasefs run --no-mount --secret "$path" -- printenv FOUND
}

@test "bad options are named, and start nothing" {
	run -2 leasefs run --secret a/../b -- touch started
	assert_match "$output" '^leasefs: --secret: path .*without "\.\."'
	run -2 leasefs run --secret $'a\xff' -- touch started
	assert_contains "$output" UTF-8
	run -2 leasefs run --secret a/b --secret a-b -- touch started
	assert_contains "$output" 'share the directory a-b'
	run -2 leasefs run --secret a --provider locl -- touch started
	assert_match "$output" '^leasefs: --secret: provider .*local'
	config <<<'task "web" {}'
	run -2 leasefs run -c leasefs.hcl --provider local -- touch started
	run -2 leasefs run -c leasefs.hcl --secret a -- touch started
	assert_match "$output" 'leasefs.hcl:1:1: .*env = true'
	refute test -e started
}

@test "it works in a default container: as root, as a user, and without capabilities" {
	local options
	docker_start
	rootfs_make ci && rootfs_add ci "$PLAIN_BIN/leasefs" curl
	rootfs_script ci /bin/job <<-'EOT'
		export LEASEFS_STATE_DIR=/tmp/state
		echo VALUE=one | leasefs store import app - >/dev/null 2>&1
		exec leasefs run --no-mount --secret app -- sh -c 'echo "$VALUE"; [ "$VALUE" = one ] || exit 7
			leasefs store patch app VALUE=two >/dev/null; exec sleep 60'
	EOT
	image_make localhost/ci:1 ci
	for options in --user=0 --user=1000 --cap-drop=ALL; do
		background "job$options" docker run --rm --network none "$options" localhost/ci:1 job
	done
	for options in --user=0 --user=1000 --cap-drop=ALL; do
		await_exit "job$options" 40
		assert_eq "$status" 7
		assert prints $'one\nleasefs: task app: app/VALUE changed; restarting\ntwo' cat "job$options.log"
	done
}
