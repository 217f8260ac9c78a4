cmocka = dependency('cmocka')
subdir('sim')

subdir('explain')
subdir('lab/programs')
