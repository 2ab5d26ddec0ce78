log_level = "trace"

vault {
  address         = "https://vault.test:8200"
  ca_cert         = "/etc/vault/ca.pem"
  tls_skip_verify = "false"
}

auto_auth {
  method "kubernetes" {
    mount_path  = "auth/clusters/a/"
    max_backoff = "1m"
    config      = { role = "web" }
  }
  sink "file" {
    config = { path = "/run/web/token", mode = 0600 }
  }
}

# For the database.
template {
  destination = "/etc/web/db.conf"
  perms       = "0440"
  contents    = <<EOF
{{ with secret "kv/db" }}{{ .Data.data.password }}{{ end }}
${HOME}
EOF
  exec {
    command = ["systemctl", "reload", "web"]
    timeout = "1m"
  }
  wait {
    min = "2s"
    max = "8s"
  }
}

template {
  destination          = "/etc/other/db.conf"
  error_on_missing_key = true
  contents             = "plain"
}
