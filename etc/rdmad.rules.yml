# Prometheus alert rules for rdmad. RdmadDown expects the scrape job to be named rdmad.
groups:
  - name: rdmad
    rules:
      - alert: RdmadDown
        expr: up{job="rdmad"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "rdmad on {{ $labels.instance }} does not answer"
          description: "Connections still carry traffic, but none can be opened or healed."

      - alert: RdmadNoRail
        expr: rdmad_rails{state="up"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has no working RDMA port with an address"
          description: "Run there: rdmactl doctor"

      - alert: RdmadNodeUnfit
        expr: rdmad_node_fit == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "An RDMA port of {{ $labels.instance }} is down, slow, flapping or missing"
          description: "Run there: rdmactl health"

      - alert: RdmadConnectionsNotHealing
        expr: sum without (state) (rdmad_connections{state=~"recovering|stalled"}) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} RDMA connections on {{ $labels.instance }} carry no traffic"
          description: "rdmactl status shows what they wait for."

      - alert: RdmadConnectionsBlocked
        expr: rdmad_connections{state="blocked"} > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} RDMA connections on {{ $labels.instance }} are held up by an application"
          description: "A process is frozen, or posts no receives. rdmactl status shows at which end."

      - alert: RdmadConnectionsLost
        expr: increase(rdmad_fatal_endings_total{reason!~"data_lost|in_doubt|result_lost"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "A failure closed RDMA connections on {{ $labels.instance }}: {{ $labels.reason }}"
          description: "Run there: rdmactl status --closed"

      - alert: RdmadDataInDoubt
        expr: increase(rdmad_fatal_endings_total{reason=~"data_lost|in_doubt|result_lost"}[15m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "An RDMA connection on {{ $labels.instance }} closed with data lost or in doubt: {{ $labels.reason }}"
          description: "rdmactl status --closed there names the process, whose results need checking."

      # With a standing watch, one dead host or port takes down thousands of paths. The next rules
      # give one alert for it. They count only paths that have each been down for 90 s, so hosts that
      # restart in turn do not add up. The value is how many such paths that end has.
      - record: rdmad:path_stays_down
        expr: >
          rdmad_path_up{role="dialler"} == 0
          and max_over_time(rdmad_path_up[90s]) == 0 and rdmad_path_up offset 90s == 0
      - record: rdmad:path_stays_down:at_instance
        expr: rdmad:path_stays_down + on (instance) group_left count by (instance) (rdmad:path_stays_down)
      - record: rdmad:path_stays_down:at_peer
        expr: rdmad:path_stays_down + on (peer) group_left count by (peer) (rdmad:path_stays_down)

      # A path counts against the end that has more of them.
      - alert: RdmadManyPathsDown
        expr: >
          count by (instance) (rdmad:path_stays_down:at_instance > 16 > rdmad:path_stays_down:at_peer)
          or count by (peer) (rdmad:path_stays_down:at_peer > 16 >= rdmad:path_stays_down:at_instance)
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} RDMA paths of {{ or $labels.peer $labels.instance }} are down"
          description: "Run there: rdmactl health, and rdmactl peers"

      - alert: RdmadPathDown
        expr: >
          rdmad_path_up{role="dialler"} == 0
          unless rdmad:path_stays_down:at_instance > 16
          unless rdmad:path_stays_down:at_peer > 16
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "No RDMA from {{ $labels.local_address }} to {{ $labels.remote_address }}"
          description: "Run on {{ $labels.instance }}: rdmactl doctor {{ $labels.remote_address }}"

      # Every host may watch it, so there is one alert for each host that is down.
      - alert: RdmadWatchedHostDown
        expr: count by (host) (rdmad_watched_host_up == 0)
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} hosts cannot watch {{ $labels.host }}"
          description: "rdmactl peers, on one of those hosts, says why."

      # Each path is judged alone, so peers that restart or reboot in turn do not add up.
      - alert: RdmadPathFlapping
        expr: >
          count without (peer, device, local_address, remote_address, role)
          (increase(rdmad_path_outages_total[15m]) > 3)
        labels: {severity: warning}
        annotations:
          summary: "RDMA paths of {{ $labels.instance }} keep going down and coming back"
          description: "journalctl -u rdmad RDMAD_TYPE=path.down shows which, and why."

      - alert: RdmadMtuReduced
        expr: rdmad_path_mtu_bytes{role="dialler"} < rdmad_path_full_mtu_bytes
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The path from {{ $labels.local_address }} to {{ $labels.remote_address }} drops large packets"
          description: "It runs at MTU {{ $value }}. Compare the MTU of every switch port on the way."

      - alert: RdmadSlowRecoveries
        expr: histogram_quantile(0.9, rate(rdmad_recovery_duration_seconds_bucket[15m])) > 10
        labels: {severity: warning}
        annotations:
          summary: "RDMA connections on {{ $labels.instance }} were down for more than 10 s"
          description: "rdmad_recoveries_total has the causes."

      # A receiver that is not ready puts packets out of sequence too, on a sound network.
      - alert: RdmadPacketLoss
        expr: >
          sum without (counter, kind) (rate(rdmad_driver_retries_total{kind="sequence"}[5m]))
          - 2 * sum without (counter, kind) (rate(rdmad_driver_retries_total{kind="not_ready"}[5m]))
          > 10
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.device }} on {{ $labels.instance }} keeps losing RDMA packets"
          description: "Loss slows RC a great deal without any error. Check cables, PFC and ECN."

      - alert: RdmadReloadRefused
        expr: rdmad_config_last_reload_successful == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "rdmad on {{ $labels.instance }} refused its new configuration"
          description: "It may not start again with it. For the reason, run there: journalctl -u rdmad"
