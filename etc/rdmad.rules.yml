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

      # With a standing watch, one bad host or port troubles thousands of paths. The next rules give
      # one alert for it. Each path is judged alone first, so hosts that restart in turn do not add up.
      - record: rdmad:path_trouble
        labels: {trouble: down}
        expr: >
          rdmad_path_up{role="dialler"} == 0
          and max_over_time(rdmad_path_up[90s]) == 0 and rdmad_path_up offset 90s == 0
      # increase() extrapolates, and would take three outages for more.
      - record: rdmad:path_trouble
        labels: {trouble: flapping}
        expr: 0 * (rdmad_path_outages_total - min_over_time(rdmad_path_outages_total[15m]) >= 4)
      - record: rdmad:path_trouble
        labels: {trouble: mtu}
        expr: 0 * (rdmad_path_mtu_bytes{role="dialler"} < rdmad_path_full_mtu_bytes)

      # The value is how many paths with that trouble the end has. A path counts against the end that
      # has more of them.
      - record: rdmad:path_trouble:at_instance
        expr: >
          rdmad:path_trouble
          + on (trouble, instance) group_left count by (trouble, instance) (rdmad:path_trouble)
      - record: rdmad:path_trouble:at_peer
        expr: >
          rdmad:path_trouble
          + on (trouble, peer) group_left count by (trouble, peer) (rdmad:path_trouble)
      - record: rdmad:troubled_paths
        expr: >
          count by (trouble, instance) (rdmad:path_trouble:at_instance >= rdmad:path_trouble:at_peer)
          or count by (trouble, peer) (rdmad:path_trouble:at_peer > rdmad:path_trouble:at_instance)

      - alert: RdmadManyPathsDown
        expr: >
          count by (instance)
          (rdmad:path_trouble:at_instance{trouble="down"} > 16 > rdmad:path_trouble:at_peer)
          or count by (peer)
          (rdmad:path_trouble:at_peer{trouble="down"} > 16 >= rdmad:path_trouble:at_instance)
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} RDMA paths of {{ or $labels.peer $labels.instance }} are down"
          description: "Run there: rdmactl health, and rdmactl peers"

      - alert: RdmadPathDown
        expr: >
          rdmad_path_up{role="dialler"} == 0
          unless ignoring (trouble) rdmad:path_trouble:at_instance{trouble="down"} > 16
          unless ignoring (trouble) rdmad:path_trouble:at_peer{trouble="down"} > 16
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

      # It waits until every host has been scraped, or the first would be blamed for the bad one's paths.
      - alert: RdmadPathFlapping
        expr: rdmad:troubled_paths{trouble="flapping"}
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} RDMA paths of {{ or $labels.peer $labels.instance }} keep going down and coming back"
          description: "journalctl -u rdmad RDMAD_TYPE=path.down there shows which, and why."

      - alert: RdmadMtuReduced
        expr: rdmad:troubled_paths{trouble="mtu"}
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} RDMA paths of {{ or $labels.peer $labels.instance }} drop large packets"
          description: "rdmactl peers there shows their MTUs. Compare the MTU of every switch port on the way."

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
