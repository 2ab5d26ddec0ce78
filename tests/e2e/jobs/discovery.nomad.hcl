# A job that knows nothing of leasefs, with a secret, Nomad's services and Consul in one template.
variable "keys" { default = "public" }

locals {
  chosen = "chosen{{ range nomadService 2 (env \"NOMAD_ALLOC_ID\") \"cache\" }} {{ .Port }}{{ end }}\n"
}

job "discovery" {
  group "g" {
    task "t" {
      driver = "exec"

      vault {}

      config {
        command = "/bin/sh"
        args    = ["-c", "cp local/app.conf local/twin.conf /alloc/data/; trap exit INT; sleep 600 & wait"]
      }

      template {
        destination = "local/app.conf"
        splay       = "0s"
        data        = <<-EOT
          {{ define "at" }}{{ .Address }}:{{ .Port }}{{ end -}}
          word {{ with secret "kv/app" }}{{ .Data.data.word }}{{ end }}
          motto {{ key "${var.keys}/motto" }} {{ keyOrDefault "${var.keys}/absent" "none" }}
          db{{ range service "db" }} {{ template "at" . }}{{ end }}
          caches {{ len (nomadService "cache") }}{{ range nomadService "cache" }} {{ template "at" . }}{{ end }}
          names{{ range nomadServices }} {{ .Name }}{{ end }}
          ${local.chosen}
        EOT
      }

      # It uses no secret, so Nomad renders it in either case.
      template {
        destination = "local/twin.conf"
        splay       = "0s"
        data        = local.chosen
      }

      resources {
        cpu    = 20
        memory = 64
      }
    }
  }
}
