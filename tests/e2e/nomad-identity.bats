# Nomad jobs under their own workload identities: Variables, canaries, batch jobs and denials.
# seconds: 60
# shellcheck disable=SC2016 # the tasks' scripts are for their own shells
load lib/harness
load lib/nomad_jobs
load lib/sandbox

setup_file() {
	vault_start
	vault_pki web
	vault_policy narrow <<-EOT
		path "kv/data/open"  { capabilities = ["read"] }
		path "pki/issue/web" { capabilities = ["update"] }
	EOT
	kv_put kv/open value=one
	nomad_site_start
	vault_api POST auth/jwt-nomad/role/narrow '{"role_type": "jwt", "bound_audiences": ["vault.io"],
		"user_claim": "nomad_job_id", "token_policies": ["narrow"], "token_ttl": 4, "token_max_ttl": 4}'
}

after_each() {
	local job
	for job in $(nomad_read jobs '.[].ID | @uri'); do
		[[ -n ${BATS_TEST_COMPLETED-} ]] || nomad_logs "$job" >"$T/${job//%/-}.log" 2>&1 || true
		nomad_api DELETE "job/$job?purge=true" >/dev/null
	done
}

canary_job() {
	job_file canary "echo version $1; while :; do echo \$(cat /secrets/leasefs/value); sleep 0.1; done" '
		update {
		  canary           = 1
		  min_healthy_time = "1s"
		  health_check     = "task_states"
		}' <<-'EOT'
			# So that nothing but a blocking query can bring the change.
			refresh_interval = "1h"
			template {
			  destination = "value"
			  data        = "{{ with nomadVar \"nomad/jobs/canary\" }}{{ .value }}{{ end }}"
			  change_mode = "noop"
			}
		EOT
}

@test "a promoted canary still gets a changed variable" {
	nomad_var_put nomad/jobs/canary value=before
	canary_job 1 | nomad_run -
	eventually -t 60 prints successful nomad_read job/canary/deployment .Status
	canary_job 2 | nomad_run -
	eventually -t 60 mentions $'version 2\nbefore' nomad_logs canary
	eventually -t 60 nomad_cli job promote -detach canary
	eventually -t 60 prints 'successful 1' nomad_read job/canary/deployment '"\(.Status) \(.JobVersion)"'
	eventually prints 1 on_site eval 'leasefs status --json | jq ".tasks | length"'
	nomad_var_put nomad/jobs/canary value=after
	eventually mentions after nomad_logs canary
	assert prints 'fresh null' on_site eval \
		'leasefs status --json | jq -r ".tasks[0].secrets[0] | \"\(.state) \(.poll_ms)\""'
	assert prints 0 nomad_alloc canary .TaskStates.t.Restarts
}

# grouped_job JOB: it restarts for its Variable, and is never ready on "stuck".
grouped_job() {
	nomad_var_put "nomad/jobs/$1" value=first
	job_file "$1" 'echo started on $(cat /secrets/leasefs/value); exec sleep 600' <<-EOT | nomad_run -
		restart_group = "web"
		ready {
		  command = ["grep", "-qv", "stuck", "/secrets/leasefs/value"]
		  timeout = "1h"
		}
		template {
		  destination = "value"
		  data        = "{{ with nomadVar \"nomad/jobs/$1\" }}{{ .value }}{{ end }}"
		  splay       = "0s"
		}
	EOT
	eventually -t 60 mentions 'started on first' nomad_logs "$1"
}

@test "a job that keeps its turn does not hold up another job's group of that name" {
	grouped_job slow
	grouped_job other
	nomad_var_put nomad/jobs/slow value=stuck
	eventually mentions 'started on stuck' nomad_logs slow
	nomad_var_put nomad/jobs/other value=next
	eventually mentions 'started on next' nomad_logs other
	assert mentions '"turn":"granted"' on_site eval 'leasefs status slow --json | jq -c .tasks[].notifiers'
}

newest_run() {
	nomad_read 'jobs?prefix=batch/' 'max_by(.CreateIndex).ID | strings | @uri'
}

@test "a periodic job with a missing secret fails with the cause, and its next run succeeds" {
	job_file batch 'echo "got $VALUE"' 'type = "batch"
		periodic {
		  crons            = ["*/2 * * * * * *"]
		  prohibit_overlap = true
		}' "$ONE_TRY" <<-'EOT' | nomad_run -
			startup_timeout = "2s"
			secret "app" {
			  path = "kv/later"
			  env  = { VALUE = "value" }
			}
		EOT
	eventually newest_run
	first=$(newest_run)
	eventually -t 60 prints failed nomad_alloc "$first" .ClientStatus
	assert prints 125 nomad_alloc "$first" '.TaskStates.t.Events[] | select(.Type == "Terminated").ExitCode'
	assert_match "$(nomad_logs "$first")" 'not ready after 2s.*vault secret kv/(data/)?later \(missing'
	kv_put kv/later value=here
	eventually -t 60 grep -qx 'got here' -r "$NOMAD_DIR/data/alloc" --include 't.stdout.0'
	eventually nomad_read allocations 'any(.ClientStatus == "complete")'
}

@test "a job is denied what its own identity is, though the host's is not" {
	kv_put kv/closed value=hosts
	nomad_var_put nomad/jobs/other value=hosts
	cat >host.hcl <<-EOT
		task "host" {
		  secret "vault" { path = "kv/closed" }
		  secret "nomad" {
		    provider = "nomad"
		    path     = "nomad/jobs/other"
		  }
		}
	EOT
	on_site leasefs task add host.hcl
	on_site leasefs wait host
	sed '1d; $d' host.hcl | cat - <(echo 'startup_timeout = "3s"') |
		VAULT_ROLE=narrow job_file nosy 'cat /secrets/leasefs/*/value' 'type = "batch"' "$ONE_TRY" | nomad_run -
	eventually -t 60 prints failed nomad_alloc nosy .ClientStatus
	logs=$(nomad_logs nosy)
	assert_match "$logs" 'vault secret kv/(data/)?closed \(denied'
	assert_contains "$logs" 'nomad secret nomad/jobs/other (denied'
	refute_contains "$logs" hosts
	on_site leasefs task rm host
}

@test "logins go on after the first identity token has expired, and a killed daemon is healed" {
	IDENTITY_TTL=10s VAULT_ROLE=narrow job_file renewing \
		'echo start; while :; do echo "read $(cat /secrets/leasefs/app/value)"; sleep 0.2; done' <<-'EOT' | nomad_run -
			refresh_interval = "1s"
			secret "tls" {
			  path   = "pki/issue/web"
			  params = { common_name = "web" }
			  splay  = "0s"
			}
			secret "app" {
			  path        = "kv/open"
			  change_mode = "noop"
			}
		EOT
	eventually -t 60 mentions 'read one' nomad_logs renewing
	vault_write auth/jwt-nomad/role/narrow role_type=jwt clock_skew_leeway=-1 expiration_leeway=-1
	first=$(<"$(nomad_alloc_dir renewing)/t/secrets/nomad_leasefs.jwt")
	eventually -t 30 refute vault_write auth/jwt-nomad/login role=narrow "jwt=$first"
	on_site kill_daemon_outright
	on_site in_scope "$FILE_DIR" daemon_start "$FILE_DIR/leasefs.hcl" "$FILE_DIR/mnt"
	# Longer than a Vault token lasts.
	consistently -t 5 on_site leasefs status --json
	kv_put kv/open value=two
	eventually mentions 'read two' nomad_logs renewing
	assert prints 1 eval 'nomad_logs renewing | grep -cx start'
	# The CA's and the task's.
	assert_eq "$(vault_api LIST pki/certs | jq '.data.keys | length')" 2
}
