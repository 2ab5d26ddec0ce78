# The daemon reads every .hcl, .conf and .json file in this directory; see leasefs.conf(5).
# After a change: leasefs check -c /etc/leasefs --daemon && systemctl reload leasefs

# audit_log = "/var/log/leasefs/audit.log"

# Without a Vault, secrets come from the embedded store (leasefs store put).
# vault {
#   address = "https://vault.example.com:8200"
#   auth "approle" {
#     role_id_file   = "/etc/leasefs/role_id"
#     secret_id_file = "/etc/leasefs/secret_id"
#   }
# }

# Its files appear in /run/leasefs/web.
# task "web" {
#   user = "www-data"
#   secret "db" {
#     path = "database/creds/app"
#     env  = { PGUSER = "username", PGPASSWORD = "password" }
#   }
# }
