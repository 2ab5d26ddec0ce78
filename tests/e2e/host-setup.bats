#!/usr/bin/env bats
# seconds: 90
# `leasefs-setup` puts the shipped snippets in place, and `leasefs doctor` sees the difference.
load lib/harness

setup_file() {
	need make runc socat && use_fetched docker
	export PREFIX=$T/prefix
	make -s -C "$REPO" --old-file all install BUILD="$BUILD_DIR" PREFIX="$PREFIX" >/dev/null
	cp "$BIN/leasefs" "$PREFIX/bin/"
	export PATH=$PREFIX/bin:$PATH SNIPPETS=$PREFIX/share/leasefs SETTINGS=$PREFIX/etc/leasefs
}

# Each test has an /etc of its own, in which no engine has been set up.
before_each() {
	mkdir -p etc/{upper,work}
	cp /etc/{passwd,group} "$T/etc/upper"
	mount -t overlay -o "lowerdir=/etc,upperdir=$T/etc/upper,workdir=$T/etc/work" etc /etc
	at_scope_end restore_etc
	rm -rf /etc/{docker,containerd,nomad.d,containers/containers.conf{,.d}} "${SETTINGS:?}"/*
	mkdir /etc/{docker,containerd,nomad.d}
	sandbox_dir_mount
}

after_each() {
	nomad_purge
}

restore_etc() {
	umount --lazy /etc
}

# serve: a daemon with the sandbox socket, and no engine set up.
serve() {
	cp "$SNIPPETS/daemon-sandbox.hcl" "$SETTINGS"
	daemon_start "$SETTINGS"
}

# doctor_among PROGRAM...: runs doctor on a host that has only those programs.
doctor_among() {
	local program
	rm -rf "$T/path" && mkdir "$T/path"
	for program; do ln -s "$(command -v "$program")" "$T/path/"; done
	env PATH="$T/path" "$PREFIX/bin/leasefs" doctor
}

# warns SUBJECT CAUSE REMEDY: doctor passes, with this warning and this remedy.
warns() {
	local said
	said=$(leasefs doctor) && assert_contains "$(grep -A1 "warn  $1.*$2" <<<"$said" || echo "$said")" "fix: $3"
}

# in_order ENGINE FINDING: doctor has this good finding, and no warning about the engine.
in_order() {
	local said
	said=$(leasefs doctor) && assert_match "$said" "ok    $1: [^:]*$2" && refute_contains "$said" "warn  $1"
}

# refused ENGINE FILE REASON: the set-up leaves FILE as it is, and prints what to add.
refused() {
	cp "$2" before
	run -1 leasefs-setup "$1"
	assert_match "$output" "$3.*Merge this in by hand:.*leasefs"
	assert cmp before "$2"
	refute compgen -G "$2.leasefs*"
}

settings_digest() {
	find "$SETTINGS" /etc/{docker,containerd,containers,nomad.d} -type f -printf '%i ' -exec sha256sum {} \;
}

# gets_secret ENGINE [FLAG...]: a container that asks for leasefs sees its variable.
gets_secret() {
	printf 'template {\n destination = "env"\n env = true\n data = "WORD=rendered"\n}\n' >spec.hcl
	assert prints rendered "$1" run --rm "${@:2}" -v "$T/spec.hcl:/spec.hcl:ro" -e LEASEFS_SPEC=/spec.hcl \
		"$BUSYBOX_IMAGE" sh -c 'echo "$WORD"'
}

@test "without sandbox_socket doctor asks no engine, and warns of nothing" {
	daemon_start "$SETTINGS"
	run -0 leasefs doctor
	assert_contains "$output" "0 problems, 0 warnings"
	assert prints 1 count_lines <(echo "$output") 'andbox|Nomad|Docker|Podman|containerd'
}

@test "an engine that is absent is no finding, and one that is down or hangs is a warning" {
	serve
	run -0 doctor_among runc
	assert_contains "$output" "leasefs-runtime is in front of runc version"
	assert_contains "$output" "0 problems, 0 warnings"
	refute grep refused daemon.log

	run -0 doctor_among runc dockerd docker nomad
	assert_match "$output" "warn  Docker: cannot ask for its settings[^;]*fix: start Docker"
	assert_match "$output" "warn  Nomad: cannot ask for its settings.*connection refused"

	echo 'nomad { address = "http://127.0.0.1:4747" }' >"$SETTINGS/nomad.hcl"
	leasefs reload
	run -1 doctor_among runc nomad
	assert_contains "$(grep 'Nomad: cannot ask' <<<"$output")" 127.0.0.1:4747
	rm "$SETTINGS/nomad.hcl"
	leasefs reload

	install -D /dev/stdin hangs/podman <<<$'#!/bin/sh\nexec /bin/sleep 600'
	PATH=$T/hangs:$PATH run -0 doctor_among runc podman
	assert_contains "$output" "warn  Podman: cannot ask for its settings: podman gave no answer in 10 s"
}

@test "doctor names a missing socket, notifier or runtime" {
	cp "$SNIPPETS/daemon-sandbox.hcl" "$SETTINGS"
	run -0 leasefs doctor -c "$SETTINGS"
	assert_contains "$output" "warn  cannot connect to $SANDBOX_DIR/sandbox.sock"
	assert_contains "$output" "warn  there is no notifier to run at $SANDBOX_DIR/leasefs-notify"

	serve
	LEASEFS_RUNC=/absent run -0 doctor_among
	assert_match "$output" "warn  [^ ]*leasefs-runtime has no runtime behind it.*fix: install runc"

	install /bin/true "$SANDBOX_DIR/leasefs-notify"
	warns "" "is not the installed notifier" "the daemon copies it"
	leasefs upgrade
	eventually mentions "ok    the notifier is beside the socket" doctor_among runc

	echo "sandbox_socket = \"$T/other/socket\"" >"$SETTINGS/daemon-sandbox.hcl"
	mkdir other
	background stale socat UNIX-LISTEN:other/socket -
	eventually test -S other/socket
	stop stale KILL
	assert mentions "cannot connect to $T/other/socket: Connection refused" leasefs doctor -c "$SETTINGS"
	leasefs reload
	warns leasefs-runtime "does not look for the daemon at $T/other/socket" "for containers"
}

@test "Docker gets the runtime, and keeps its own settings" {
	docker_start '{"runtimes": {"mine": {"path": "/bin/true"}}, "labels": ["rack=7"]}'
	# The daemon's own file, behind the link that a configuration manager might leave.
	ln -s "$DOCKER_DIR/daemon.json" /etc/docker/
	chmod 640 "$DOCKER_DIR/daemon.json"
	before=$(jq -S . /etc/docker/daemon.json)
	serve
	warns Docker 'no runtime "leasefs"' 'run `leasefs-setup docker`'

	assert mentions "systemctl reload docker" leasefs-setup docker
	assert prints "$before" jq -S 'del(.runtimes.leasefs)' "$DOCKER_DIR/daemon.json"
	assert prints 640 stat -c %a "$DOCKER_DIR/daemon.json"
	warns Docker 'no runtime "leasefs"' 'run `leasefs-setup docker`, and reload Docker'
	signal HUP dockerd
	eventually in_order Docker 'has the runtime'
	assert prints "$PREFIX/bin/leasefs-runtime" docker info --format '{{.Runtimes.leasefs.Path}}'
	gets_secret docker --runtime leasefs
}

@test "a daemon.json that cannot be merged safely is left alone" {
	local file=/etc/docker/daemon.json text
	for text in '{"debug": true,}' '[]' '{"runtimes": []}' '{} {}'; do
		echo "$text" >$file
		refused docker $file "is not a JSON object"
	done
	echo '{"default-ulimits": {"core": {"Name": "core", "Hard": 9223372036854775807, "Soft": 0}}}' >$file
	refused docker $file "a number that jq might round"

	: >$file
	background flagged bash -c 'sleep 600 & wait' dockerd --add-runtime other=/bin/true
	eventually pgrep -f -- --add-runtime
	refused docker $file "runs with --add-runtime"
	stop flagged
	leasefs-setup docker
	assert cmp $file "$SNIPPETS/docker-daemon.json"
}

# podman_in_etc: Podman as on a host, where it reads /etc/containers and chooses its own runtime.
podman_in_etc() {
	podman_start
	sed '/^runtime =/,$d' "$CONTAINERS_CONF" >/etc/containers/containers.conf
	unset CONTAINERS_CONF
}

@test "Podman gets the runtime as its default" {
	podman_in_etc
	serve
	warns Podman 'no runtime "leasefs"' 'run `leasefs-setup podman`'
	leasefs-setup podman
	in_order Podman 'has the runtime'
	assert prints "$PREFIX/bin/leasefs-runtime" podman info --format '{{.Host.OCIRuntime.Path}}'
	gets_secret podman
	assert prints plain podman run --rm "$BUSYBOX_IMAGE" echo plain
	assert prints plain podman run --rm --runtime runc "$BUSYBOX_IMAGE" echo plain
}

@test "Podman keeps a default runtime that was chosen, and the cost to Nomad is named" {
	need nomad
	podman_in_etc
	echo 'runtime = "runc"' >>/etc/containers/containers.conf
	serve
	refused podman /etc/containers/containers.conf "chooses another default runtime"
	assert prints runc podman info --format '{{.Host.OCIRuntime.Name}}'
	warns Podman "default runtime is not" 'run `leasefs-setup podman`'
	assert mentions 'ok    Podman: it has the runtime "leasefs"' leasefs doctor
	gets_secret podman --runtime leasefs
}

# The settings of containerd's handler NAME, as it reads them.
handler() {
	containerd config dump | awk -v name="runtimes.$1" '/^ *\[/ { inside = index($0, name) } inside'
}

@test "containerd gets the handler, and keeps runc and its cgroup driver" {
	local file=/etc/containerd/config.toml runc
	serve
	warns containerd 'no handler "leasefs"' "if it runs Kubernetes's pods, run \`leasefs-setup containerd\`"
	echo 'version = 2' >$file
	runc=$(handler runc)
	rm $file
	assert mentions "kubectl apply -f $SNIPPETS/runtimeclass.yaml" leasefs-setup containerd
	in_order containerd 'have the handler'
	assert prints "$runc" handler runc
	assert mentions "SystemdCgroup = false" handler leasefs

	containerd config default | sed 's/SystemdCgroup = false/SystemdCgroup = true/' | tee before >$file
	leasefs-setup containerd
	assert cmp -n "$(stat -c %s before)" before $file
	assert mentions "SystemdCgroup = true" handler leasefs
	assert mentions "BinaryName = \"$PREFIX/bin/leasefs-runtime\"" handler leasefs
}

@test "a config.toml to which nothing can be added is left alone, and Docker's needs nothing" {
	local file=/etc/containerd/config.toml
	printf 'version = 2\n[plugins."io.containerd.grpc.v1.cri"]\nsandbox_image = "mine"\n' >other.toml
	printf 'version = 2\nimports = ["%s"]\n' "$T/other.toml" >$file
	refused containerd $file "would not work"
	echo 'version = ' >$file
	refused containerd $file "containerd cannot read"

	echo 'disabled_plugins = ["cri"]' >$file
	serve
	assert mentions "0 problems, 0 warnings" doctor_among runc containerd
}

@test "a pod runs on the shipped handler and RuntimeClass" {
	kubernetes_start
	serve
	sed -i '/^leasefs\./d' "$KUBERNETES_DIR/containerd.toml"
	leasefs-setup "containerd=$KUBERNETES_DIR/containerd.toml"
	signal TERM "$(pgrep -f "^containerd --config $KUBERNETES_DIR/")"
	eventually gone node-containerd
	background node-containerd in_node containerd --config "$KUBERNETES_DIR/containerd.toml"
	kubectl apply -f "$SNIPPETS/runtimeclass.yaml"
	kubectl create configmap spec \
		--from-literal spec.hcl=$'template {\n destination = "env"\n env = true\n data = "WORD=rendered"\n}'
	kubectl apply -f - <<-EOF
		apiVersion: v1
		kind: Pod
		metadata: {name: web}
		spec:
		  runtimeClassName: leasefs
		  volumes: [{name: spec, configMap: {name: spec}}]
		  containers:
		  - name: web
		    image: $BUSYBOX_IMAGE
		    command: [sh, -c, 'echo "\$WORD"; exec sleep 600']
		    env: [{name: LEASEFS_SPEC, value: /spec/spec.hcl}]
		    volumeMounts: [{name: spec, mountPath: /spec}]
	EOF
	eventually -t 60 prints rendered kubectl logs web
}

# nomad_in_etc: an agent that reads /etc/nomad.d, and knows nothing of leasefs. It finds Docker by
# DOCKER_HOST, so it needs no plugin block.
nomad_in_etc() {
	docker_start
	nomad_start
	sed '/host_volume "leasefs"/d; /^plugin "docker"/,/^}/d' "$NOMAD_DIR/agent.hcl" >/etc/nomad.d/nomad.hcl
	ln -sf /etc/nomad.d "$NOMAD_DIR/agent.hcl"
	NOMAD_TOKEN=$(nomad_token doctor <<<'agent { policy = "read" }')
}

docker_plugin() {
	nomad_read agent/self ".config.Plugins[] | select(.Name == \"docker\").Config | $1 | tojson"
}

@test "Nomad gets the volume and the runtime beside its defaults, and the daemon its address" {
	vault_start
	nomad_in_etc
	nomad_restart
	unset VAULT_ADDR VAULT_TOKEN
	NOMAD_ADDR='' serve
	warns Nomad "cannot ask for its settings.*403" "start the agent; with ACLs, set NOMAD_TOKEN"
	export NOMAD_TOKEN
	warns Nomad 'no host volume "leasefs"' 'run `leasefs-setup nomad`'
	warns Nomad 'allow_runtimes lacks "leasefs"' 'run `leasefs-setup nomad`'
	warns Nomad 'no nomad block' 'run `leasefs-setup nomad`'
	warns Nomad 'uses Vault' 'add vault {'

	assert mentions "systemctl restart nomad" leasefs-setup nomad
	echo 'vault { address = "http://127.0.0.1:8200" }' >"$SETTINGS/vault.hcl"
	leasefs reload
	nomad_restart
	in_order Nomad 'docker tasks may use'
	assert prints '["runc","nvidia","leasefs"]' docker_plugin .allow_runtimes

	sed -i /read_only/d /etc/nomad.d/00-leasefs-volume.hcl
	assert mentions "kept /etc/nomad.d/00-leasefs-volume.hcl" leasefs-setup nomad
	nomad_restart
	warns Nomad "it is writable" "set read_only = true"
}

@test "Nomad keeps a docker block of the operator's, written before the set-up or after" {
	nomad_in_etc
	leasefs-setup nomad
	printf 'plugin "docker" {\n config {\n allow_privileged = true\n }\n}\n' >/etc/nomad.d/docker.hcl
	nomad_restart
	assert prints true docker_plugin .allow_privileged

	rm /etc/nomad.d/00-leasefs-*
	refused nomad /etc/nomad.d/docker.hcl "has settings for docker"
	assert prints 00-leasefs-volume.hcl env -C /etc/nomad.d find . -name '*leasefs*' -printf %f
	sed -i 's/ allow_privileged/allow_runtimes = [\n"runc",\n"leasefs",\n]\n&/' /etc/nomad.d/docker.hcl
	leasefs-setup nomad

	echo '{"client": {"options": {"docker.volumes.enabled": "true"}}}' >/etc/nomad.d/options.json
	rm /etc/nomad.d/docker.hcl
	refused nomad /etc/nomad.d/options.json "has settings for docker"
}

@test "a second run changes nothing" {
	leasefs-setup nomad consul docker podman containerd
	assert grep -qx "consul {}" "$SETTINGS/daemon-consul.hcl"
	before=$(settings_digest)
	assert mentions "changed nothing" leasefs-setup nomad consul docker podman containerd
	assert prints "$before" settings_digest
	leasefs check --daemon -c "$SETTINGS"
}

@test "the daemon keeps its own nomad block and socket" {
	printf 'nomad { address = "https://nomad.invalid" }\nvault { namespace = "a" }\n' >"$SETTINGS/mine.hcl"
	leasefs-setup nomad
	assert prints $'daemon-sandbox.hcl\nmine.hcl' ls "$SETTINGS"

	rm "$SETTINGS/daemon-sandbox.hcl"
	echo 'sandbox_socket = "/run/mine/socket"' >"$SETTINGS/mine.hcl"
	refused docker "$SETTINGS/mine.hcl" "has another sandbox_socket"
	echo 'task "web" {' >"$SETTINGS/mine.hcl"
	refused docker "$SETTINGS/mine.hcl" "mine.hcl:1:"
	assert prints mine.hcl ls "$SETTINGS"
}

@test "a mistaken command line, or a user who is not root, changes nothing" {
	before=$(settings_digest)
	run -2 leasefs-setup
	run -2 leasefs-setup docker dokcer
	assert_contains "$output" 'unknown engine "dokcer"'
	run -1 as_user 65534 leasefs-setup docker
	assert_contains "$output" "only root"
	assert prints "$before" settings_digest
	run -1 leasefs-setup nomad=/etc/absent
	assert_contains "$output" "/etc/absent is no directory"
}
