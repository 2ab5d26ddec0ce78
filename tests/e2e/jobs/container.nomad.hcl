# A job that knows nothing of leasefs, with a file in each kind of place. Its image reports on them.
variable "driver" { default = "docker" }

job "container" {
  meta { colour = "green" }

  group "g" {
    task "t" {
      driver = var.driver

      vault { role = "bound" }
      env {
        GIVEN   = "by the job"
        AWKWARD = "\"a\" \\ $${b c} %%{if} <&>"
      }

      config {
        image           = "localhost/report:1"
        network_mode    = "none"
        readonly_rootfs = true
        cap_drop        = ["all"]
        args            = ["report", "${WORD}", "--of=${NOMAD_TASK_NAME}", "$$${WORD}"]
        volumes = [
          "local/site.conf:/opt/site/site.conf:ro", # where the image has no directory
          "secrets/issue:/etc/issue",               # over a file of the image
          "local/parts:/etc/parts",                 # its directory
          "local/store:/store",
          "secrets/key:/store/key",             # inside another volume
          "outside/only.conf:/opt/only a.conf", # seen nowhere else
        ]
      }

      template {
        destination = "app.env"
        env         = true
        splay       = "0s"
        data        = <<-EOT
          {{ with secret "kv/app" }}WORD={{ .Data.data.word | toJSON }}{{ end }}
          GIVEN=by the template
        EOT
      }
      template {
        destination = "${NOMAD_SECRETS_DIR}/key"
        change_mode = "noop"
        perms       = "0440"
        uid         = 1000
        gid         = 1000
        data        = "key {{ with secret \"kv/data/app\" }}{{ .Data.data.word }} {{ .Data.data.absent }}{{ end }}"
      }
      template {
        destination = "local/key"
        change_mode = "noop"
        perms       = "755"
        data        = "#!/bin/sh\necho ran {{ with secret \"kv/app\" }}{{ .Data.data.word | len }}{{ end }}\n"
      }
      template {
        destination     = "secrets/issue"
        change_mode     = "noop"
        left_delimiter  = "(("
        right_delimiter = "))"
        data            = "(( with nomadVar \"nomad/jobs/container\" ))(( .motto ))(( end )) {{ stays }}\n"
      }
      template {
        destination = "local/site.conf"
        change_mode = "noop"
        data        = <<-EOT
          {{ with secret "kv/app" }}{{ .Data.data.word }}{{ end }}
          {{ env "attr.kernel.name" }} {{ env "node.datacenter" }} {{ env "meta.rack" }} [{{ env "meta.absent" }}]
          {{ env "NOMAD_META_colour" }} {{ env "AWKWARD" }} {{ envOrDefault "meta.absent" "default" }} [{{ env "PATH" }}]
          $${GIVEN} $${attr.kernel.name} $$ %%{if} <% %> "quoted" \t ü
        EOT
      }
      template {
        destination = "local/parts/${NOMAD_GROUP_NAME}.conf"
        change_mode = "noop"
        data        = "part {{ with secret \"kv/app\" }}{{ .Data.data.word }}{{ end }}"
      }
      template {
        destination = "outside/only.conf"
        change_mode = "noop"
        data        = "only {{ with secret \"kv/app\" }}{{ .Data.data.word }}{{ end }}"
      }
      template {
        destination = "${NOMAD_ALLOC_DIR}/data/common"
        change_mode = "noop"
        data        = "common {{ with secret \"kv/app\" }}{{ .Data.data.word }}{{ end }}"
      }
      template {
        destination = "local/store/plain"
        data        = "plain {{ env \"NOMAD_JOB_NAME\" }}"
      }

      resources {
        cpu    = 20
        memory = 64
      }
    }
  }
}
