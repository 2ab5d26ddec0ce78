# Nomad gives exec and podman tasks leasefs's socket and notifier through this volume.
client {
  host_volume "leasefs" {
    path = "/var/lib/leasefs-sandbox"

    # Otherwise one job could replace the notifier that all the others run.
    read_only = true
  }
}
