doctor_trees = static_library('doctor-trees', 'cluster.c', 'tree.c', '../../cli/doctor/settings.c',
  dependencies: [doctor_rules_dep, cmocka])

foreach name : ['causes', 'formats', 'hardware', 'layouts', 'miswiring', 'probes']
  test('doctor-' + name,
    executable('test_' + name, 'test_' + name + '.c',
      c_args: '-DSOURCE_DIR="@0@"'.format(meson.current_source_dir()),
      link_with: doctor_trees,
      dependencies: [doctor_probe_dep, cmocka]),
    suite: 'unit',
    protocol: 'tap',
    env: ['CMOCKA_MESSAGE_OUTPUT=TAP'])
endforeach

test('sim-hosts',
  executable('sim-hosts', 'fleet.c', 'test_hosts.c', '../unit/support.c',
    dependencies: [doctor_cluster_dep, doctor_probe_dep, cmocka]),
  suite: 'sim',
  protocol: 'tap',
  timeout: 300,
  env: ['CMOCKA_MESSAGE_OUTPUT=TAP'])
