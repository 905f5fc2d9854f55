# The step that runs once before each rollout of `web`. It stands for a database migration.
job "migrate" {
  type = "batch"

  # Each run gets `release` from the version of `web` that waits for it.
  parameterized {
    meta_required = ["release"]
  }

  group "migrate" {
    task "migrate" {
      driver = "raw_exec"

      config {
        command = "/bin/sh"
        args = ["-c", <<-EOF
          if [ "$NOMAD_META_release" = broken ]; then
            echo "no such table: orders" >&2
            exit 3
          fi
          echo "Migrated to release $NOMAD_META_release"
          EOF
        ]
      }

      resources {
        cpu    = 20
        memory = 32
      }
    }
  }
}
