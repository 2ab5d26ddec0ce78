# A job that knows nothing of leasefs, and logs in to PostgreSQL all the time.
variable "count" { default = 1 }

job "database" {
  group "g" {
    count = var.count

    # Enough attempts to outlast a slow restart of Docker.
    restart {
      attempts = 30
      delay    = "1s"
    }

    task "t" {
      driver = "docker"

      vault {}

      config {
        image        = "localhost/database:1"
        network_mode = "host"
      }

      template {
        destination = "secrets/db.env"
        env         = true
        splay       = "0s"
        data        = <<-EOT
          {{ with secret "database/creds/app" }}
          PGUSER={{ .Data.username }}
          PGPASSWORD={{ .Data.password }}
          {{ end }}
        EOT
      }

      resources {
        cpu    = 20
        memory = 64
      }
    }
  }
}
