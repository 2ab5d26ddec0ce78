# The simulator's tasks. Each names its database role in a block, in variables and in a template.

task "web" {
  secret "db" {
    path = "database/creds/web"
    env  = { PGUSER = "username" }
  }
  template {
    destination = "db.user"
    data        = "{{ with secret \"database/creds/web\" }}{{ .Data.username }}{{ end }}"
  }
  secret "kv" { path = "kv/app" }
}

# The simulator gives this one a login of its own.
task "api" {
  secret "db" {
    path = "database/creds/api"
    env  = { PGUSER = "username" }
  }
  template {
    destination = "db.user"
    data        = "{{ with secret \"database/creds/api\" }}{{ .Data.username }}{{ end }}"
  }
  secret "kv" { path = "kv/app" }
  secret "tls" {
    path   = "pki/issue/api"
    params = { common_name = "api.test" }
  }
}

task "job" {
  secret "db" {
    path = "database/creds/job"
    env  = { PGUSER = "username" }
  }
  template {
    destination = "db.user"
    data        = "{{ with secret \"database/creds/job\" }}{{ .Data.username }}{{ end }}"
  }
  secret "kv" { path = "kv/app" }
  secret "child" {
    path   = "auth/token/create"
    params = { display_name = "job" }
  }
}

# Two forms of one task, whose user and path the simulator fills in.
task "shape-as-secret" {
  user  = "77777"
  group = "77777"
  secret "value" { path = "kv/NNNN" }
}

task "shape-as-template" {
  user  = "77777"
  group = "77777"
  template {
    destination = "value"
    data        = "{{ with secret \"kv/NNNN\" }}{{ .Data.key }}{{ end }}"
  }
}

# The simulator runs three of these, and takes a version of a KV secret for bad if it is even.
task "replica" {
  restart_group = "replicas"
  ready { notify = true }
  secret "db" {
    path = "database/creds/replica"
    env  = { PGUSER = "username" }
  }
  secret "password" { path = "kv/password" }
  template {
    destination = "conf"
    data        = "{{ with secret \"kv/conf\" }}{{ .Data.key }}{{ end }}"
    change_mode = "signal"
    validate { command = "true" }
  }
}
