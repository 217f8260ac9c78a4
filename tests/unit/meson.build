unit_support = static_library('unit-support', 'support.c', dependencies: [common_dep, cmocka])

# Each test_NAME.c, with the sources that it needs beyond the common library.
unit_tests = {
  'address': [],
  'codec': [],
  'destroyer': [],
  'extended': files('../../lib/adopt/extended_cq.c', '../../lib/adopt/extended_qp.c',
    '../../lib/adopt/objects.c'),
  'neighbours': files('../../daemon/io/rdma/neighbours.c'),
  'fault': [],
  'host_list': [],
  'lock': [],
  'objects': files('../../lib/adopt/objects.c'),
  'options': files('../../lib/client/error.c', '../../lib/client/options.c'),
  'outbox': [],
  'own_address': [],
  'peer_keys': files('../../lib/client/managed/key_index.c',
    '../../lib/client/managed/peer_keys.c'),
  'rail_pairing': [],
  'rails': files('../../daemon/core/common/rails.c'),
  'port_scan': files('../../daemon/core/common/rails.c', '../../daemon/io/rdma/port_scan.c'),
  'resolver': files('../../lib/client/resolver.c'),
  'timer': [],
  'wire_messages': [],
  'wire_properties': [],
}

foreach name, sources : unit_tests
  test(name,
    executable('test_' + name, 'test_' + name + '.c', sources,
      link_with: unit_support,
      dependencies: [common_dep, cmocka, name == 'neighbours' ? libnl : []]),
    suite: 'unit',
    protocol: 'tap',
    env: ['CMOCKA_MESSAGE_OUTPUT=TAP'])
endforeach

# It must not link libibverbs.
test('region',
  executable('test_region', 'test_region.c', include_directories: top,
    dependencies: [ibverbs.partial_dependency(compile_args: true, includes: true), cmocka]),
  suite: 'unit', protocol: 'tap', env: ['CMOCKA_MESSAGE_OUTPUT=TAP'])

test('layers', find_program('python3'), args: files('test_layers.py'), suite: 'unit',
  protocol: 'tap')
