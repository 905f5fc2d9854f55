# Every block with as little in it as possible, to pin what is unset.
job "empty" {
  affinity {}
  constraint {}
  meta {}
  migrate {}
  multiregion {
    strategy {}
    region "r" {}
  }
  parameterized {}
  periodic {}
  reschedule {}
  spread {
    target "t" {}
  }
  ui {
    link {}
  }
  update {}

  group "bare" {
    task "bare" {}
  }

  group "g" {
    consul {}
    disconnect {}
    ephemeral_disk {}
    restart {}
    scaling { max = 1 }
    volume "v" {
      mount_options {}
    }

    network {
      cni {}
      dns {}
      port "p" {}
    }

    service {
      check_restart {}
      identity {}
      weights {}
      check {
        header {}
      }
      connect {
        sidecar_task {}
        sidecar_service {
          proxy {
            config {}
            transparent_proxy {}
            expose {
              path {}
            }
            upstreams {
              mesh_gateway {}
            }
          }
        }
        gateway {
          mesh {}
          proxy {
            envoy_gateway_bind_addresses "a" {}
          }
          terminating {
            service {}
          }
          ingress {
            tls {
              sds {}
            }
            listener {
              service {
                request_headers {}
              }
            }
          }
        }
      }
    }

    task "t" {
      action "a" { command = "c" }
      artifact {}
      config {}
      csi_plugin {}
      dispatch_payload {}
      env {}
      identity {}
      lifecycle { hook = "prestart" }
      logs {}
      scaling "cpu" {}
      secret "s" {}
      vault {}
      volume_mount {}
      schedule {
        cron {}
      }
      resources {
        device "d" {}
        numa {}
      }
      template {
        change_script {}
        wait {}
      }
    }
  }
}
