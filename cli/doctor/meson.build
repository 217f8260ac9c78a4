doctor_dep = declare_dependency(
  sources: files('doctor.c', 'matrix.c', 'matrix_text.c', 'saved.c', 'verdict.c',
    'verdict_text.c', 'visit.c'),
  dependencies: doctor_probe_dep)
