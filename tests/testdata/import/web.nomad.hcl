job "web" {
  group "main" {
    update {
      min_healthy_time = "1ms"
    }

    scaling {
      max = 3
      policy {
        target = 70
      }
    }

    network {
      port "http" {}
    }

    service {
      provider = "nomad"
      name     = "web"
      port     = "http"
    }

    task "main" {
      driver      = "raw_exec"
      kill_signal = "SIGTERM"

      config {
        command = "/bin/sleep"
        args    = [600]
      }

      resources {
        cpu    = 20
        memory = 32
      }

      identity {
        file = true
      }

      identity {
        name = "outside"
        aud  = ["example.test"]
        ttl  = "10s"
      }

      template {
        data        = "{{ with nomadVar \"nomad/jobs/web\" }}{{ .word }}{{ end }}"
        destination = "local/word"
        change_mode = "noop"
      }

      # Would restart the task if the switch changed what it renders.
      template {
        data        = "{{ range nomadVarList \"nomad/jobs\" }}{{ .Path }} {{ .CreateIndex }}{{ end }}"
        destination = "local/paths"
        splay       = "0s"
      }
    }
  }
}
