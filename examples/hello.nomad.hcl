# A service that needs only /bin/sh. It prints the port that the scheduler gave it.
job "hello" {
  group "hello" {
    # `job run` waits until a new allocation has run for this long.
    update {
      min_healthy_time = "1s"
    }

    network {
      port "http" {}
    }

    task "greet" {
      driver = "raw_exec"

      config {
        command = "/bin/sh"
        args    = ["-c", "while true; do echo \"Hello from port $NOMAD_PORT_http\"; sleep 3; done"]
      }

      resources {
        cpu    = 20
        memory = 32
      }
    }
  }
}
