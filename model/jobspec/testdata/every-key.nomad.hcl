# Every key once, each with a value of its own.
job "all" {
  id          = "t1"
  name        = "t2"
  region      = "t3"
  namespace   = "t4"
  type        = "t5"
  priority    = 6
  all_at_once = true
  datacenters = ["t8"]
  node_pool   = "t9"
  meta { k = "v10" }
  constraint {
    attribute = "t12"
    value     = "t13"
    operator  = "t14"
  }
  affinity {
    attribute = "t16"
    value     = "t17"
    operator  = "t18"
    weight    = 50
  }
  spread {
    attribute = "t21"
    weight    = 50
    target "l23" {
      percent = 25
    }
  }
  group "l25" {
    count = 26
    meta { k = "v27" }
    shutdown_delay               = "28s"
    stop_after_client_disconnect = "29s"
    max_client_disconnect        = "30s"
    prevent_reschedule_on_lost   = true
    constraint {
    }
    affinity {
    }
    spread {
    }
    task "l45" {
      driver         = "t46"
      user           = "t47"
      kind           = "t48"
      leader         = true
      kill_timeout   = "50s"
      kill_signal    = "t51"
      shutdown_delay = "52s"
      config { k = "v53" }
      env { k = "v54" }
      meta { k = "v55" }
      constraint {
      }
      affinity {
      }
      resources {
        cpu        = 66
        cores      = 67
        memory     = 68
        memory_max = 69
        disk       = 70
        secrets    = 71
        iops       = 72
        network {
          mode     = "t74"
          hostname = "t75"
          device   = "t76"
          cidr     = "t77"
          ip       = "t78"
          mbits    = 79
          dns {
            servers  = ["t81"]
            searches = ["t82"]
            options  = ["t83"]
          }
          cni {
            args = { k = "v85" }
          }
          port "l86" {
            static           = 87
            to               = 88
            host_network     = "t89"
            ignore_collision = true
          }
        }
        device "l96" {
          count = 97
          constraint {
          }
          affinity {
          }
        }
        numa {
          affinity = "t108"
          devices  = ["t109"]
        }
      }
      restart {
        attempts         = 111
        interval         = "112s"
        delay            = "113s"
        mode             = "t114"
        render_templates = true
      }
      lifecycle {
        hook    = "t117"
        sidecar = true
      }
      logs {
        max_files     = 120
        max_file_size = 121
        enabled       = true
        disabled      = true
      }
      service {
        name                = "t125"
        provider            = "t126"
        cluster             = "t127"
        kind                = "t128"
        task                = "t129"
        port                = "t130"
        address             = "t131"
        address_mode        = "t132"
        on_update           = "t133"
        tags                = ["t134"]
        canary_tags         = ["t135"]
        enable_tag_override = true
        meta { k = "v137" }
        canary_meta { k = "v138" }
        tagged_addresses { k = "v139" }
        check {
          name            = "t141"
          type            = "t142"
          task            = "t143"
          command         = "t144"
          args            = ["t145"]
          path            = "t146"
          protocol        = "t147"
          port            = "t148"
          expose          = true
          address_mode    = "t150"
          advertise       = "t151"
          interval        = "152s"
          timeout         = "153s"
          initial_status  = "t154"
          notes           = "t155"
          tls_server_name = "t156"
          tls_skip_verify = true
          method          = "t158"
          header { k = ["v159"] }
          body                     = "t160"
          grpc_service             = "t161"
          grpc_use_tls             = true
          success_before_passing   = 163
          failures_before_critical = 164
          failures_before_warning  = 165
          on_update                = "t166"
          check_restart {
            limit           = 168
            grace           = "169s"
            ignore_warnings = true
          }
        }
        check_restart {
        }
        connect {
          native = true
          sidecar_service {
            tags = ["t178"]
            port = "t179"
            meta { k = "v180" }
            proxy {
              local_service_address = "t182"
              local_service_port    = 183
              config { k = "v184" }
              expose {
                path {
                  path            = "t187"
                  protocol        = "t188"
                  local_path_port = 189
                  listener_port   = "t190"
                }
              }
              upstreams {
                destination_name       = "t192"
                destination_namespace  = "t193"
                destination_peer       = "t194"
                destination_partition  = "t195"
                destination_type       = "t196"
                datacenter             = "t197"
                local_bind_address     = "t198"
                local_bind_port        = 199
                local_bind_socket_path = "t200"
                local_bind_socket_mode = "t201"
                mesh_gateway {
                  mode = "t203"
                }
                config { k = "v204" }
              }
              transparent_proxy {
                uid                    = "t206"
                outbound_port          = 207
                no_dns                 = true
                exclude_inbound_ports  = ["t209"]
                exclude_outbound_ports = [210]
                exclude_outbound_cidrs = ["t211"]
                exclude_uids           = ["t212"]
              }
            }
            disable_default_tcp_check = true
          }
          sidecar_task {
            name   = "t215"
            driver = "t216"
            user   = "t217"
            config { k = "v218" }
            env { k = "v219" }
            meta { k = "v220" }
            kill_timeout   = "221s"
            kill_signal    = "t222"
            shutdown_delay = "223s"
            resources {
            }
            logs {
            }
            volume_mount {
              volume           = "t241"
              destination      = "t242"
              read_only        = true
              propagation_mode = "t244"
              selinux_label    = "t245"
            }
            identity {
              name          = "t247"
              aud           = ["t248"]
              change_mode   = "t249"
              change_signal = "t250"
              env           = true
              file          = true
              filepath      = "t253"
              service_name  = "t254"
              ttl           = "255s"
            }
          }
          gateway {
            proxy {
              connect_timeout = "258s"
              config { k = "v259" }
              envoy_gateway_bind_tagged_addresses = true
              envoy_gateway_bind_addresses "l261" {
                address = "t262"
                port    = 263
              }
              envoy_gateway_no_default_bind = true
              envoy_dns_discovery_type      = "t265"
            }
            ingress {
              tls {
                enabled         = true
                tls_min_version = "t269"
                tls_max_version = "t270"
                cipher_suites   = ["t271"]
                sds {
                  cluster_name  = "t273"
                  cert_resource = "t274"
                }
              }
              listener {
                port     = 276
                protocol = "t277"
                service {
                  name  = "t279"
                  hosts = ["t280"]
                  tls {
                  }
                  request_headers {
                    add { k = "v288" }
                    set { k = "v289" }
                    remove = ["t290"]
                  }
                  response_headers {
                  }
                  max_connections         = 295
                  max_pending_requests    = 296
                  max_concurrent_requests = 297
                }
              }
            }
            terminating {
              service {
                name      = "t300"
                ca_file   = "t301"
                cert_file = "t302"
                key_file  = "t303"
                sni       = "t304"
              }
            }
            mesh {
            }
          }
        }
        identity {
        }
        weights {
          passing = 317
          warning = 318
        }
      }
      artifact {
        source      = "t320"
        destination = "t321"
        mode        = "t322"
        insecure    = true
        chown       = true
        options { k = "v325" }
        headers { k = "v326" }
      }
      template {
        source               = "t328"
        destination          = "t329"
        data                 = "t330"
        change_mode          = "t331"
        change_signal        = "t332"
        once                 = true
        splay                = "334s"
        perms                = "t335"
        uid                  = 336
        gid                  = 337
        env                  = true
        left_delimiter       = "t339"
        right_delimiter      = "t340"
        vault_grace          = "341s"
        error_on_missing_key = true
        change_script {
          command       = "t344"
          args          = ["t345"]
          timeout       = "346s"
          fail_on_error = true
        }
        wait {
          min = "349s"
          max = "350s"
        }
      }
      volume_mount {
      }
      vault {
        policies               = ["t358"]
        role                   = "t359"
        namespace              = "t360"
        cluster                = "t361"
        env                    = true
        disable_file           = true
        change_mode            = "t364"
        change_signal          = "t365"
        allow_token_expiration = true
      }
      consul {
        namespace = "t368"
        cluster   = "t369"
        partition = "t370"
      }
      secret "l371" {
        provider = "t372"
        path     = "t373"
        config { k = "v374" }
        env { k = "v375" }
      }
      identity {
      }
      dispatch_payload {
        file = "t387"
      }
      action "l388" {
        command = "t389"
        args    = ["t390"]
      }
      scaling "cpu" {
        min     = 392
        max     = 393
        enabled = true
        policy { k = "v395" }
      }
      schedule {
        cron {
          start    = "t398"
          end      = "t399"
          timezone = "t400"
        }
      }
      csi_plugin {
        id                     = "t402"
        type                   = "t403"
        mount_dir              = "t404"
        stage_publish_base_dir = "t405"
        health_timeout         = "406s"
      }
    }
    volume "l407" {
      type            = "t408"
      source          = "t409"
      read_only       = true
      sticky          = true
      access_mode     = "t412"
      attachment_mode = "t413"
      per_alloc       = true
      mount_options {
        fs_type     = "t416"
        mount_flags = ["t417"]
      }
    }
    network {
    }
    service {
    }
    restart {
    }
    reschedule {
      attempts       = 457
      interval       = "458s"
      delay          = "459s"
      delay_function = "t460"
      max_delay      = "461s"
      unlimited      = true
    }
    disconnect {
      lost_after           = "464s"
      stop_on_client_after = "465s"
      replace              = true
      reconcile            = "t467"
    }
    ephemeral_disk {
      sticky  = true
      migrate = true
      size    = 471
    }
    update {
      stagger           = "473s"
      max_parallel      = 474
      health_check      = "t475"
      min_healthy_time  = "476s"
      healthy_deadline  = "477s"
      progress_deadline = "478s"
      canary            = 479
      auto_revert       = true
      auto_promote      = true
    }
    migrate {
      max_parallel     = 483
      health_check     = "t484"
      min_healthy_time = "485s"
      healthy_deadline = "486s"
    }
    consul {
    }
    scaling {
      min     = 492
      max     = 493
      enabled = true
      policy { k = "v495" }
    }
    vault {
    }
  }
  task "l506" {
  }
  update {
  }
  reschedule {
  }
  migrate {
  }
  periodic {
    enabled          = true
    cron             = "t560"
    crons            = ["t561"]
    prohibit_overlap = true
    time_zone        = "t563"
  }
  parameterized {
    payload       = "t565"
    meta_required = ["t566"]
    meta_optional = ["t567"]
  }
  multiregion {
    strategy {
      max_parallel = 570
      on_failure   = "t571"
    }
    region "l572" {
      count       = 573
      datacenters = ["t574"]
      node_pool   = "t575"
      meta { k = "v576" }
    }
  }
  ui {
    description = "t578"
    link {
      label = "t580"
      url   = "t581"
    }
  }
  vault {
  }
}
