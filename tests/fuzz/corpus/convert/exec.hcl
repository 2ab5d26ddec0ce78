auto_auth { method "token_file" { config { token_file_path = "~/token" } } }
env_template "A" { contents = "\x41 ${"b"}" }
env_template "B" { source = "b.tpl" }
exec {
  command                   = ["./app", "it's", "a\nb"]
  restart_on_secret_changes = "never"
  restart_stop_signal       = "SIGINT"
}
