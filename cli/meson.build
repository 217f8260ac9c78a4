# Colour and messages, which explain shares with the commands that talk to the daemon.
output = static_library('output', 'output.c', dependencies: [common_dep, json_dep])

subdir('doctor')
subdir('explain')
subdir('run')

rdmactl = executable('rdmactl',
  'arguments.c', 'control.c', 'main.c', 'table.c',
  'filter.c',
  'commands/devices.c', 'commands/events.c', 'commands/metrics.c', 'commands/peers.c', 'commands/ping.c', 'commands/reconnect.c', 'commands/reload.c',
  'commands/drain.c', 'commands/health.c', 'commands/show.c', 'commands/status.c',
  'selftest/checks.c', 'selftest/report_json.c', 'selftest/report_text.c',
  'pipe/pipe.c', 'pipe/progress.c', 'pipe/transfer.c',
  link_with: [output, run_command_library],
  link_depends: run_libraries, # so that building rdmactl alone gives a working rdmactl run
  dependencies: [common_dep, doctor_dep, explain_dep, json_dep, rdmaclient_dep, smartcols, xxhash],
  # Outside /usr, the loader may not know the library's folder.
  install_rpath: get_option('prefix') == '/usr' ? '' : get_option('prefix') / get_option('libdir'),
  install: true)
