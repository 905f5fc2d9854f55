job "connect" {
  group "sidecars" {
    network {
      mode = "bridge"
      port "http" { static = 8080 }
      port "mapped" {
        static = 8081
        to     = 81
      }
      port "probe" { to = -1 }
    }
    restart { attempts = 7 }
    service {
      name = "${JOB}-plain"
      port = "9000"
      connect {
        sidecar_service {}
      }
      check {
        type     = "http"
        path     = "/health"
        expose   = true
        interval = "5s"
        timeout  = "2s"
      }
      check {
        name     = "second"
        type     = "grpc"
        path     = "/grpc"
        protocol = "http2"
        port     = "probe"
        expose   = true
        interval = "5s"
        timeout  = "2s"
      }
    }
    service {
      name = "${NOMAD_JOB_NAME}-${NOMAD_GROUP_NAME}"
      port = "http"
      connect {
        sidecar_service {
          port = "own"
          tags = ["${NOMAD_JOB_NAME}"]
          proxy {
            local_service_port = 8080
            config { timeout = 3 }
            upstreams {
              destination_name = "${NOMAD_JOB_NAME}-db"
              local_bind_port  = 5432
              config { limit = 4 }
            }
            expose {
              path {
                path            = "/metrics"
                protocol        = "http"
                local_path_port = 9100
                listener_port   = "probe"
              }
            }
          }
        }
        sidecar_task {
          user        = "envoy"
          kill_signal = "SIGINT"
          config {
            image = "mine"
            pids  = 3
          }
          env { A = "b" }
          meta { c = "d" }
          resources { cpu = 50 }
          logs { max_files = 3 }
        }
      }
    }
    service {
      name = "raw"
      port = "mapped"
      connect {
        sidecar_service {}
        sidecar_task {
          name           = "proxy"
          driver         = "raw_exec"
          kill_timeout   = "9s"
          shutdown_delay = "0s"
          config { command = "/bin/proxy" }
          resources {
            memory     = 64
            memory_max = 128
          }
          identity {
            name = "extra"
            aud  = ["a"]
            ttl  = "1h"
          }
          volume_mount {
            volume      = "certs"
            destination = "/certs"
          }
        }
      }
      check {
        type     = "http"
        path     = "/health"
        expose   = true
        interval = "5s"
        timeout  = "2s"
      }
    }
    volume "certs" {
      type   = "host"
      source = "certs"
    }
    task "t" { driver = "docker" }
  }

  group "native" {
    service {
      name = "native"
      task = "t"
      port = "1"
      connect { native = true }
    }
    task "t" { driver = "docker" }
  }

  group "transparent" {
    network {
      mode = "bridge"
      port "ssh" { static = 22 }
    }
    service {
      name = "transparent"
      port = "1"
      connect {
        sidecar_service {
          proxy {
            transparent_proxy {
              exclude_inbound_ports  = ["ssh", "53"]
              exclude_outbound_cidrs = ["10.0.0.0/8"]
              exclude_outbound_ports = [443]
            }
          }
        }
      }
    }
    task "t" { driver = "podman" }
  }

  group "ingress" {
    network { mode = "bridge" }
    service {
      name = "ingress"
      port = "8080"
      connect {
        gateway {
          proxy {}
          ingress {
            tls {
              enabled         = true
              tls_min_version = "TLSv1_2"
            }
            listener {
              port = 8080
              service { name = "a" }
            }
            listener {
              port     = 8081
              protocol = "http"
              service {
                name  = "b"
                hosts = ["b.example"]
              }
            }
          }
        }
      }
    }
  }

  group "terminating" {
    network { mode = "cni/mine" }
    service {
      name = "terminating"
      connect {
        gateway {
          terminating {
            service { name = "outside" }
          }
        }
        sidecar_task {
          logs { disabled = true }
        }
      }
    }
  }

  group "mesh" {
    network {
      mode = "bridge"
      port "wan" {}
    }
    service {
      name = "mesh"
      port = "wan"
      connect {
        gateway {
          proxy { connect_timeout = "1s" }
          mesh {}
        }
      }
    }
  }

  group "host" {
    network {
      mode = "host"
      port "wan" {}
    }
    service {
      name = "host-mesh"
      port = "wan"
      connect {
        gateway {
          mesh {}
        }
      }
    }
    service {
      name = "host-terminating"
      connect {
        gateway {
          proxy { envoy_gateway_no_default_bind = true }
          terminating {
            service { name = "outside" }
          }
        }
      }
    }
  }

  group "bound" {
    network { mode = "bridge" }
    service {
      name = "bound"
      port = "1"
      connect {
        gateway {
          proxy {
            envoy_gateway_bind_addresses "mine" {
              address = "127.0.0.1"
              port    = 1
            }
          }
          terminating {
            service { name = "outside" }
          }
        }
      }
    }
  }
}
