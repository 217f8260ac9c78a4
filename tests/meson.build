cmocka = dependency('cmocka')
daemon_dep = declare_dependency(link_with: daemon_library, dependencies: daemon_deps)

subdir('sim')
subdir('sim/library')

subdir('doctor')
subdir('explain')
subdir('unit')
subdir('service')
subdir('preload')
subdir('fuzz')
subdir('lab/programs')
subdir('bench')
