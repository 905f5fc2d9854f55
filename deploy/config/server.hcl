# One of three servers. Install it as /etc/drover/server.hcl.
# Keep ports 4646 to 4648 on a trusted network, and see docs/security.md.
data_dir = "/var/lib/drover"

# On a machine with several networks, name the address that servers and workers reach.
# advertise {
#   rpc  = "10.0.0.1"
#   serf = "10.0.0.1"
# }

server {
  enabled          = true
  bootstrap_expect = 3

  # The same on every server. Make one with: drover operator gossip keyring generate
  # encrypt = "..."

  # Backups in /var/lib/drover/drover-snapshots. They hold secrets: see docs/backup.md.
  # snapshots {
  #   interval = "1h"
  #   retain   = 24
  # }

  server_join {
    # Every server, this one included. One DNS name for them all works too.
    retry_join     = ["10.0.0.1", "10.0.0.2", "10.0.0.3"]
    retry_interval = "5s"
  }
}
