# Examining another host. The daemon's helper runs it, and so does rdmactl when there is no daemon.
examine = static_library('examine',
  'answer.c', 'ask.c', 'dial.c', 'discretion.c', 'knock.c', 'ladder.c', 'lane_cm.c', 'note.c',
  'rig.c', 'rounds.c', 'talk.c', 'transfer.c',
  dependencies: [diagnosis_dep, rdmacm])
examine_dep = declare_dependency(link_with: examine, dependencies: [diagnosis_dep, rdmacm])
