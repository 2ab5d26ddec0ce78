# A real Nomad, server and client in one, with ACLs, workload identity and the exec driver.

# nomad_start [--server-only]: the process "nomad". Exports NOMAD_ADDR and NOMAD_DIR, but no token:
# the management token is in $NOMAD_DIR/root.
#
# A task's root holds a static busybox and what nomad_chroot_add put there. $NOMAD_DIR/volume is the
# host volume "leasefs", and after sandbox_dir_mount a link to $SANDBOX_DIR. If Vault runs, it takes
# identities with the audience "vault.io" at the auth mount "jwt-nomad", where the role "task" has
# the policy "app". HCL in $NOMAD_EXTRA is added, and that in $NOMAD_CONSUL to its consul block.
#
# After docker_start or podman_start, that driver is on too. Its tasks need a network_mode of "host"
# or "none". The podman driver cannot choose a runtime: see `podman_start --default-runtime`.
nomad_start() {
	local client=true
	[[ ${1-} != --server-only ]] || client=false
	need nomad busybox ${PODMAN_DIR:+nomad-driver-podman} || return
	export NOMAD_ADDR=http://127.0.0.1:4646 NOMAD_DIR=$T/nomad
	mkdir -p "$NOMAD_DIR"/{plugins,chroot/{lib,lib64,usr,etc}}
	if [[ -n ${SANDBOX_DIR-} ]]; then ln -s "$SANDBOX_DIR" "$NOMAD_DIR/volume"; else mkdir "$NOMAD_DIR/volume"; fi
	[[ -z ${PODMAN_DIR-} ]] || ln -s "$(command -v nomad-driver-podman)" "$NOMAD_DIR/plugins/"
	rootfs_add_busybox "$NOMAD_DIR/chroot" || return
	nomad_config "$client" >"$NOMAD_DIR/agent.hcl"
	: >"$NOMAD_DIR/root"
	nomad_launch
	eventually -t 60 nomad_bootstrap || { print_logs && return 1; }
	eventually -t 60 nomad_api GET ../.well-known/jwks.json || return
	[[ -z ${VAULT_DIR-} ]] || nomad_trust_in_vault || return
	[[ $client == false ]] || eventually -t 60 nomad_client_ready
}

# nomad_restart: stops the agent and starts it again. Its tasks run on.
nomad_restart() {
	signal TERM nomad && eventually -t 60 gone nomad && nomad_launch &&
		eventually -t 90 nomad_api GET jobs &&
		{ [[ ! -d $NOMAD_DIR/data/client ]] || eventually -t 60 nomad_client_ready; }
}

# nomad_restarts: how often the client has restarted a task. The API knows only many seconds after a
# nomad_restart.
nomad_restarts() {
	count_lines "${NOMAD_DIR%/*}/nomad.log" type=Restarting
}

# nomad_chroot_add PROGRAM...: puts each in the tasks' /bin, with the libraries that it needs.
nomad_chroot_add() {
	rootfs_add "$NOMAD_DIR/chroot" "$@"
}

# nomad_api METHOD PATH [JSON]: a request with the management token; as vault_api.
nomad_api() {
	server_api Nomad "$NOMAD_ADDR" "$NOMAD_DIR/root" "$@"
}

# nomad_read PATH [FILTER]: the reply to a GET, through a jq filter.
nomad_read() {
	local reply
	reply=$(nomad_api GET "$1") && jq -er "${2:-.}" <<<"$reply"
}

# nomad_cli ARGUMENT...: the nomad command, with the management token.
nomad_cli() {
	NOMAD_TOKEN=$(<"$NOMAD_DIR/root") nomad "$@"
}

# nomad_var_put PATH KEY=VALUE... and nomad_var_delete PATH
nomad_var_put() {
	nomad_api PUT "var/$1" "{\"Items\":$(json_object "${@:2}")}" >/dev/null
}

nomad_var_delete() {
	nomad_api DELETE "var/$1"
}

# nomad_token NAME: prints a token whose policy, NAME, is standard input.
nomad_token() {
	nomad_api POST "acl/policy/$1" "$(json_object "Name=$1" "Rules=$(cat)")" &&
		nomad_api POST acl/token "{\"Type\":\"client\",\"Policies\":[\"$1\"]}" | jq -er .SecretID
}

# nomad_run FILE [FLAG...]: submits a job ("-" reads standard input), and does not wait for it.
nomad_run() {
	nomad_cli job run -detach "${@:2}" "$1" >/dev/null
}

# nomad_alloc JOB [FILTER]: a jq filter on the job's newest allocation; its id by default.
nomad_alloc() {
	nomad_read "job/$1/allocations" "max_by(.CreateIndex) | ${2:-.ID}"
}

# nomad_alloc_dir JOB: that allocation's directory on the host.
nomad_alloc_dir() {
	local id
	id=$(nomad_alloc "$1") && echo "$NOMAD_DIR/data/alloc/$id"
}

# nomad_logs JOB: what its tasks printed, standard output first.
nomad_logs() {
	local dir
	dir=$(nomad_alloc_dir "$1") && cat "$dir"/alloc/logs/*.stdout.* "$dir"/alloc/logs/*.stderr.*
}

# nomad_purge: stops every job, and waits until no task runs. It is called at the end of the file.
nomad_purge() {
	local job
	[[ -n ${NOMAD_DIR-} && -s $NOMAD_DIR/root ]] && alive nomad || return 0
	for job in $(nomad_read jobs '.[].ID | @uri'); do
		nomad_api DELETE "job/$job?purge=true" >/dev/null || true
	done
	eventually -t 60 prints 0 nomad_read allocations 'map(select(.ClientStatus == "running")) | length' &&
		nomad_api PUT system/gc
}

nomad_launch() {
	in_scope "${NOMAD_DIR%/*}" background nomad \
		env -u VAULT_TOKEN -u NOMAD_TOKEN nomad agent -config "$NOMAD_DIR/agent.hcl"
}

nomad_bootstrap() {
	local reply
	reply=$(nomad_api POST acl/bootstrap '{}') && jq -er .SecretID <<<"$reply" >"$NOMAD_DIR/root"
}

nomad_client_ready() {
	nomad_read nodes ".[0] | .Status == \"ready\" and
		([.Drivers[\"$(nomad_drivers)\" | split(\",\")[]].Healthy] | all)"
}

nomad_drivers() {
	echo "exec,raw_exec${DOCKER_DIR:+,docker}${PODMAN_DIR:+,podman}"
}

nomad_trust_in_vault() {
	vault_auth jwt jwt-nomad &&
		eventually -t 60 vault_write auth/jwt-nomad/config default_role=task \
			"jwks_url=$NOMAD_ADDR/.well-known/jwks.json" jwt_supported_algs=RS256,EdDSA &&
		nomad_vault_role task app
}

# nomad_vault_role ROLE POLICY: a role at jwt-nomad for any Nomad task.
nomad_vault_role() {
	vault_api POST "auth/jwt-nomad/role/$1" "$(jq -n --arg policy "$2" '{
		role_type: "jwt", user_claim: "nomad_job_id", bound_audiences: ["vault.io"],
		claim_mappings: (["nomad_namespace", "nomad_job_id", "nomad_task"] | map({(.): .}) | add),
		token_policies: [$policy], token_period: "30m" }')" >/dev/null
}

# The agent must talk to nothing but this namespace's servers: hence no update check, no Consul,
# and none of the fingerprinters that ask a cloud's metadata address.
# shellcheck disable=SC2153
nomad_config() {
	local dir
	cat <<-EOT
		data_dir             = "$NOMAD_DIR/data"
		plugin_dir           = "$NOMAD_DIR/plugins"
		bind_addr            = "127.0.0.1"
		disable_update_check = true
		advertise { http = "127.0.0.1", rpc = "127.0.0.1", serf = "127.0.0.1" }
		consul { auto_advertise = false, server_auto_join = false, client_auto_join = false, ${NOMAD_CONSUL-} }
		acl { enabled = true }
		server { enabled = true, bootstrap_expect = 1 }
		plugin "raw_exec" { config { enabled = true } }
		client {
		  enabled           = $1
		  servers           = ["127.0.0.1:4647"]
		  network_interface = "lo"
		  cpu_total_compute = 4000
		  options = {
		    "fingerprint.denylist" = "env_aws,env_gce,env_azure,env_digitalocean,consul"
		    "driver.allowlist"     = "$(nomad_drivers)"
		  }
		  meta { rack = "r7" }
		  host_volume "leasefs" { path = "${SANDBOX_DIR:-$NOMAD_DIR/volume}" }
		  chroot_env {
		$(for dir in bin lib lib64 usr etc; do echo "    \"$NOMAD_DIR/chroot/$dir\" = \"/$dir\""; done)
		  }
		}
		${NOMAD_EXTRA-}
	EOT
	[[ -z ${DOCKER_DIR-} ]] || cat <<-EOT
		plugin "docker" {
		  config {
		    endpoint       = "$DOCKER_HOST"
		    allow_runtimes = ["runc", "leasefs"]
		    gc { image = false }
		  }
		}
	EOT
	[[ -z ${PODMAN_DIR-} ]] || cat <<-EOT
		plugin "nomad-driver-podman" {
		  config { socket_path = "unix://$PODMAN_DIR/podman.sock" }
		}
	EOT
	[[ -z ${VAULT_DIR-} ]] || cat <<-EOT
		vault {
		  enabled               = true
		  address               = "$VAULT_ADDR"
		  jwt_auth_backend_path = "jwt-nomad"
		  default_identity {
		    aud          = ["vault.io"]
		    ttl          = "1h"
		    extra_claims = { unique_id = "\${job.region}:\${job.namespace}:\${job.id}" }
		  }
		}
	EOT
}

# nomad_rights CONFIG: the Nomad policy that `leasefs doctor` prints for the host's token.
nomad_rights() {
	{ leasefs doctor -c "$1" --policy --no-login 2>/dev/null || true; } | sed -n 's/^#nomad //p'
}

# nomad_services JOB COUNT: runs that many idle tasks, which register the services whose blocks'
# bodies are the lines of standard input, as in `name = "web"; tags = ["a"]`. Returns once they are there.
nomad_services() {
	local lines line name
	mapfile -t lines
	nomad_run - <<-EOT || return
		job "$1" {
		  update { max_parallel = 0 }
		  group "g" {
		    count = $2
		    network {
		      port "p" {}
		    }
		    $(for line in "${lines[@]}"; do printf 'service {\nprovider = "nomad"\nport = "p"\n%s\n}\n' "${line//; /$'\n'}"; done)
		    task "t" {
		      driver = "raw_exec"
		      config {
		        command = "sleep"
		        args    = ["600"]
		      }
		      resources { memory = 10 }
		    }
		  }
		}
	EOT
	for line in "${lines[@]}"; do
		name=${line#*\"}
		eventually -t 60 prints "$2" nomad_read "service/${name%%\"*}" "map(select(.JobID == \"$1\")) | length" || return
	done
}
