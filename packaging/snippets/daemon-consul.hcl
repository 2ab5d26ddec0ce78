# Lets templates ask Consul: a sandbox with its own token, or else as Consul's anonymous one.
# The address is CONSUL_HTTP_ADDR or http://127.0.0.1:8500; leasefs.conf(5) has the TLS settings.
consul {}
