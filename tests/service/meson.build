foreach name : ['config', 'health', 'history', 'listing', 'port-packets', 'shared-key']
  program = 'test_' + name.underscorify()
  test(name, executable(program, program + '.c', dependencies: [daemon_dep, cmocka]),
    suite: 'unit',
    protocol: 'tap',
    env: ['CMOCKA_MESSAGE_OUTPUT=TAP'])
endforeach

test('filter',
  executable('test_filter', 'test_filter.c', '../../cli/filter.c', link_with: output,
    dependencies: [common_dep, json_dep, cmocka]),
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
