# The rounds and the verdict of rdmactl doctor --hosts. Like the rules, they do no I/O.
doctor_cluster = static_library('doctor-cluster',
  'blame.c', 'contacts.c', 'odd_ports.c', 'rail_groups.c', 'record.c', 'rounds.c', 'verdict.c',
  dependencies: doctor_rules_dep)
doctor_cluster_dep = declare_dependency(link_with: doctor_cluster, dependencies: doctor_rules_dep)
