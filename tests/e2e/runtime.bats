# leasefs-runtime under Docker and Podman, without Nomad.
# seconds: 80
# shellcheck disable=SC2016 # the tasks' scripts are for their own shells
load lib/harness
load lib/inject

setup_file() {
	vault_start
	sandbox_dir_mount
	docker_start
	podman_start
	rootfs_make "$T/root"
	rootfs_script "$T/root" /bin/entry <<<'echo "entry $(id -u) ${WORD-none} $*"; exec "$@"'
	rootfs_script "$T/root" /bin/idle <<<'trap exit TERM; sleep 600 & wait'
	rootfs_script "$T/root" /init <<<'[ $$ = 1 ] || exit 100; echo "init $WORD"; exec idle'
	image_make localhost/app:1 "$T/root" --entrypoint '["/bin/entry"]' --cmd '["idle"]' --user 1000 \
		--healthcheck '[ "$WORD" = "$(cat "$LEASEFS_DIR/app/word")" ]'
	host_start
}

before_each() {
	kv_put kv/app word=first-value
	mkdir conf
	vault_token app >conf/token
	spec_with ''
}

after_each() {
	docker_purge && podman_purge
}

# spec_with TEXT [PATH]
spec_with() {
	cat >conf/web.hcl <<-EOT
		task "web" {
		  vault {
		    auth "token" { file = "token" }
		  }
		  refresh_interval = "1s"
		  secret "app" {
		    path  = "${2:-kv/app}"
		    env   = { WORD = "word" }
		    splay = "0s"
		  }
		  $1
		}
	EOT
}

# start ENGINE [FLAG...]: the container "web".
start() {
	"$1" run -d --name web --runtime leasefs -v "$T/conf:/conf:ro" -e LEASEFS_SPEC=/conf/web.hcl \
		"${@:2}" localhost/app:1 >/dev/null
}

logs() {
	"$1" logs web 2>&1
}

word_in_exec() {
	"$1" exec "${@:2}" web sh -c 'echo "${WORD-none}"'
}

# follows_rotation ENGINE [FLAG...]
follows_rotation() {
	start "$@" --read-only --cap-drop all --security-opt no-new-privileges || return
	assert prints first-value word_in_exec "$1" || return
	eventually mentions 'entry 1000 first-value idle' logs "$1" || return
	kv_put kv/app word=second-value
	eventually mentions 'entry 1000 second-value idle' logs "$1" &&
		assert prints second-value word_in_exec "$1" &&
		assert prints second-value word_in_exec "$1" --user root &&
		assert prints own word_in_exec "$1" -e WORD=own &&
		refute_contains "$("$1" inspect web)" -value &&
		"$1" stop web && eventually prints '[]' host_tasks .
}

@test "docker run keeps the image's entry point, user and command, on a rotating secret" {
	follows_rotation docker
}

@test "so does podman run" {
	follows_rotation podman
}

@test "an engine's own init stays the first process" {
	for engine in docker podman; do
		start "$engine" --init
		assert prints first-value word_in_exec "$engine"
		assert_match "$("$engine" exec web cat /proc/1/cmdline | tr '\0' ' ')" "^/[a-z]+/$engine-init -- /dev/leasefs/leasefs-notify "
	done
}

@test "an image's own init is the first process, and a change ends it for the engine to restart" {
	spec_with 'linger = "30s"'
	start docker --entrypoint /init --restart always
	assert prints first-value word_in_exec docker
	name=$(host_tasks '.[].name')
	kv_put kv/app word=second-value
	eventually mentions 'init second-value' logs docker
	assert prints 1 docker inspect -f '{{.RestartCount}}' web
	assert prints "$name" host_tasks '.[].name'
	docker rm -f web
	on_host leasefs task rm "$name"

	spec_with 'startup_timeout = "1s"' kv/absent
	start docker --entrypoint /init
	assert prints 125 docker wait web
}

@test "health checks get the variables, and no value is in a bundle or an engine's files" {
	word=value-$SRANDOM
	kv_put kv/app "word=$word"
	start docker
	eventually prints healthy docker inspect -f '{{.State.Health.Status}}' web
	start podman
	podman healthcheck run web
	background exec docker exec web sh -c 'echo in; sleep 600'
	eventually grep -q in exec.log
	assert grep -rqs /dev/leasefs/leasefs-notify --include config.json "$DOCKER_DIR"
	assert prints '' eval 'find "$DOCKER_DIR" "$PODMAN_DIR" "$TMPDIR" -xdev -type f -size -1024k -print0 |
		xargs -0 grep -ls "$word" | grep -vE "(-json|/ctr)\.log$" || true'
}

@test "an exec has the variables while the daemon is stopped, and after it was killed" {
	start docker
	keeper=$(on_host keeper_pid) worker=$(on_host worker_pid)
	kill -STOP "$keeper" "$worker"
	run timeout 20 docker exec web sh -c 'echo $WORD'
	kill -9 "$worker" "$keeper"
	assert_eq "$status $output" '0 first-value'
	eventually gone daemon
	assert prints first-value word_in_exec docker
	host_resume
	eventually prints first-value docker exec web cat /dev/leasefs/task/app/word
}

@test "a container is not started until its secrets are there, or have failed" {
	spec_with '' kv/late
	background run start docker
	eventually prints missing host_tasks '.[].state'
	consistently alive run
	kv_put kv/late word=late
	await_exit run
	assert prints late word_in_exec docker
	docker rm -f web

	spec_with 'startup_timeout = "1s"' kv/absent
	for engine in docker podman; do
		start "$engine"
		assert prints 125 "$engine" wait web
		assert_match "$(logs "$engine")" 'not ready after 1s.*kv/(data/)?absent \(missing'
	done
}

@test "a container that drops from root reads by the files' modes and owners, and runs a program" {
	spec_with 'template {
		  destination = "open"
		  data        = "to all"
		  perms       = "644"
		}
		template {
		  destination = "deep/owned"
		  data        = "to app"
		  perms       = "600"
		  uid         = 1000
		}
		template {
		  destination = "program"
		  data        = "#!/bin/sh\necho runs"
		  perms       = "755"
		}'
	start docker --user root
	run docker exec web su app -c 'cd $LEASEFS_DIR; cat open deep/owned; ./program; cat app/word .leasefs/env'
	assert_contains "$output" 'to allto appruns'
	assert_eq "$(grep -c 'Permission denied' <<<"$output")" 2
	run -1 docker exec --user nobody web cat /dev/leasefs/task/deep/owned
}

@test "a container runs on a directory that is bound into it" {
	printf 'task "bound" {\nuser = 1000\nsecret "app" {\nprovider = "local"\npath = "app"\nenv = { WORD = "word" }\n}\n}\n' >bound.hcl
	on_host leasefs store put app word=stored
	on_host leasefs task add bound.hcl
	run -0 docker run --rm --runtime leasefs --mount "type=bind,src=$FILE_DIR/mnt/bound,dst=/secrets,ro" \
		-e LEASEFS_DIR=/secrets localhost/app:1 true
	assert_eq "${lines[-1]}" 'entry 1000 stored true'
	on_host leasefs task rm bound
}

@test "any other container is left untouched, and cannot name the real runtime" {
	printf '#!/bin/sh\ntouch %s/ran\n' "$T" | install /dev/stdin other
	run -0 docker run --rm --runtime leasefs -e "LEASEFS_RUNC=$T/other" -e LEASEFS_SPEC= localhost/app:1 \
		sh -c 'echo $$; ! test -e /dev/leasefs'
	assert_eq "${lines[-1]}" 1
	refute test -e ran
	LEASEFS_RUNC=$T/other leasefs-runtime --version
	assert test -e ran
}

@test "a spec is a path inside the container, never on the host" {
	run docker run --rm --runtime leasefs -e "LEASEFS_SPEC=$T/conf/web.hcl" localhost/app:1
	assert_eq "$status" 2
	assert_contains "$output" 'web.hcl: No such file'
}

@test "without a daemon's notifier, each engine shows what is missing" {
	mv "$SANDBOX_DIR/leasefs-notify" kept
	run start docker
	from_docker=$output
	run -127 start podman
	mv kept "$SANDBOX_DIR/leasefs-notify"
	assert_contains "$from_docker" 'needs a leasefs daemon with sandbox_socket'
	assert_contains "$output" 'needs a leasefs daemon with sandbox_socket'
}
