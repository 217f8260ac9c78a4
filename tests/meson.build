cmocka = dependency('cmocka')
subdir('sim')

subdir('explain')
