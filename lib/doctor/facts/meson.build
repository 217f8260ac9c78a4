# Gathers a host's RDMA and network setup, and writes and reads it as JSON.
doctor_facts = static_library('doctor-facts',
  'cm_route.c', 'counters.c', 'devices.c', 'facts.c', 'files.c', 'gather.c', 'gsi.c', 'host.c',
  'neighbour_tables.c', 'netlink_dump.c', 'network.c', 'schema.c', 'serialize.c',
  'traffic_class.c', 'verbs.c', 'namespace.c',
  dependencies: [common_dep, json_dep, libnl, rdmacm])
doctor_facts_dep = declare_dependency(link_with: doctor_facts, dependencies: [common_dep, json_dep])
