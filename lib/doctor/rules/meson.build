# doctor and explain send their reader to the first of these, which links to the others.
doc_folder = get_option('prefix') / get_option('datadir') / 'doc/rdmad'
install_data('../../../docs/troubleshooting.md', '../../../docs/doctor.md', '../../../docs/explain.md',
  '../../../docs/limits.md', '../../../docs/cluster.md', install_dir: doc_folder)
# explain links this too, without the rules.
doctor_cause_help = static_library('doctor-cause-help', 'cause_help.c', include_directories: top,
  c_args: '-DDOC_FOLDER="@0@"'.format(doc_folder))

# The rules do no I/O: they take facts and the results of probes.
doctor_rules = static_library('doctor-rules',
  'diagnosis.c', 'findings.c', 'host_view.c', 'pairing.c', 'plan.c', 'probe_run.c', 'rail_layout.c',
  'rails.c', 'routing.c', 'rules_agreement.c', 'rules_class.c', 'rules_contact.c',
  'rules_counters.c', 'rules_delivery.c', 'rules_devices.c', 'rules_neighbours.c', 'rules_ports.c',
  'rules_probes.c', 'rules_process.c', 'rules_subnets.c', 'rules_transfers.c',
  'cabling.c', 'rules_gid_index.c',
  dependencies: doctor_facts_dep)
doctor_rules_dep = declare_dependency(link_with: [doctor_rules, doctor_cause_help],
  dependencies: doctor_facts_dep)
