# Examining another host. The daemon's helper runs it, and so does rdmactl when there is no daemon.
examine = static_library('examine',
  'answer.c', 'ask.c', 'dial.c', 'redact.c', 'cm_ping.c', 'size_steps.c', 'cm_qp.c', 'message.c',
  'probe_context.c', 'rounds.c', 'session.c', 'transfer.c',
  dependencies: [diagnosis_dep, rdmacm])
examine_dep = declare_dependency(link_with: examine, dependencies: [diagnosis_dep, rdmacm])
