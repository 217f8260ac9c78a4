test('config',
  executable('test_config', 'test_config.c', dependencies: [daemon_dep, cmocka]),
  suite: 'unit',
  protocol: 'tap',
  env: ['CMOCKA_MESSAGE_OUTPUT=TAP'])

test('health',
  executable('test_health', 'test_health.c', dependencies: [daemon_dep, cmocka]),
  suite: 'unit',
  protocol: 'tap',
  env: ['CMOCKA_MESSAGE_OUTPUT=TAP'])

test('history',
  executable('test_history', 'test_history.c', dependencies: [daemon_dep, cmocka]),
  suite: 'unit',
  protocol: 'tap',
  env: ['CMOCKA_MESSAGE_OUTPUT=TAP'])

test('listing',
  executable('test_listing', 'test_listing.c', dependencies: [daemon_dep, cmocka]),
  suite: 'unit',
  protocol: 'tap',
  env: ['CMOCKA_MESSAGE_OUTPUT=TAP'])

test('port-packets',
  executable('test_port_packets', 'test_port_packets.c', dependencies: [daemon_dep, cmocka]),
  suite: 'unit',
  protocol: 'tap',
  env: ['CMOCKA_MESSAGE_OUTPUT=TAP'])

test('filter',
  executable('test_filter', 'test_filter.c', '../../cli/filter.c', link_with: output,
    dependencies: [common_dep, json_dep, cmocka]),
  suite: 'unit',
  protocol: 'tap',
  env: ['CMOCKA_MESSAGE_OUTPUT=TAP'])

test('shared-key',
  executable('test_shared_key', 'test_shared_key.c', dependencies: [daemon_dep, cmocka]),
  suite: 'unit',
  protocol: 'tap',
  env: ['CMOCKA_MESSAGE_OUTPUT=TAP'])

test('manuals', find_program('python3'),
  args: [files('test_manuals.py'), rdmad, rdmactl, rdmaclient],
  suite: 'unit',
  protocol: 'tap')

test('version', find_program('grep'),
  args: ['--max-count=1', '--fixed-strings', 'rdmad (@0@'.format(meson.project_version()),
    files('../../debian/changelog')],
  suite: 'unit')
