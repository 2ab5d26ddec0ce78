# An injected job gets the same files, variables and arguments as under Nomad's own templates.
# seconds: 110
# shellcheck disable=SC2016 # the tasks' scripts are for their own shells
load lib/harness
load lib/inject

export BATS_TEST_TIMEOUT=200

# What the task sees, but for what differs between any two allocations and what is leasefs's own.
REPORT='echo "uid $(id -u)"
	for word; do echo "argument $word"; done
	for file in /secrets/key /local/key /secrets/issue /etc/issue /local/site.conf /opt/site/site.conf \
		/etc/parts/g.conf /local/parts/g.conf /store/key /store/plain "/opt/only a.conf" /alloc/data/common; do
		[ ! -e "$file" ] || echo "$file $(stat -Lc %a "$file"): $(cat "$file")"
	done
	/local/key
	[ "$VAULT_TOKEN" = "$(cat /secrets/vault_token)" ] && echo "token ${VAULT_TOKEN%%.*}"
	env | grep -vE "^(LEASEFS_|VAULT_TOKEN|HOSTNAME|NOMAD_(SHORT_)?ALLOC_ID|NOMAD_PARENT_CGROUP)" | sort
	echo reported
	trap exit INT TERM
	sleep 600 & wait'

setup_file() {
	vault_start
	sandbox_dir_mount
	docker_start
	podman_start --default-runtime
	nomad_start
	rootfs_make "$T/root"
	rootfs_script "$T/root" /bin/entry <<<'echo "entry point with ${WORD:?}"; exec "$@"'
	rootfs_script "$T/root" /bin/report <<<"$REPORT"
	echo "the image's own" >"$T/root/etc/issue"
	image_make localhost/report:1 "$T/root" --entrypoint '["/bin/entry"]' --user 1000
	cp "$T/root/bin/report" "$NOMAD_DIR/chroot/bin/"
	nomad_var_put nomad/jobs/container motto=onwards
	# It takes only what has the claims of Nomad's own identity for Vault.
	vault_api POST auth/jwt-nomad/role/bound '{"role_type": "jwt", "bound_audiences": ["vault.io"],
		"user_claim": "/extra_claims/unique_id", "user_claim_json_pointer": true, "token_policies": ["app"],
		"bound_claims_type": "glob", "bound_claims": {"sub": "*:vault_default"}, "token_period": "30m"}'
	host_start
}

before_each() {
	kv_put kv/app 'word=it'"'"'s $one # "1"'
}

after_each() {
	keep_job_logs
	job_remove container && job_remove exec
}

reports() {
	job_logs "$1" >"$T/logs" && count_lines "$T/logs" '^reported$'
}

# report JOB N: its Nth report.
report() {
	eventually -t 60 at_least "$2" reports "$1" &&
		awk -v n="$2" '/^leasefs-notify: / { next } seen == n - 1; /^reported$/ { seen++ }' "$T/logs"
}

# same_as_nomads JOB [FLAG...]: at the start, and after the secret has changed.
same_as_nomads() {
	local file=$JOBS/$1.nomad.hcl
	job_json "$file" "${@:2}" | submit && report "$1" 1 >nomads && job_remove "$1" || return
	assert grep -qx 'ran 15' nomads && assert grep -qx 'token hvs' nomads || return
	run_injected "$file" "${@:2}" && report "$1" 1 >injected && diff nomads injected || return
	assert prints fresh host_tasks 'last.state' "$1" || return

	kv_put kv/app word=two
	on_host leasefs refresh "$(nomad_alloc "$1")" && report "$1" 2 >changed || return
	sed 's/it.s $one # "1"/two/; s/ran 15/ran 3/' nomads | diff - changed &&
		assert prints 0 nomad_alloc "$1" .TaskStates.t.Restarts
}

@test "under the docker driver" {
	same_as_nomads container
	assert_eq "$(grep -c '^/' nomads)" 12
	assert prints WORD=two nomad_cli alloc exec "$(nomad_alloc container)" sh -c 'env | grep ^WORD='
	assert prints 1000:1000 nomad_cli alloc exec "$(nomad_alloc container)" stat -Lc %u:%g /store/key
	refute_contains "$(docker inspect "$(docker ps -q)")" hvs.
	assert mentions 'only a placeholder for secrets/key' cat "$(nomad_alloc_dir container)/t/secrets/key"
}

@test "under the podman driver" {
	same_as_nomads container -var driver=podman
	assert_eq "$(grep -c '^/' nomads)" 12
	assert prints WORD=two nomad_cli alloc exec "$(nomad_alloc container)" sh -c 'env | grep ^WORD='
}

@test "under the exec driver" {
	same_as_nomads exec
	assert_eq "$(grep -c '^/' nomads)" 4
	assert prints WORD=two nomad_cli alloc exec "$(nomad_alloc exec)" \
		/leasefs/leasefs-notify --dir /secrets/.leasefs-task --exec -- sh -c 'env | grep ^WORD='
}

@test "a role that binds vault_role works with --keep-vault" {
	vault_api POST auth/jwt-nomad/role/named '{"role_type": "jwt", "bound_audiences": ["vault.io"],
		"user_claim": "nomad_job_id", "token_policies": ["app"], "bound_claims": {"vault_role": "named"}}'
	job_json "$JOBS/container.nomad.hcl" | jq '.Job.TaskGroups[0].Tasks[0].Vault.Role = "named"' |
		leasefs inject --keep-vault | submit
	assert mentions 'token hvs' report container 1
	refute_contains "$(docker inspect "$(docker ps -q)")" hvs.
}

@test "an exec task's command may come from an artifact" {
	mkdir served && printf '#!/bin/sh\nexec report "$@"\n' >served/fetched
	background httpd busybox httpd -f -p 127.0.0.1:8099 -h served
	job_json "$JOBS/exec.nomad.hcl" | jq '.Job.TaskGroups[0].Tasks[0] |=
		(.Config.command = "fetched" | .Artifacts = [{GetterSource: "http://127.0.0.1:8099/fetched"}])' |
		leasefs inject | submit
	assert mentions 'ran 15' report exec 1
}

@test "an injected job is not placed on a node whose Docker lacks the runtime" {
	job_json "$JOBS/container.nomad.hcl" | leasefs inject |
		jq '.Job.TaskGroups[0].Tasks[0].Constraints[0].RTarget += "-absent"' >absent.json
	run nomad_cli job plan -json absent.json
	assert_contains "$output" 'driver.docker.runtimes} set_contains leasefs-absent": 1 nodes excluded'
}
