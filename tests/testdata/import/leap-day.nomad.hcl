job "leap-day" {
  type = "batch"

  periodic {
    crons = ["0 0 29 2 *"]
  }

  group "main" {
    task "main" {
      driver = "raw_exec"

      config {
        command = "/bin/sleep"
        args    = ["0"]
      }

      resources {
        cpu    = 20
        memory = 32
      }
    }
  }
}
