# A site's certificate and configuration for an nginx that systemd runs. Put this in /etc/leasefs,
# move /etc/nginx/nginx.conf out of the link's way, and enable leasefs-notify@nginx.service.

task "nginx" {
  secret "tls" {
    path        = "pki/issue/web"
    params      = { common_name = "web.example.com", ttl = "24h" }
    link        = "/etc/nginx/tls"
    change_mode = "script"
    change_script {
      command = "systemctl"
      args    = ["--no-block", "try-reload-or-restart", "nginx"]
    }
  }

  # nginx finds tls/ beside its configuration: in /etc/nginx, and in the directory where validate runs.
  template {
    destination = "nginx.conf"
    link        = "/etc/nginx/nginx.conf"
    data        = <<-EOT
      events {}
      http {
        server {
          listen              443 ssl;
          ssl_certificate     tls/fullchain.pem;
          ssl_certificate_key tls/private_key;
          {{ with secret "kv/nginx" }}{{ .Data.data.locations }}{{ end }}
        }
      }
    EOT
    validate {
      command = "nginx"
      args    = ["-t", "-q", "-p", ".", "-c", "nginx.conf"]
    }
    change_mode = "script"
    change_script {
      command = "systemctl"
      args    = ["--no-block", "try-reload-or-restart", "nginx"]
    }
  }
}
