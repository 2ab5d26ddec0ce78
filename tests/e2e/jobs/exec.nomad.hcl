# A job that knows nothing of leasefs. Its command is a template too, which Nomad makes executable.
job "exec" {
  group "g" {
    task "t" {
      driver = "exec"

      vault {}

      config {
        command = "begin"
        args    = ["${WORD}", "--of=${NOMAD_TASK_NAME}"]
      }

      template {
        destination = "local/begin"
        data        = "#!/bin/sh\nexec report \"$@\"\n"
      }
      template {
        destination = "secrets/app.env"
        env         = true
        splay       = "0s"
        data        = "WORD={{ with secret \"kv/app\" }}{{ .Data.data.word | toJSON }}{{ end }}"
      }
      template {
        destination = "secrets/key"
        change_mode = "noop"
        data        = "key {{ with secret \"kv/app\" }}{{ .Data.data.word }}{{ end }}"
      }
      template {
        destination = "local/key"
        change_mode = "noop"
        perms       = "755"
        data        = "#!/bin/sh\necho ran {{ with secret \"kv/app\" }}{{ .Data.data.word | len }}{{ end }}\n"
      }
      template {
        destination = "/opt/site/site.conf"
        change_mode = "noop"
        data        = "{{ with secret \"kv/app\" }}{{ .Data.data.word }}{{ end }} {{ env \"node.unique.name\" }}"
      }
      template {
        destination = "../alloc/data/common"
        change_mode = "noop"
        data        = "common {{ with secret \"kv/app\" }}{{ .Data.data.word }}{{ end }}"
      }

      resources {
        cpu    = 20
        memory = 64
      }
    }
  }
}
