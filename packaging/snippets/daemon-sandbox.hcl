# Lets containers and Nomad's tasks register themselves. leasefs-runtime looks nowhere else.
sandbox_socket = "/var/lib/leasefs-sandbox/sandbox.sock"
