# A deployment whose new tasks cannot get their secrets stops, and leaves the old ones running.
# seconds: 170
load lib/harness
load lib/inject

export BATS_TEST_TIMEOUT=200

setup_file() {
	vault_start
	kv_put kv/app word=one
	kv_put kv/other word=two
	sandbox_dir_mount
	docker_start
	nomad_start
	host_start
}

after_each() {
	keep_job_logs
	vault_unseal
	job_remove replicas
}

deployment() {
	nomad_read job/replicas/deployment '"\(.JobVersion) \(.Status) \(.TaskGroups.g.HealthyAllocs)"'
}

running_versions() {
	nomad_read job/replicas/allocations 'map(select(.ClientStatus == "running").JobVersion) | tostring'
}

deploy_good() {
	run_injected "$JOBS/replicas.nomad.hcl" -var "driver=$1"
	eventually -t 60 prints '0 successful 3' deployment
}

# fails_with DRIVER PATH VERSION CAUSE
fails_with() {
	run_injected "$JOBS/replicas.nomad.hcl" -var "driver=$1" -var "path=$2" || return
	eventually -t 90 prints "$3 failed" nomad_alloc replicas '"\(.JobVersion) \(.ClientStatus)"' &&
		assert prints 125 nomad_alloc replicas '.TaskStates.t.Events[] | select(.Type == "Terminated").ExitCode' &&
		assert_match "$(nomad_logs replicas)" "$4" &&
		assert_match "$(deployment)" "^$3 (running|failed) 0$" &&
		assert prints '[0,0]' running_versions
}

@test "docker: a mistyped path, and then a sealed Vault" {
	deploy_good docker
	fails_with docker kv/typo 1 'not ready after 30s.*kv/(data/)?typo \(missing'
	vault_seal
	fails_with docker kv/other 2 'not ready after 30s.*sealed'
}

@test "exec: the same, by a startup_timeout below min_healthy_time" {
	deploy_good exec
	assert grep -q 'min_healthy_time is raised to 4s, and startup_timeout is set below it, to 3s' inject.log
	fails_with exec kv/typo 1 'not ready after 3s.*kv/(data/)?typo \(missing'
	vault_seal
	fails_with exec kv/other 2 'not ready after 3s.*sealed'
}

@test "each start that fails leaves its cause in the log, though Nomad collects it only afterwards" {
	job_json "$JOBS/replicas.nomad.hcl" -var path=kv/typo |
		jq '.Job.TaskGroups[0] |= (.Count = 1 | .RestartPolicy += {Attempts: 19, Delay: 100000000})' |
		leasefs inject | sed 's/\\"linger\\"/\\"startup_timeout\\": \\"100ms\\", &/' | submit
	eventually -t 120 prints failed nomad_alloc replicas .ClientStatus
	assert prints 20 count_lines "$(nomad_alloc_dir replicas)/alloc/logs/t.stderr.0" 'after 100ms'
}
