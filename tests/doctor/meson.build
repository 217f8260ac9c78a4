doctor_trees = static_library('doctor-trees', 'tree.c', dependencies: [diagnosis_dep, cmocka])

foreach name : ['causes', 'forms', 'hardware', 'probes']
  test('doctor-' + name,
    executable('test_' + name, 'test_' + name + '.c',
      link_with: doctor_trees,
      dependencies: [examine_dep, cmocka]),
    suite: 'unit',
    protocol: 'tap',
    env: ['CMOCKA_MESSAGE_OUTPUT=TAP'])
endforeach
