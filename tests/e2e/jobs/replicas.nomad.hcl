# Three replicas with no health check, in a job that knows nothing of leasefs.
variable "driver" { default = "docker" }
variable "path" { default = "kv/app" }

job "replicas" {
  update {
    max_parallel     = 1
    min_healthy_time = "1s"
  }

  group "g" {
    count = 3

    restart { attempts = 0 }
    reschedule {
      attempts  = 0
      unlimited = false
    }

    task "t" {
      driver = var.driver

      vault {}

      config {
        image        = var.driver == "exec" ? null : "localhost/busybox:1"
        network_mode = var.driver == "exec" ? null : "none"
        command      = "/bin/sh"
        args         = ["-c", "trap exit INT TERM; echo got $WORD; sleep 600 & wait"]
      }

      template {
        destination = "secrets/app.env"
        env         = true
        data        = "WORD={{ with secret \"${var.path}\" }}{{ .Data.data.word }}{{ end }}"
      }

      resources {
        cpu    = 20
        memory = 32
      }
    }
  }
}
