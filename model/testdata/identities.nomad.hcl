job "identities" {
  group "g" {
    network {
      port "http" {}
    }

    service {
      name = "plain"
      port = "http"
    }

    service {
      name = "own"

      identity {
        aud = ["mine"]
      }
    }

    task "defaults" {
      driver = "raw_exec"

      vault {
        role          = "reader"
        change_mode   = "signal"
        change_signal = "sigusr1"
      }

      service {
        name = "shard-${NOMAD_ALLOC_INDEX}"
        port = "http"
      }

      identity {
        env = true
      }

      identity {
        name          = "outside"
        aud           = ["x", "y"]
        ttl           = "5m"
        change_mode   = "signal"
        change_signal = "sigusr2"
      }

      identity {
        name = "bare"
      }
    }

    task "own" {
      driver = "raw_exec"

      vault {}
      consul {}

      identity {
        name = "vault_default"
        aud  = ["v"]
        ttl  = "1m"
      }
    }

    task "template" {
      driver = "raw_exec"

      template {
        data        = "x"
        destination = "local/x"
      }
    }
  }
}
