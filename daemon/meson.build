core_sources = files(
  'core/choice.c', 'core/client.c', 'core/connection.c', 'core/core.c', 'core/exchange.c',
  'core/generation.c', 'core/handshake.c', 'core/link.c', 'core/listener.c', 'core/opening.c',
  'core/path.c', 'core/path_proof.c', 'core/path_watch.c', 'core/peer.c', 'core/ping.c',
  'core/rails.c', 'core/search.c', 'core/settings.c', 'core/timer.c')

rdmad = executable('rdmad', core_sources,
  'broker.c', 'cm.c', 'daemon.c', 'devices.c', 'door.c', 'ledger.c', 'links.c', 'log.c', 'main.c',
  'probe.c', 'process.c', 'resolver.c', 'stream.c', 'survey.c',
  'control/events.c', 'control/put.c', 'control/report.c', 'control/requests.c',
  'control/session.c',
  dependencies: [common_dep, rdmacm, libevent, json_c, threads],
  install: true, install_dir: get_option('sbindir'))
