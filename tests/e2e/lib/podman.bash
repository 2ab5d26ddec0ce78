# The host's Podman, as root, with settings and storage of its own. Containers share this file's
# loopback unless they ask for `--network none`.

# podman_start [--default-runtime]: exports PODMAN_DIR, and what makes `podman` use it. The runtime
# "leasefs" is $BIN/leasefs-runtime; the option makes it the default instead of runc. The process
# "podman" serves the API at $PODMAN_DIR/podman.sock.
podman_start() {
	local runtime=runc
	[[ ${1-} != --default-runtime ]] || runtime=leasefs
	need podman runc busybox || return
	export PODMAN_DIR=$T/podman
	export CONTAINERS_CONF=$PODMAN_DIR/containers.conf CONTAINERS_STORAGE_CONF=$PODMAN_DIR/storage.conf
	mkdir "$PODMAN_DIR"
	# Its cache of layers is there, whatever the settings say.
	private_var_lib || return
	cat >"$CONTAINERS_CONF" <<-EOT
		[containers]
		netns = "host"
		default_ulimits = []
		log_driver = "k8s-file"
		[network]
		network_config_dir = "$PODMAN_DIR/networks"
		[engine]
		cgroup_manager = "cgroupfs"
		events_logger = "file"
		tmp_dir = "$PODMAN_DIR/tmp"
		runtime = "$runtime"
		[engine.runtimes]
		leasefs = ["$BIN/leasefs-runtime"]
	EOT
	cat >"$CONTAINERS_STORAGE_CONF" <<-EOT
		[storage]
		driver = "overlay"
		graphroot = "$PODMAN_DIR/storage"
		runroot = "$PODMAN_DIR/run"
	EOT
	at_scope_end podman_purge
	busybox_archive | podman_load || return
	background podman podman system service --time 0 "unix://$PODMAN_DIR/podman.sock"
	eventually curl -fsS --unix-socket "$PODMAN_DIR/podman.sock" http://localhost/_ping
}

# podman_purge: removes every container. They outlast their test unless after_each calls this.
podman_purge() {
	timeout 30 podman rm --all --force --time 0 >/dev/null
}

podman_load() {
	podman load -q >/dev/null
}
