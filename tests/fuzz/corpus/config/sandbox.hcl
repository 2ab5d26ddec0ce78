vault { auth "jwt" { role = "web" file = "${HOME}/id.jwt" } }
nomad { token_file = "token" }
secret "v" { path = "nomad/jobs" provider = "nomad" lazy = true perms = 644 }
template {
  destination = "${NOMAD_SECRETS_DIR}/app.env"
  env         = true
  data        = <<-EOT
    A={{ with secret "kv/${RAW}" }}{{ .Data.a | toJSON }}{{ end }}
      B=$${B} %%{c}
  EOT
  change_mode = "script"
  change_script { command = "bin/x" args = ["\u00e9\ud83d\ude00\n"] timeout = "1s" }
  wait { min = "1s" max = "5s" }
}
template { destination = "b" data = "${file("t.tpl")}" left_delimiter = "[[" right_delimiter = "]]" }
template { destination = "c" data = file("t.tpl") }
template { destination = "d" source = "t.tpl" }
ready { http = "http://[::1]:8080/up?a#b" timeout = "2s" }
listen = [":8080", "localhost:81"] overlap = true
restart_group = "web" restart_group_size = 3 restart_by = "nomad" shutdown_delay = "5s"
template { destination = "e" data = "" validate { command = "local/e" args = ["${A}"] timeout = 1 } }
