doctor_dep = declare_dependency(
  sources: files('diagnosis_json.c', 'diagnosis_text.c', 'doctor.c', 'probes_json.c',
    'probes_text.c', 'saved.c', 'settings.c'),
  dependencies: doctor_probe_dep)
