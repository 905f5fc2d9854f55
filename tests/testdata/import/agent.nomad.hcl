job "agent" {
  type = "system"

  constraint {
    attribute = "${node.unique.name}"
    regexp    = "^\\pL[\\w-.]+$"
  }

  group "main" {
    task "main" {
      driver = "raw_exec"

      config {
        command = "/bin/sleep"
        args    = ["600"]
      }

      resources {
        cpu    = 20
        memory = 32

        network {
          port "own" {}
        }
      }
    }
  }
}
