# Runs to completion. Try: drover job run -var workers=5 examples/batch.nomad.hcl
variable "workers" {
  type    = number
  default = 2
}

job "batch" {
  type = "batch"

  group "work" {
    count = var.workers

    task "work" {
      driver = "raw_exec"

      config {
        command = "/bin/sh"
        args    = ["-c", "echo Worker ${NOMAD_ALLOC_INDEX} of ${var.workers} is done"]
      }

      resources {
        cpu    = 20
        memory = 32
      }
    }
  }
}
