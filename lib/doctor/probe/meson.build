# Probes another host. The daemon's helper runs this, and so does rdmactl when there is no daemon.
doctor_probe = static_library('doctor-probe',
  'client.c', 'cm_ping.c', 'cm_qp.c', 'dial.c', 'message.c', 'probe_context.c', 'redact.c',
  'order.c', 'sequence.c', 'server.c', 'session.c', 'size_steps.c', 'transfer.c',
  dependencies: [doctor_rules_dep, rdmacm])
doctor_probe_dep = declare_dependency(link_with: [doctor_probe, tcp_route],
  dependencies: [doctor_rules_dep, rdmacm])
