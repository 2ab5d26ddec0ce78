# Nomad keeps only the last plugin "docker" block that it reads, and then ignores the client's
# "docker.*" options. If you have a block of your own, put allow_runtimes there.
plugin "docker" {
  config {
    # The first two are Nomad's defaults.
    allow_runtimes = ["runc", "nvidia", "leasefs"]
  }
}
