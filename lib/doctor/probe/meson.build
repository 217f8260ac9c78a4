# Examining another host. The daemon's helper runs it, and so does rdmactl when there is no daemon.
doctor_probe = static_library('doctor-probe',
  'answer.c', 'ask.c', 'dial.c', 'redact.c', 'cm_ping.c', 'size_steps.c', 'cm_qp.c', 'message.c',
  'probe_context.c', 'rounds.c', 'session.c', 'transfer.c',
  dependencies: [doctor_rules_dep, rdmacm])
doctor_probe_dep = declare_dependency(link_with: doctor_probe,
  dependencies: [doctor_rules_dep, rdmacm])
