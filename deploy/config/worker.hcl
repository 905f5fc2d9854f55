# The built-in worker. Install it as /etc/drover-worker/worker.hcl.
data_dir = "/var/lib/drover-worker"

client {
  enabled = true
  servers = ["10.0.0.1", "10.0.0.2", "10.0.0.3"]

  # The docker, podman and exec drivers. They need crun or runc.
  containers {
    enabled = true
  }

  # Kept back for the operating system, in MHz and MB.
  reserved {
    cpu    = 200
    memory = 256
  }
}

# Tasks run without isolation. Whoever can submit a job can run any command here, as root.
plugin "raw_exec" {
  config {
    enabled = true
  }
}
