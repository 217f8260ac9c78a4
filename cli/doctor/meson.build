# getaddrinfo_a() has been in libc itself since glibc 2.34.
anl = cc.find_library('anl', required: false)

doctor_dep = declare_dependency(
  sources: files('diagnosis_json.c', 'diagnosis_text.c', 'doctor.c', 'probes_json.c',
    'probes_text.c', 'saved.c', 'settings.c',
    'host_lookup.c', 'hosts.c', 'hosts_json.c', 'hosts_text.c'),
  dependencies: [doctor_probe_dep, doctor_cluster_dep, anl])
