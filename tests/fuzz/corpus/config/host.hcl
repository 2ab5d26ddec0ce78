log_level = "info" log_format = "json" persist = false audit_log = "a" key_file = "${HOME}/k"
metrics_address = "127.0.0.1:9477" sandbox_socket = "/run/s"
vault {
  address = ["https://v:8200/", "unix:///s"] // two
  ca_cert = "ca" client_cert = "c" client_key = "k" namespace = "n" tls_skip_verify = true
  auth "approle" { role_id_file = "r" secret_id_file = "s" secret_id_wrapped = true mount = "m" }
  retry { backoff = "250ms" max_backoff = "15s" }
}
nomad { token_file = "t" region = "eu" }
task "web" {
  user = 0 group = 1 max_stale = "8h" kill_signal = "TERM" /* c */
  env { REGION = "eu" }
  secret "db" {
    path = "db/${REGION}" env = { U = "username" } params = { n = [1.5, null, {}] }
    optional = true default { a = "b" } base64 = ["a"] rotate_before = "10m" uid = 1
  }
  template { destination = "/local/a/b" contents = "x" wait = "1s:2s" function_denylist = ["file"] }
}
