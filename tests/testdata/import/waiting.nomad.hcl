job "waiting" {
  type = "service"

  update {
    max_parallel = 0
  }

  constraint {
    attribute = "${meta.open}"
    value     = "yes"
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
      }
    }
  }

  # Runs nowhere. Each of its blocks has defaults, or implies a constraint or an identity.
  group "unused" {
    count = 0

    network {
      mode = "bridge"
      port "http" {
        to = 80
      }
    }

    volume "data" {
      type   = "host"
      source = "data"
    }

    service {
      port = "http"

      check {
        type     = "http"
        path     = "/"
        interval = "10s"
        timeout  = "2s"

        check_restart {
          limit = 3
        }
      }
    }

    task "main" {
      driver = "docker"

      config {
        image = "web:1"
        ports = ["http"]

        mount {
          type   = "tmpfs"
          target = "/tmp"
        }
      }

      lifecycle {
        hook    = "prestart"
        sidecar = true
      }

      vault {
        change_mode = "signal"
      }

      service {
        name = "task"
      }

      artifact {
        source = "https://example.test/a.tgz"
      }

      volume_mount {
        volume      = "data"
        destination = "/data"
      }

      template {
        data        = "{{ key \"a\" }}"
        destination = "local/a"
        change_mode = "script"

        change_script {
          command = "/bin/true"
        }

        wait {
          min = "1s"
        }
      }

      resources {
        memory_max = 600

        device "gpu" {}
      }
    }

    task "second" {
      driver = "docker"
    }
  }
}
