doctor_dep = declare_dependency(
  sources: files('doctor.c', 'saved.c', 'verdict.c', 'verdict_text.c'),
  dependencies: diagnosis_dep)
