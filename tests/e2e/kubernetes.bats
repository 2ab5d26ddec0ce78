# A pod on leasefs-runtime, under a real Kubernetes and its own service account.
# seconds: 45
# shellcheck disable=SC2016 # the tasks' scripts are for their own shells
load lib/harness
load lib/inject

setup_file() {
	vault_start
	sandbox_dir_mount
	kubernetes_start
	rootfs_make "$T/root"
	rootfs_script "$T/root" /bin/entry <<<'echo "entry $(id -u) $API_KEY"; trap exit TERM; sleep 600 & wait'
	image_make localhost/web:1 "$T/root" --entrypoint '["/bin/entry"]' --user 1000
	host_start
	kubectl apply -f "$REPO/packaging/snippets/runtimeclass.yaml"
	kubectl label namespace default pod-security.kubernetes.io/enforce=restricted
}

@test "the example pod passes PodSecurity restricted, and follows a secret" {
	run -1 kubectl run lax --image localhost/web:1
	assert_contains "$output" 'violates PodSecurity'
	kv_put kv/web key=first-value
	kubernetes_vault_role web app
	kubectl create --dry-run=client -o json -f "$REPO/docs/examples/kubernetes.yaml" | jq '
		select(.kind == "Pod").spec.containers[0] += {image: "localhost/web:1", imagePullPolicy: "Never",
			readinessProbe: {exec: {command: ["sh", "-c", "test $API_KEY"]}, periodSeconds: 1}}' | kubectl apply -f -
	eventually -t 60 pod_ready web
	eventually mentions 'entry 1000 first-value' kubectl logs web

	kv_put kv/web key=second-value
	on_host leasefs refresh "$(host_tasks '.[].name')"
	eventually mentions 'entry 1000 second-value' kubectl logs web
	assert prints second-value kubectl exec web -- sh -c 'echo $API_KEY'
	assert prints second-value kubectl exec web -- cat /dev/leasefs/task/app/key
	assert prints 0 pod_field web '.status.containerStatuses[0].restartCount'
	refute_contains "$(kubectl get pod web -o yaml)" -value

	kubernetes_purge
	eventually prints '[]' host_tasks .
}
