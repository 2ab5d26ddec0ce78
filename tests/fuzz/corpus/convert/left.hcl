exit_after_auth = true
"odd\nkey"      = "SECRET"
cache {}
listener "tcp" { address = "127.0.0.1:8100" }
vault {
  address = "https://user:SECRET@vault.test"
  token   = "SECRET"
}
template_config { static_secret_render_interval = "${INTERVAL}" }
auto_auth {
  method "aws" { config = { type = "iam", role = "web", secret_key = "SECRET" } }
  sink "file" {
    wrap_ttl = "5m"
    config   = { path = "/run/wrapped" }
  }
  sink "file" {
    dh_type = "curve25519"
    dh_path = "/run/key"
    aad     = "SECRET"
    config  = { path = "/run/encrypted" }
  }
}
template { destination = "/etc/a", contents = "a", backup = true, perms = 644 }
template { destination = "/etc/a", contents = "b" }
template { destination = "C:\\a", contents = "c" }
template { destination = "/dev/null", contents = "{{ `d` | writeToFile `d` `` `` `0600` }}" }
template {
  destination = "/etc/plugin"
  contents    = <<-EOT
  {{ plugin "x" }}
  }
  EOT
}
