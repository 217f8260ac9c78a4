# The models stand in for libibverbs, so only its headers are used.
verbs_headers = ibverbs.partial_dependency(compile_args: true, includes: true)

world = static_library('world', common_sources, core_sources, library_sources,
  'agent.c', 'cm.c', 'fabric.c', 'faults.c', 'mailbox.c', 'rc.c', 'tcp.c', 'verbs.c', 'world.c',
  include_directories: top, dependencies: verbs_headers)
world_dep = declare_dependency(link_whole: world, include_directories: top,
  dependencies: [verbs_headers, threads])

sim_raw = executable('sim-raw', 'test_raw.c', 'raw_app.c', settle_source,
  dependencies: world_dep)
foreach first : ['1', '2501', '5001', '7501']
  test('sim-raw-from-' + first, sim_raw, args: ['--seed', first, '--count', '2500'],
    suite: 'sim', protocol: 'tap', timeout: 900)
endforeach
