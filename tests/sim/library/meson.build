# Simulations of the library, each with the functions that it wraps.
foreach name, functions : {
  'deadlines': [],
  'domains': [],
  'scaling': ['list_item', 'watch_run'],
  'slow-verbs': ['ibv_reg_mr_iova2', 'ibv_dereg_mr', 'ibv_modify_qp', 'ibv_create_cq',
    'ibv_destroy_cq', 'ibv_create_qp'],
}
  wrapped = []
  foreach function : functions
    wrapped += '-Wl,--wrap=' + function
  endforeach
  test('sim-' + name,
    executable('sim-' + name, 'test_@0@.c'.format(name.underscorify()),
      link_args: wrapped, dependencies: world_dep),
    args: ['--count', name == 'scaling' ? '1' : '5'], suite: 'sim', protocol: 'tap', timeout: 300)
endforeach
