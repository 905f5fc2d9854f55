job "once" {
  type = "batch"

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
