# Waits until `web` is healthy, and then calls each instance that is handed out. It needs curl.
job "visit" {
  type = "batch"

  meta {
    drover_after = "web"
  }

  group "visit" {
    task "visit" {
      driver = "raw_exec"

      config {
        command = "/bin/sh"
        args    = ["-e", "${NOMAD_TASK_DIR}/visit.sh"]
      }

      template {
        destination = "local/visit.sh"
        change_mode = "noop"
        data        = <<-EOF
          {{ range nomadService "web" }}
          curl -fsS --noproxy '*' http://{{ .Address }}:{{ .Port }}/
          {{ end }}
        EOF
      }

      resources {
        cpu    = 20
        memory = 32
      }
    }
  }
}
