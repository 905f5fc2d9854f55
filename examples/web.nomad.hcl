# A web server in a container, behind a port that the scheduler chooses.
job "web" {
  group "web" {
    network {
      port "http" {
        to = 80
      }
    }

    service {
      name     = "web"
      provider = "nomad"
      port     = "http"

      check {
        type     = "http"
        path     = "/"
        interval = "5s"
        timeout  = "2s"
      }
    }

    task "nginx" {
      driver = "docker"

      config {
        image   = "nginx:1.28-alpine"
        ports   = ["http"]
        volumes = ["local/site:/usr/share/nginx/html:ro"]
      }

      template {
        destination = "local/site/index.html"
        data        = "Hello from {{ env \"NOMAD_ALLOC_NAME\" }}\n"
      }

      resources {
        cpu    = 50
        memory = 64
      }
    }
  }
}
