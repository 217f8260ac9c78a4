# For `promtool test rules`: each alert fires on the sick host, and none on the well one.
rule_files: [../../etc/rdmad.rules.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="rdmad", instance="sick"}', values: 0x30}
      - {series: 'up{job="rdmad", instance="well"}', values: 1x30}
      - {series: 'rdmad_rails{state="up", instance="sick"}', values: 0x30}
      - {series: 'rdmad_rails{state="up", instance="well"}', values: 2x30}
      - {series: 'rdmad_rails{state="down", instance="well"}', values: 0x30}
      - {series: 'rdmad_node_fit{instance="sick"}', values: 0x30}
      - {series: 'rdmad_node_fit{instance="well"}', values: 1x30}
      - {series: 'rdmad_watched_host_up{host="sick", instance="well"}', values: 0x30}
      - {series: 'rdmad_watched_host_up{host="sick", instance="other"}', values: 0x30}
      - {series: 'rdmad_watched_host_up{host="well", instance="other"}', values: 1x30}
      - {series: 'rdmad_connections{state="stalled", instance="sick"}', values: 3x30}
      - {series: 'rdmad_connections{state="recovering", instance="well"}', values: 0x28 5 5}
      - {series: 'rdmad_path_up{role="dialler", instance="sick"}', values: 0x30}
      - {series: 'rdmad_path_up{role="dialler", instance="well"}', values: 1x30}
      - {series: 'rdmad_connections{state="blocked", instance="sick"}', values: 1x30}
      - {series: 'rdmad_connections{state="blocked", instance="well"}', values: 0x28 1 1}
      - {series: 'rdmad_fatal_endings_total{reason="gave_up", instance="sick"}', values: 0x20 1x9}
      - {series: 'rdmad_fatal_endings_total{reason="in_doubt", instance="sick"}', values: 0x20 1x9}
      - {series: 'rdmad_fatal_endings_total{reason="gave_up", instance="well"}', values: 0 1x29}
      - {series: 'rdmad_fatal_endings_total{reason="in_doubt", instance="well"}', values: 0x30}
      - {series: 'rdmad_path_outages_total{peer="p", instance="sick"}', values: 0+1x30}
      # A rolling upgrade: paths go down and come up all the time, but none has more than two outages.
      - {series: 'rdmad_events_total{type="path.up", instance="well"}', values: 0+8x30}
      - {series: 'rdmad_events_total{type="path.down", instance="well"}', values: 0+8x30}
      - {series: 'rdmad_path_outages_total{peer="p", instance="well"}', values: 0x18 1 2x10}
      - {series: 'rdmad_path_outages_total{peer="q", instance="well"}', values: 0x21 1 2x7}
      - {series: 'rdmad_path_outages_total{peer="r", instance="well"}', values: 0x24 1 2x4}
      # Three outages are not enough, and neither are those before a restart of the daemon.
      - {series: 'rdmad_path_outages_total{peer="s", instance="well"}', values: _x18 5 6 7 8x9}
      - {series: 'rdmad_path_outages_total{peer="t", instance="well"}', values: 9x18 0 1x10}
      - {series: 'rdmad_path_mtu_bytes{role="dialler", instance="sick"}', values: 1024x30}
      - {series: 'rdmad_path_full_mtu_bytes{role="dialler", instance="sick"}', values: 4096x30}
      - {series: 'rdmad_path_mtu_bytes{role="dialler", instance="well"}', values: 4096x30}
      - {series: 'rdmad_path_full_mtu_bytes{role="dialler", instance="well"}', values: 4096x30}
      - {series: 'rdmad_recovery_duration_seconds_bucket{le="10", instance="sick"}', values: 0x30}
      - {series: 'rdmad_recovery_duration_seconds_bucket{le="30", instance="sick"}', values: 0+1x30}
      - {series: 'rdmad_recovery_duration_seconds_bucket{le="+Inf", instance="sick"}', values: 0+1x30}
      - {series: 'rdmad_recovery_duration_seconds_bucket{le="10", instance="well"}', values: 0+1x30}
      - {series: 'rdmad_recovery_duration_seconds_bucket{le="+Inf", instance="well"}', values: 0+1x30}
      - {series: 'rdmad_driver_retries_total{kind="sequence", instance="sick"}', values: 0+6000x30}
      - {series: 'rdmad_driver_retries_total{kind="not_ready", instance="sick"}', values: 0x30}
      - {series: 'rdmad_driver_retries_total{kind="sequence", instance="well"}', values: 0+6000x30}
      - {series: 'rdmad_driver_retries_total{kind="not_ready", instance="well"}', values: 0+6000x30}
      - {series: 'rdmad_config_last_reload_successful{instance="sick"}', values: 0x30}
      - {series: 'rdmad_config_last_reload_successful{instance="well"}', values: 1x30}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="RdmadDown", instance="sick"}', value: 1}
          - {labels: '{alertname="RdmadNoRail", instance="sick"}', value: 1}
          - {labels: '{alertname="RdmadNodeUnfit", instance="sick"}', value: 1}
          - {labels: '{alertname="RdmadConnectionsNotHealing", instance="sick"}', value: 1}
          - {labels: '{alertname="RdmadConnectionsBlocked", instance="sick"}', value: 1}
          - {labels: '{alertname="RdmadConnectionsLost", instance="sick"}', value: 1}
          - {labels: '{alertname="RdmadDataInDoubt", instance="sick"}', value: 1}
          - {labels: '{alertname="RdmadPathDown", instance="sick"}', value: 1}
          - {labels: '{alertname="RdmadWatchedHostDown"}', value: 1}
          - {labels: '{alertname="RdmadPathFlapping", instance="sick"}', value: 1}
          - {labels: '{alertname="RdmadMtuReduced", instance="sick"}', value: 1}
          - {labels: '{alertname="RdmadSlowRecoveries", instance="sick"}', value: 1}
          - {labels: '{alertname="RdmadPacketLoss", instance="sick"}', value: 1}
          - {labels: '{alertname="RdmadReloadRefused", instance="sick"}', value: 1}
