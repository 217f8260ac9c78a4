# Gathers a host's RDMA and network setup, and writes and reads it as JSON.
doctor_facts = static_library('doctor-facts',
  'counters.c', 'devices.c', 'facts.c', 'files.c', 'gather.c', 'gsi.c', 'host.c', 'netlink_dump.c',
  'network.c', 'schema.c', 'serialize.c', 'verbs.c',
  dependencies: [common_dep, json_dep, libnl])
doctor_facts_dep = declare_dependency(link_with: doctor_facts, dependencies: [common_dep, json_dep])
