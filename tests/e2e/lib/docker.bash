# A real Docker, from the programs that tests/setup unpacked. It has no bridge, so a container has
# no network, or with `--network host` this file's loopback.

# docker_start [JSON]: the processes "dockerd" and "containerd". Exports DOCKER_DIR and DOCKER_HOST,
# after which `docker` is its client. Live restore is on, and the runtime "leasefs" is
# $BIN/leasefs-runtime. JSON is as for docker_configure.
docker_start() {
	use_fetched docker && need runc busybox || return
	export DOCKER_DIR=$T/docker
	export DOCKER_HOST=unix://$DOCKER_DIR/docker.sock DOCKER_CONFIG=$DOCKER_DIR/client
	mkdir -p "$DOCKER_CONFIG"
	# Podman reads this too, and fails without it.
	echo '{}' >"$DOCKER_CONFIG/config.json"
	at_scope_end docker_stop
	# dockerd raises the limits of the kernel's keyrings, which no namespace holds.
	mountpoint -q /proc/sys || mount --bind -o ro /proc/sys /proc/sys
	containerd_config "$DOCKER_DIR" grpc.v1.cri >"$DOCKER_DIR/containerd.toml"
	background containerd containerd --config "$DOCKER_DIR/containerd.toml"
	docker_configure "${1-}" && eventually test -S "$DOCKER_DIR/containerd.sock" &&
		docker_launch && busybox_archive | docker_load
}

# docker_configure [JSON]: writes daemon.json afresh, for docker_restart or `signal HUP dockerd`.
# JSON's keys replace ours, so with "runtimes" among them only those exist. It cannot change the
# settings that keep the daemon off the host.
docker_configure() {
	jq -n --argjson given "${1:-null}" --arg version "$(dockerd --version)" '
		env.DOCKER_DIR as $dir |
		{"live-restore": true, runtimes: {leasefs: {path: "\(env.BIN)/leasefs-runtime"}}} + $given + {
			hosts: [env.DOCKER_HOST], containerd: "\($dir)/containerd.sock", pidfile: "\($dir)/pid",
			"data-root": "\($dir)/data", "exec-root": "\($dir)/exec",
			bridge: "none", iptables: false, ip6tables: false, "ip-forward": false, "ip-masq": false,
			"exec-opts": ["native.cgroupdriver=cgroupfs"], "cgroup-parent": "/\(env.FILE_CGROUP)"
		} +
		# Later versions make no key in /etc/docker, and refuse this setting.
		if $version | test("version 20") then {"deprecated-key-path": "\($dir)/key.json"} else {} end
	' >"$DOCKER_DIR/daemon.json"
}

# docker_restart: stops dockerd and starts it again. Its containers run on.
docker_restart() {
	signal TERM dockerd && eventually -t 60 gone dockerd && docker_launch
}

# docker_purge: removes every container. They outlast their test unless after_each calls this.
docker_purge() {
	timeout 20 docker ps -aq | xargs -r timeout 30 docker rm -f >/dev/null
}

docker_load() {
	docker load -q >/dev/null
}

docker_launch() {
	in_scope "${DOCKER_DIR%/*}" background dockerd dockerd --config-file "$DOCKER_DIR/daemon.json"
	eventually -t 60 docker_settled || return
	alive dockerd || fail "dockerd did not start: $(tail -n 20 "${DOCKER_DIR%/*}/dockerd.log")"
}

docker_settled() {
	gone dockerd || docker version
}

docker_stop() {
	gone dockerd || docker_purge || true
	gone dockerd || { signal TERM dockerd && eventually -t 30 gone dockerd; } || true
	remove_cgroups "$FILE_CGROUP"
}

# containerd_config DIR [PLUGIN]: for a containerd that lives in DIR, without that plugin. Those
# that are always off would make /opt/containerd, or load kernel modules.
containerd_config() {
	cat <<-EOT
		version = 2
		root = "$1/containerd/root"
		state = "$1/containerd/state"
		grpc.address = "$1/containerd.sock"
		disabled_plugins = [$(printf '"io.containerd.%s", ' internal.v1.opt snapshotter.v1.{aufs,zfs} "${@:2}")]
	EOT
}
