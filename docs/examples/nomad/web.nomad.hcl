# A job that gets a database credential in its environment, under its own workload identity.
#
#   nomad job run -var 'command=["/bin/server", "--port", "8080"]' web.nomad.hcl

variable "command" {
  type = list(string)
}

job "web" {
  group "web" {
    update {
      min_healthy_time = "15s"
    }

    # Brings in the notifier and the daemon's socket.
    volume "leasefs" {
      type      = "host"
      source    = "leasefs"
      read_only = true
    }

    task "web" {
      driver = "exec"

      volume_mount {
        volume      = "leasefs"
        destination = "/leasefs"
        read_only   = true
      }

      # The JWT for Vault. Nomad writes and renews /secrets/nomad_leasefs.jwt; the notifier sends it on.
      identity {
        name = "leasefs"
        aud  = ["vault.io"]
        ttl  = "1h"
        file = true
      }

      env {
        PGHOST     = "127.0.0.1"
        PGDATABASE = "postgres"
      }

      # The task's spec. Other delimiters keep Nomad from running the templates in it.
      # Write $${NAME} for the task's variables.
      template {
        destination     = "local/leasefs.hcl"
        left_delimiter  = "<%"
        right_delimiter = "%>"
        data            = <<-EOT
          task "web" {
            # Longer than Nomad's restart delay, so that a restart needs no Vault.
            linger = "30s"

            vault {
              auth "jwt" {
                mount = "jwt-nomad"
                role  = "task"
                file  = "$${NOMAD_SECRETS_DIR}/nomad_leasefs.jwt"
              }
            }

            secret "db" {
              path = "database/creds/app"
              env  = { PGUSER = "username", PGPASSWORD = "password" }
            }
          }
        EOT
      }

      config {
        command = "/leasefs/leasefs-notify"
        args = concat([
          "--socket", "/leasefs/sandbox.sock",
          "--spec", "/local/leasefs.hcl",
          "--at", "/secrets/leasefs",
          # Below min_healthy_time, so that a task without its secrets never counts as healthy.
          "--timeout", "10s",
          "--",
        ], var.command)
      }

      resources {
        cpu    = 100
        memory = 64
      }
    }
  }
}
