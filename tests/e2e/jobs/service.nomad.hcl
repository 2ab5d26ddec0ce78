# Replicas of a service with a check, in a job that knows nothing of leasefs. Each answers 200 only
# with a password that starts with "good".
variable "driver" { default = "docker" }
variable "count" { default = 3 }

job "service" {
  update {
    max_parallel     = 3
    min_healthy_time = "1s"
    healthy_deadline = "8s"
  }

  group "g" {
    count = var.count

    restart { attempts = 0 }

    network {
      port "web-port" {}
    }

    task "t" {
      driver         = var.driver
      kill_signal    = "SIGTERM"
      shutdown_delay = "2s"

      vault {}

      service {
        name     = "web"
        provider = "nomad"
        port     = "web-port"

        check {
          type     = "http"
          path     = "/health"
          interval = "1s"
          timeout  = "1s"
        }
      }

      config {
        image        = var.driver == "exec" ? null : "localhost/service:1"
        network_mode = var.driver == "exec" ? null : "host"
        command      = "/bin/http-service"
        args         = ["-l", "${NOMAD_ADDR_web_port}", "-v", "PASSWORD", "-f", "/local/good", "-s", "500", "/alloc/service.log"]
      }

      template {
        destination = "local/good"
        data        = "{{ range loop 20 }}good{{ . }}\n{{ end }}"
      }

      template {
        destination = "secrets/app.env"
        env         = true
        splay       = "0s"
        data        = <<-EOT
          PASSWORD={{ with secret "kv/app" }}{{ .Data.data.password }}{{ end }}
          PGUSER={{ with secret "database/creds/app" }}{{ .Data.username }}{{ end }}
        EOT
      }

      resources {
        cpu    = 20
        memory = 64
      }
    }
  }
}
