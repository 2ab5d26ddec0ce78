# A real Kubernetes of one node, from the programs that tests/setup fetched.
#
# The API server runs beside the test, at 192.0.2.1. The node, which is containerd and the kubelet,
# is at 192.0.2.2 in namespaces of its own. One is a user namespace that maps the ids up to 65535 to
# themselves, because anywhere else the kubelet insists on writing vm.* and kernel.* settings.
# The node sees this file's files, sockets and mounts, but neither its processes nor its loopback.
# A pod has only a loopback of its own, and nothing answers at the address that it is said to have.

KUBERNETES_API=https://192.0.2.1:6443

# kubernetes_start: exports KUBERNETES_DIR and KUBECONFIG, after which `kubectl` is the cluster's
# administrator. The runtime handler "leasefs" is $BIN/leasefs-runtime; it has no RuntimeClass yet.
# If Vault runs, it takes any service account's token at the auth mount "kubernetes", where the
# role "task" has the policy "app".
kubernetes_start() {
	use_fetched docker && use_fetched kubernetes && need runc busybox openssl || return
	export KUBERNETES_DIR=$T/k8s
	export KUBECONFIG=$KUBERNETES_DIR/kubeconfig KUBECACHEDIR=$KUBERNETES_DIR/cache
	mkdir "$KUBERNETES_DIR"
	at_scope_end kubernetes_stop
	if ! { kubernetes_make_node && kubernetes_launch_api && kubernetes_launch_containerd &&
		eventually -t 90 kubectl get --raw /readyz && kubernetes_launch_rest &&
		eventually -t 90 kubernetes_ready; }; then
		print_logs && return 1
	fi
	[[ -z ${VAULT_DIR-} ]] || kubernetes_trust_in_vault
}

# in_node COMMAND...: runs it on the node.
in_node() {
	nsenter --target "$(<"$KUBERNETES_DIR/init")" --user --mount --net --pid --uts --ipc -- "$@"
}

# pod_field NAME FILTER [FLAG...]: a jq filter on a pod. The flags are kubectl's, such as -n.
pod_field() {
	local pod
	pod=$(kubectl get pod "$1" -o json "${@:3}") && jq -er "$2" <<<"$pod"
}

# pod_ready NAME [FLAG...]: a condition. Until it holds, it prints the pod's events.
pod_ready() {
	pod_field "$1" 'any(.status.conditions[]?; .type == "Ready" and .status == "True")' "${@:2}" >/dev/null ||
		fail "$(kubectl events --for "pod/$1" "${@:2}" 2>&1)"
}

# kubernetes_purge: deletes every pod, and waits for that. They outlast their test otherwise.
kubernetes_purge() {
	kubectl delete pods --all --all-namespaces --now --timeout 60s >/dev/null
}

# kubernetes_vault_role ROLE POLICY [KEY=VALUE...]: a role for any service account, unless
# bound_service_account_names or bound_service_account_namespaces is among the keys.
kubernetes_vault_role() {
	vault_write "auth/kubernetes/role/$1" "token_policies=$2" token_period=30m \
		'bound_service_account_names=*' 'bound_service_account_namespaces=*' "${@:3}"
}

kubernetes_trust_in_vault() {
	local reviewer
	kubectl -n kube-system create serviceaccount vault >/dev/null &&
		kubectl create clusterrolebinding vault --clusterrole system:auth-delegator \
			--serviceaccount kube-system:vault >/dev/null &&
		reviewer=$(kubectl -n kube-system create token vault --duration 24h) &&
		vault_auth kubernetes &&
		vault_write auth/kubernetes/config "kubernetes_host=$KUBERNETES_API" disable_local_ca_jwt=true \
			"kubernetes_ca_cert=$(<"$KUBERNETES_DIR/api.crt")" "token_reviewer_jwt=$reviewer" &&
		kubernetes_vault_role task app
}

kubernetes_load() {
	kubernetes_ctr images import - >/dev/null
}

kubernetes_ctr() {
	in_node ctr --address "$KUBERNETES_DIR/containerd.sock" --namespace k8s.io "$@"
}

kubernetes_ready() {
	kubectl wait node/node --for condition=Ready --timeout 0 &&
		kubectl get configmap/kube-root-ca.crt serviceaccount/default &&
		prints '' kubectl get node/node -o 'jsonpath={.spec.taints}'
}

# A user namespace may mount a /proc only if it inherits one that is wholly visible, and
# docker_start covers part of ours.
kubernetes_hold_node() {
	exec unshare --mount --propagation slave --mount-proc \
		unshare --user --mount --net --pid --uts --ipc --propagation unchanged --kill-child \
		bash -c 'sleep infinity & wait'
}

kubernetes_make_node() {
	local init map
	private_var_lib || return
	background node kubernetes_hold_node
	eventually pgrep -P "$(pid_of node)" -x bash && init=$(pgrep -P "$(pid_of node)" -x bash) || return
	echo "$init" >"$KUBERNETES_DIR/init"
	for map in uid_map gid_map; do echo '0 0 65536' >"/proc/$init/$map" || return; done
	ip link add node type veth peer name eth0 netns "$init" &&
		ip address add 192.0.2.1/24 dev node && ip link set node up || return
	in_node sh -e <<-EOT
		mount --make-rshared /
		mount -t proc proc /proc
		mount --bind -o ro /proc/sys /proc/sys
		mount -t tmpfs -o mode=755 log /var/log
		ip address add 192.0.2.2/24 dev eth0
		ip link set eth0 up
		ip link set lo up
	EOT
}

# One key serves TLS and signs the service accounts' tokens. All components act as the administrator.
kubernetes_launch_api() {
	local dir=$KUBERNETES_DIR token
	token=$(random_word)
	openssl req -x509 -days 2 -subj /CN=api -addext subjectAltName=IP:192.0.2.1 -newkey rsa:2048 -nodes \
		-keyout "$dir/api.key" -out "$dir/api.crt" 2>>"$T/kube-apiserver.log" || return
	install -m 600 /dev/stdin "$dir/tokens" <<<"$token,admin,admin,system:masters"
	install -m 600 /dev/stdin "$KUBECONFIG" <<-EOT
		apiVersion: v1
		kind: Config
		clusters: [{name: test, cluster: {server: "$KUBERNETES_API", certificate-authority: $dir/api.crt}}]
		users: [{name: admin, user: {token: "$token"}}]
		contexts: [{name: test, context: {cluster: test, user: admin}}]
		current-context: test
	EOT
	background etcd etcd --data-dir "$dir/etcd" --unsafe-no-fsync \
		--{listen,advertise}-client-urls=http://127.0.0.1:2379
	background kube-apiserver kube-apiserver --etcd-servers http://127.0.0.1:2379 \
		--{bind,advertise}-address=192.0.2.1 --tls-cert-file "$dir/api.crt" \
		--{tls-private,service-account,service-account-signing}-key-file="$dir/api.key" \
		--service-account-issuer "$KUBERNETES_API" --token-auth-file "$dir/tokens" \
		--authorization-mode RBAC --allow-privileged --service-cluster-ip-range 10.96.0.0/24 \
		--endpoint-reconciler-type none --kubelet-preferred-address-types InternalIP
}

kubernetes_launch_containerd() {
	local dir=$KUBERNETES_DIR
	kubernetes_write_cni "$dir/cni"
	containerd_config "$dir" >"$dir/containerd.toml"
	cat >>"$dir/containerd.toml" <<-EOT
		[plugins."io.containerd.grpc.v1.cri"]
		sandbox_image = "localhost/pause:1"
		# These three ask for rights that a user namespace lacks.
		restrict_oom_score_adj = true
		disable_apparmor = true
		disable_hugetlb_controller = true
		cni = { bin_dir = "$dir/cni", conf_dir = "$dir/cni" }
		[plugins."io.containerd.grpc.v1.cri".containerd.runtimes]
		runc.runtime_type = "io.containerd.runc.v2"
		leasefs.runtime_type = "io.containerd.runc.v2"
		leasefs.options.BinaryName = "$BIN/leasefs-runtime"
	EOT
	background node-containerd in_node containerd --config "$dir/containerd.toml"
	eventually -t 60 test -S "$dir/containerd.sock" && busybox_archive | kubernetes_load &&
		busybox_archive localhost/pause:1 --user 65535 \
			--cmd '["sh", "-c", "trap exit TERM; sleep 1d & wait"]' | kubernetes_load
}

# containerd always calls a plugin named "loopback", and starts no pod without an address on eth0.
kubernetes_write_cni() {
	install -D /dev/stdin "$1/loopback" <<-'EOT'
		#!/bin/sh
		version=$(jq .cniVersion)
		[ "$CNI_COMMAND" = ADD ] || exit 0
		nsenter --net="$CNI_NETNS" ip link set lo up || exit
		echo '{"cniVersion": '"$version"', "interfaces": [{"name": "'"$CNI_IFNAME"'"}],
			"ips": [{"version": "4", "interface": 0, "address": "198.51.100.1/32"}]}'
	EOT
	echo '{"name": "pods", "cniVersion": "0.3.1", "type": "loopback"}' >"$1/pods.conf"
}

kubernetes_launch_rest() {
	local dir=$KUBERNETES_DIR alone=(--kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0)
	background kube-scheduler kube-scheduler "${alone[@]}"
	background kube-controller-manager kube-controller-manager "${alone[@]}" \
		--root-ca-file "$dir/api.crt" --service-account-private-key-file "$dir/api.key" \
		--flex-volume-plugin-dir "$dir/volume-plugins"
	cat >"$dir/kubelet.yaml" <<-EOT
		apiVersion: kubelet.config.k8s.io/v1beta1
		kind: KubeletConfiguration
		address: 192.0.2.2
		authentication: {webhook: {enabled: false}, anonymous: {enabled: true}}
		authorization: {mode: AlwaysAllow}
		containerRuntimeEndpoint: unix://$dir/containerd.sock
		podLogsDir: $dir/pod-logs
		volumePluginDir: $dir/volume-plugins
		resolvConf: ""
		# It leaves the host's settings, firewall and cgroups alone. No cgroup has this root's name.
		featureGates: {KubeletInUserNamespace: true}
		makeIPTablesUtilChains: false
		oomScoreAdj: 0
		cgroupDriver: cgroupfs
		cgroupRoot: /$FILE_CGROUP-absent
		cgroupsPerQOS: false
		enforceNodeAllocatable: []
		# Nor does the state of the host's memory and disks concern it.
		failSwapOn: false
		imageGCHighThresholdPercent: 100
		evictionHard: {memory.available: 0%, imagefs.available: 0%, nodefs.available: 0%, nodefs.inodesFree: 0%}
	EOT
	background kubelet in_node kubelet --config "$dir/kubelet.yaml" --kubeconfig "$KUBECONFIG" \
		--hostname-override node --node-ip 192.0.2.2 --root-dir "$dir/kubelet" --cert-dir "$dir/kubelet/pki"
}

# The node's first process takes all its others with it. Each container leaves a cgroup, named
# after its id, in a k8s.io that other files share and the runner removes.
kubernetes_stop() {
	local name task
	if [[ -s $KUBERNETES_DIR/init ]] && signal KILL "$(<"$KUBERNETES_DIR/init")"; then
		eventually gone node
	fi
	for name in kube-{scheduler,controller-manager,apiserver} etcd; do
		[[ ! -e $T/$name.pid ]] || stop "$name" KILL || true
	done
	ip link delete node 2>/dev/null || true
	for task in "$KUBERNETES_DIR"/containerd/state/*.task/k8s.io/*; do
		[[ ! -d $task ]] || remove_cgroups "k8s.io/${task##*/}" || return
	done
}
