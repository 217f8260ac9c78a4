subdir('core')

config_sources = files(
  'config/config.c', 'config/keys.c', 'config/load.c', 'config/parse.c',
  'config/suggest.c', 'config/value.c')

daemon_deps = [common_dep, doctor_probe_dep, rdmacm, libevent, libevent_http, libsystemd, inih, json_dep,
  threads, openssl]

# All but main(), so that tests can link it.
daemon_library = static_library('daemon', core_sources, config_sources,
  'io/blocking_call.c', 'io/broker.c', 'daemon.c', 'io/rdma/devices.c', 'io/listen_socket.c', 'log/journal.c', 'io/state_file.c', 'io/peer_sockets.c',
  'log/log.c', 'options.c', 'io/rdma/probe_qp.c', 'io/process.c', 'reload.c', 'io/resolver.c', 'io/systemd.c', 'io/stream.c',
  'io/rdma/cm_channel.c', 'io/rdma/cm_guard.c', 'io/rdma/cm_handshake.c', 'io/rdma/cm_id.c',
  'io/rdma/cm_port.c', 'io/rdma/qp_owner.c', 'io/rdma/cm_route.c',
  'io/rdma/cm_query.c', 'io/rdma/neighbours.c', 'io/rdma/port_interface.c', 'io/rdma/port_packets.c',
  'io/rdma/cm_plain.c', 'io/rdma/selftest.c', 'io/hostname.c', 'io/user_scheduler.c', 'io/rdma/port_scan.c',
  'control/events.c', 'control/kinds.c', 'control/json_values.c', 'control/report.c', 'control/requests.c',
  'control/session.c', 'control/timeline.c', 'control/closed.c', 'control/event_json.c', 'control/view.c',
  'monitor/adopted.c', 'monitor/path_series.c',
  'doctor/helper.c', 'doctor/auto_diagnosis.c', 'doctor/jobs.c', 'doctor/loss.c',
  'doctor/probe_settings.c', 'doctor/send_counters.c',
  'doctor/order_job.c', 'doctor/order_sender.c', 'doctor/order_server.c',
  'doctor/relay.c', 'io/peer_ports.c', 'io/tcp_stream.c',
  'health/health.c', 'health/history.c', 'health/history_file.c', 'health/verdict.c',
  'control/watch_report.c', 'control/listing.c',
  'config/key_file.c', 'io/refusal_log.c', 'io/tls.c',
  'monitor/counts.c', 'monitor/driver.c', 'monitor/family.c', 'monitor/http.c', 'monitor/metrics.c',
  dependencies: daemon_deps)

rdmad = executable('rdmad', 'main.c',
  link_with: daemon_library,
  dependencies: daemon_deps,
  install: true, install_dir: get_option('sbindir'))
