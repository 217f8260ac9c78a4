cmocka = dependency('cmocka')
subdir('sim')

subdir('explain')
subdir('unit')
subdir('lab/programs')
