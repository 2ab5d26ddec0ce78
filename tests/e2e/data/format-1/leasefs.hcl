vault {
  address = "http://127.0.0.1:8200"
  auth "token" { file = "/run/fixture/token" }
}
task "remote" {
  secret "db" { path = "database/creds/app" }
  template {
    destination = "app.env"
    env         = true
    data        = "KEY={{ with secret \"kv/app\" }}{{ .Data.data.key }}{{ end }}"
  }
}
