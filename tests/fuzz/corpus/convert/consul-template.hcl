consul {
  address = "consul.test:8501"
  token   = "SECRET"
  ssl { ca_cert = "/etc/consul/ca.pem" }
}
vault {
  address                = "https://vault.test:8200"
  vault_agent_token_file = "/run/token"
  unwrap_token           = true
  ssl { enabled = true, verify = true }
  retry { backoff = "1s" }
}
wait { min = "5s", max = "10s" }
default_delimiters { left = "<<", right = ">>" }
exec {
  command       = "haproxy -f /etc/haproxy.cfg"
  reload_signal = "SIGHUP"
  splay         = "3s"
}
template {
  destination       = "/etc/haproxy.cfg"
  function_denylist = ["plugin"]
  contents          = "<< range service `web` >>server << .Address >>\n<< end >>"
}
