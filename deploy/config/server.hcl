# One of three servers. Install it as /etc/drover/server.hcl.
# The server does not start until its ports are protected or accepted: see docs/open-ports.md.
data_dir = "/var/lib/drover"

# On a machine with several networks, name the address that servers and workers reach.
# advertise {
#   rpc  = "10.0.0.1"
#   serf = "10.0.0.1"
# }

# With `encrypt` below, these protect all three ports. docs/tls.md says how to make the files.
# tls {
#   http                   = true
#   rpc                    = true
#   verify_server_hostname = true
#
#   ca_file   = "/etc/drover/nomad-agent-ca.pem"
#   cert_file = "/etc/drover/global-server-nomad.pem"
#   key_file  = "/etc/drover/global-server-nomad-key.pem"
# }
#
# acl {
#   enabled      = true
#   enforce_node = true
# }

server {
  enabled          = true
  bootstrap_expect = 3

  # The same on every server. Make one with: drover operator gossip keyring generate
  # encrypt = "..."

  # The ports that may stay open, on a network where you trust everyone with root on every worker.
  # allow_open_ports = ["http", "rpc", "serf"]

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
