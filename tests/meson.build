cmocka = dependency('cmocka')

subdir('explain')
