executable('bench-instructions', 'instructions/managed.c', 'instructions/null_provider.c',
  'instructions/requests.c', 'die.c', dependencies: world_dep)
null_verbs = shared_library('null-verbs', 'instructions/null_verbs.c',
  'instructions/null_provider.c', include_directories: top, dependencies: verbs_headers)
# The stub loads the layer only into a program that has libibverbs.
executable('bench-adopted', 'instructions/adopted.c', 'instructions/requests.c', 'die.c',
  link_with: null_verbs, link_depends: run_libraries, include_directories: top,
  dependencies: [ibverbs, threads], link_args: '-Wl,--no-as-needed')

traffic = static_library('bench-traffic', 'traffic/common.c', 'traffic/connecting.c',
  'traffic/main.c', 'traffic/moving.c', 'traffic/server.c', 'die.c',
  include_directories: top, dependencies: verbs_headers)
executable('bench-bare', 'traffic/bare.c', link_whole: traffic, include_directories: top,
  dependencies: [ibverbs, rdmacm, threads])
executable('bench-managed', 'traffic/managed.c', link_whole: traffic, include_directories: top,
  dependencies: rdmaclient_dep)

model_sources = files('core/events.c', 'core/fabric.c', 'core/library.c', 'core/no_plain.c',
  'die.c')
executable('bench-core', 'core/main.c', model_sources,
  objects: core_objects,
  include_directories: top, dependencies: ibverbs)
bench_cluster = executable('bench-cluster', 'core/cluster.c', model_sources,
  objects: core_objects, include_directories: top, dependencies: ibverbs)
test('bench-cluster', find_program('python3'), args: [files('test_cluster.py'), bench_cluster],
  suite: ['sim', 'slow'], protocol: 'tap', timeout: 300)
test('bench-watch',
  executable('bench-watch', 'core/watch.c', model_sources,
    objects: core_objects, include_directories: top, dependencies: ibverbs),
  suite: ['sim', 'slow'], protocol: 'tap', timeout: 300)
executable('bench-wakeups', 'wakeups.c', 'die.c', include_directories: top)
# The sanitizers' runtime has a hook of the same name.
if get_option('b_sanitize') == 'none'
  counted_core = static_library('counted-core', core_sources, common_sources,
    c_args: '-fsanitize-coverage=trace-pc', include_directories: top, dependencies: ibverbs)
  executable('bench-core-blocks', 'core/main.c', model_sources, c_args: '-DCOUNT_BLOCKS',
    link_with: counted_core, include_directories: top, dependencies: ibverbs)
endif

test('bench-report', find_program('python3'), args: files('test_report.py'), suite: 'unit',
  protocol: 'tap')
