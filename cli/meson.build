# Colour and messages, which explain shares with the commands that talk to the daemon.
output = static_library('output', 'output.c', dependencies: [common_dep, json_c])

subdir('doctor')
subdir('explain')

rdmactl = executable('rdmactl',
  'arguments.c', 'control.c', 'main.c', 'table.c',
  'devices.c', 'events.c', 'metrics.c', 'peers.c', 'ping.c', 'reconnect.c', 'reload.c',
  'show.c', 'status.c',
  link_with: output,
  dependencies: [common_dep, doctor_dep, explain_dep, json_c, smartcols],
  install: true)
