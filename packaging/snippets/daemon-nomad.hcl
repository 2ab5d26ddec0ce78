# For Variables, and for the public keys that prove which job a task belongs to. It needs no token.
# The address is NOMAD_ADDR or http://127.0.0.1:4646; leasefs.conf(5) has the TLS settings.
nomad {}
