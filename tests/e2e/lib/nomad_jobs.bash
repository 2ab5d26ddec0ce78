# Nomad jobs that register with a daemon. A test file adds `load lib/nomad_jobs`.

# nomad_site_start: in setup_file, after vault_start. Nomad, and a daemon that listens in its volume
# and has the rights of Nomad's management token.
nomad_site_start() {
	nomad_start && cp "$BIN/leasefs-notify" "$NOMAD_DIR/volume/" || return
	config <<-EOT
		sandbox_socket = "$NOMAD_DIR/volume/sandbox.sock"
		nomad { token_file = "$NOMAD_DIR/root" }
	EOT
	daemon_start
}

# on_site COMMAND...: runs it against that daemon.
on_site() {
	LEASEFS_STATE_DIR=$FILE_DIR/state "$@"
}

# job_file NAME SCRIPT [JOB_SETTINGS [GROUP_SETTINGS]]: prints a job that runs SCRIPT under the
# notifier. Standard input is the spec, which has both of the task's identities as its logins.
job_file() {
	cat <<-EOT
		job "$1" {
		  ${3-}
		  group "g" {
		    ${4-}
		    volume "leasefs" {
		      type   = "host"
		      source = "leasefs"
		    }
		    task "t" {
		      driver = "exec"
		      volume_mount {
		        volume      = "leasefs"
		        destination = "/leasefs"
		        read_only   = true
		      }
		      identity { file = true }
		      identity {
		        name = "leasefs"
		        aud  = ["vault.io"]
		        ttl  = "${IDENTITY_TTL:-1h}"
		        file = true
		      }
		      template {
		        destination     = "local/leasefs.hcl"
		        left_delimiter  = "<%"
		        right_delimiter = "%>"
		        data            = <<SPEC
		task "$1" {
		  nomad { token_file = "/secrets/nomad_token" }
		  vault {
		    auth "jwt" {
		      mount = "jwt-nomad"
		      role  = "${VAULT_ROLE:-task}"
		      file  = "/secrets/nomad_leasefs.jwt"
		    }
		  }
		$(cat)
		}
		SPEC
		      }
		      config {
		        command = "/leasefs/leasefs-notify"
		        args    = ["--socket", "/leasefs/sandbox.sock", "--spec", "/local/leasefs.hcl",
		                   "--at", "/secrets/leasefs", "--", "sh", "-c", $(jq -n --arg s "$2" '$s')]
		      }
		      resources {
		        cpu    = 20
		        memory = 32
		      }
		    }
		  }
		}
	EOT
}

# The group settings of a job that is not to be tried again.
# shellcheck disable=SC2034
ONE_TRY='restart { attempts = 0 }
	reschedule {
	  attempts  = 0
	  unlimited = false
	}'
