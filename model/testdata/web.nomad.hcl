job "web" {
  datacenters = ["dc1", "eu-*"]
  priority    = 70
  meta { owner = "ops" }
  ui {
    description = "The shop"
    link {
      label = "Docs"
      url   = "https://example.com"
    }
  }
  constraint { distinct_hosts = true }
  affinity {
    attribute = "${node.class}"
    value     = "fast"
  }
  spread {
    attribute = "${node.datacenter}"
    target "dc1" { percent = 60 }
  }
  update {
    max_parallel = 2
    stagger      = "5s"
  }
  migrate { min_healthy_time = "3s" }
  reschedule { delay = "10s" }

  group "front" {
    shutdown_delay = "2s"
    update { min_healthy_time = "1s" }
    migrate { health_check = "task_states" }
    reschedule { max_delay = "10m" }
    restart { attempts = 5 }
    ephemeral_disk { migrate = true }
    scaling {
      min = 2
      max = 5
      policy { cooldown = "1m" }
    }
    volume "data" {
      type   = "host"
      source = "shop"
    }
    network {
      mode     = "bridge"
      hostname = "front"
      dns { servers = ["10.0.0.2"] }
      port "http" { to = 80 }
      port "admin" {
        static       = 9000
        host_network = "private"
      }
    }
    service {
      port = "http"
      tags = ["${JOB}"]
      meta { a = "b" }
      weights { passing = 3 }
      check_restart { limit = 3 }
      check {
        type     = "http"
        path     = "/"
        interval = "10s"
        timeout  = "2s"
        header { Accept = ["text/plain"] }
        check_restart { grace = "9s" }
      }
      check {
        name     = "${JOB}-${TASKGROUP}"
        type     = "script"
        task     = "app"
        command  = "true"
        interval = "10s"
        timeout  = "2s"
      }
    }
    task "app" {
      driver      = "raw_exec"
      leader      = true
      kill_signal = "SIGINT"
      config {
        command = "app"
        args    = ["-n", 3, 0.5]
      }
      env { MODE = "live" }
      restart { delay = "1s" }
      logs { max_files = 2 }
      resources {
        memory     = 64
        memory_max = 128
      }
      volume_mount {
        volume      = "data"
        destination = "/data"
      }
      service {
        name = "${BASE}-${TASK}"
        port = "admin"
        check {
          type     = "tcp"
          interval = "5s"
          timeout  = "1s"
        }
      }
      template {
        data          = "x"
        destination   = "local/a"
        change_mode   = "signal"
        change_signal = "sighup"
        wait { min = "1s" }
      }
      template {
        source      = "local/in"
        destination = "local/b"
        change_mode = "script"
        uid         = 0
        change_script { command = "reload" }
      }
      artifact {
        source = "https://example.com/app.tgz"
        options { archive = "tgz" }
      }
      artifact {
        source = "https://example.com/a.txt"
        mode   = "file"
        destination = "local/a.txt"
      }
      action "shell" { command = "sh" }
    }
  }

  group "back" {
    count = 0
    consul {}
    disconnect { stop_on_client_after = "1m" }
    network {
      port "db" {}
    }
    task "db" {
      driver = "raw_exec"
      identity {}
      service {
        provider = "nomad"
        port     = "db"
        check {
          type     = "tcp"
          interval = "5s"
          timeout  = "1s"
        }
      }
    }
    task "init" {
      driver = "raw_exec"
      lifecycle { hook = "prestart" }
      logs { disabled = true }
    }
  }
}
