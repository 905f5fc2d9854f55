# Two web servers that take 2 s to start. It needs python3. docs/tour.md walks through this stack.
variable "release" {
  default = "1"
}

job "web" {
  meta {
    release               = var.release
    drover_before_rollout = "migrate"

    # How long an instance runs on after it has left the list. The default, 20 s, suits a proxy.
    drover_service_stop_delay = "2s"
  }

  group "web" {
    count = 2

    update {
      min_healthy_time = "1s"
    }

    migrate {
      min_healthy_time = "1s"
    }

    network {
      port "http" {}
    }

    service {
      name     = "web"
      provider = "nomad"
      port     = "http"

      # An instance is handed out only while this passes.
      check {
        type     = "http"
        path     = "/ready"
        interval = "1s"
        timeout  = "5s"
      }
    }

    task "serve" {
      driver = "raw_exec"

      config {
        command = "/bin/sh"
        args = ["-c", <<-EOF
          cd "$NOMAD_TASK_DIR"
          echo "Release $NOMAD_META_release" >index.html
          touch ready
          sleep 2
          exec python3 -m http.server --bind "$NOMAD_IP_http" "$NOMAD_PORT_http"
          EOF
        ]
      }

      resources {
        cpu    = 20
        memory = 64
      }
    }
  }
}
