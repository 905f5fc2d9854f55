# Alert rules for Prometheus. docs/metrics.md says how to scrape the servers, and what each metric means.
# Times are in milliseconds.
groups:
  - name: drover
    rules:
      - alert: DroverNoLeader
        expr: drover_raft_has_leader == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} knows no leader"
          description: Running work goes on, but nothing is placed or changed. See which servers are up with `drover server members`.

      - alert: DroverLeaderChangesOften
        expr: increase(drover_raft_leader_changes[15m]) > 3
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} saw {{ $value | humanize }} elections in 15 minutes"
          description: Look for servers that restart or stall, and for a network that loses packets.

      - alert: DroverServerUnhealthy
        expr: nomad_nomad_autopilot_healthy == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: A server is silent, or far behind the leader
          description: The cluster may not survive the loss of another. drover_raft_peer_lag shows which one is behind.

      - alert: DroverSlowCommits
        expr: histogram_quantile(0.99, rate(nomad_raft_commitTime_bucket[5m])) > 250
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Writes take {{ $value | humanize }} ms to commit
          description: Look at the servers' disks, and at the network between them.

      - alert: DroverMostNodesSilent
        expr: drover_heartbeat_brake == 1
        labels: { severity: critical }
        annotations:
          summary: Most nodes have stopped sending heartbeats
          description: The leader holds back from replacing their work, but only for a while. Look at the network.

      - alert: DroverNodesDown
        expr: increase(nomad_nomad_heartbeat_invalidate[10m]) > 0
        labels: { severity: warning }
        annotations:
          summary: Nodes have missed their heartbeats
          description: Their work is being replaced. `drover node status` shows which they are.

      - alert: DroverWorkNotPlaced
        expr: nomad_nomad_blocked_evals_total_blocked > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} jobs wait for room"
          description: "`drover job explain` says what a job lacks."

      - alert: DroverActorBehind
        expr: histogram_quantile(0.99, rate(drover_mailbox_wait_time_bucket[5m])) > 1000
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Messages wait {{ $value | humanize }} ms for {{ $labels.kind }} on {{ $labels.instance }}
          description: The server is short of CPU or, for fsm, of disk.

      - alert: DroverLeaderTaskFails
        expr: drover_leader_task_failures > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The leader's task {{ $labels.task }} keeps failing
          description: "`drover agent-info` on the leader gives the cause."

      - alert: DroverCallsFail
        expr: rate(drover_rpc_failures[5m]) / rate(nomad_nomad_rpc_request[5m]) > 0.05
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of calls to {{ $labels.instance }} fail"
          description: The callers are not at fault. The server's log has the causes.

      - alert: DroverOutOfFiles
        expr: process_open_fds / process_max_fds > 0.8 and on (instance) drover_uptime_seconds
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} is near its limit on open files"
          description: Each node takes one. Raise LimitNOFILE in the unit.

      - alert: DroverCertificateExpiring
        expr: drover_tls_life_left < 0.1 and drover_tls_seconds_left > 0
        labels: { severity: warning }
        annotations:
          summary: The certificate in tls.{{ $labels.file }} on {{ $labels.instance }} is in the last tenth of its life
          description: Replace it and reload the server. The nodes' certificates may be as old.

      # A server with HTTPS cannot be scraped once its own has expired, so this comes just before.
      - alert: DroverCertificateAlmostExpired
        expr: drover_tls_life_left < 0.01
        labels: { severity: critical }
        annotations:
          summary: The certificate in tls.{{ $labels.file }} on {{ $labels.instance }} is about to expire, or has
          description: New connections fail from then on. Replace it and reload the server.
