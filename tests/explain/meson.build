explain_test_support = static_library('explain-test-support', 'messages.c', 'support.c',
  dependencies: [explain_dep, cmocka])

foreach name : ['causes', 'command', 'formats', 'ranks', 'stream']
  test('explain-' + name,
    executable('test_' + name, 'test_' + name + '.c',
      c_args: '-DSOURCE_DIR="@0@"'.format(meson.current_source_dir()),
      link_with: explain_test_support,
      dependencies: [explain_dep, cmocka]),
    suite: 'unit',
    timeout: 120,
    protocol: 'tap',
    env: ['CMOCKA_MESSAGE_OUTPUT=TAP'])
endforeach

benchmark('explain',
  executable('bench', 'bench.c', link_with: explain_test_support, dependencies: explain_dep),
  timeout: 120)
