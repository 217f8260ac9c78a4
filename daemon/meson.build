core_sources = files(
  'core/attempt.c', 'core/cause.c',
  'core/choice.c', 'core/client.c', 'core/connection.c', 'core/core.c', 'core/drain.c',
  'core/exchange.c', 'core/moves.c',
  'core/generation.c', 'core/handshake.c', 'core/link.c', 'core/listener.c', 'core/opening.c',
  'core/path.c', 'core/path_proof.c', 'core/path_watch.c', 'core/peer.c', 'core/ping.c',
  'core/rail_selection.c', 'core/renames.c',
  'core/rails.c', 'core/reboot.c', 'core/search.c', 'core/settings.c',
  'core/plain.c', 'core/quota.c', 'core/stake.c', 'core/user.c')

config_sources = files(
  'config/config.c', 'config/keys.c', 'config/load.c', 'config/parse.c', 'config/quantity.c',
  'config/suggest.c', 'config/value.c')

daemon_deps = [common_dep, examine_dep, rdmacm, libevent, libevent_http, libsystemd, inih, json_c,
  threads]

# All but main(), so that tests can link it.
daemon_library = static_library('daemon', core_sources, config_sources,
  'broker.c', 'cm.c', 'daemon.c', 'devices.c', 'door.c', 'journal.c', 'ledger.c', 'links.c',
  'log.c', 'options.c', 'probe.c', 'process.c', 'reload.c', 'resolver.c', 'service.c', 'stream.c',
  'cm_guard.c', 'cm_plain.c', 'selftest.c', 'hostname.c', 'share.c', 'survey.c',
  'control/events.c', 'control/kinds.c', 'control/put.c', 'control/report.c', 'control/requests.c',
  'control/session.c', 'control/timeline.c',
  'doctor/helper.c', 'doctor/inquest.c', 'doctor/jobs.c', 'doctor/loss.c',
  'monitor/census.c', 'monitor/driver.c', 'monitor/family.c', 'monitor/http.c', 'monitor/metrics.c',
  dependencies: daemon_deps)

rdmad = executable('rdmad', 'main.c',
  link_with: daemon_library,
  dependencies: daemon_deps,
  install: true, install_dir: get_option('sbindir'))
