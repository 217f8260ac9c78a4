# A host's facts, for diagnosis. Not part of librdmaclient, which links only libibverbs and libc.
facts = static_library('facts',
  'counters.c', 'devices.c', 'dump.c', 'facts.c', 'files.c', 'form.c', 'gather.c', 'gsi.c',
  'host.c', 'network.c', 'schema.c', 'verbs.c',
  dependencies: [common_dep, json_c, libnl])
facts_dep = declare_dependency(link_with: facts, dependencies: [common_dep, json_c])
