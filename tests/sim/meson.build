# The models stand in for libibverbs, so only its headers are used.
verbs_headers = ibverbs.partial_dependency(compile_args: true, includes: true)

# The product's own objects are linked, so that its sources are compiled once.
core_objects = [common.extract_objects(common_sources),
  daemon_library.extract_objects(core_sources)]
adapter_profiles = files('../adapters/profiles.c')
world = static_library('world', adapter_profiles,
  'agent.c', 'cm.c', 'destroyer.c', 'fabric.c', 'faults.c', 'mailbox.c', 'plain.c', 'rc.c', 'tcp.c', 'verbs.c',
  'infiniband.c', 'qp_owner.c', 'world.c',
  objects: [core_objects, rdmaclient.extract_objects(library_sources)],
  include_directories: top, dependencies: verbs_headers)
# The linker takes from this only what a program uses and does not define itself.
optional = static_library('optional', 'app.c', 'endpoints.c',
  objects: rdmaclient.extract_objects(reconcile_source),
  include_directories: top, dependencies: verbs_headers)
world_dep = declare_dependency(link_whole: world, link_with: optional, include_directories: top,
  dependencies: [verbs_headers, threads])

sim_raw = executable('sim-raw', 'test_raw.c', 'raw_app.c', dependencies: world_dep)
foreach first : ['1', '2501', '5001', '7501']
  test('sim-raw-from-' + first, sim_raw, args: ['--seed', first, '--count', '2500'],
    suite: ['sim', 'slow'], protocol: 'tap', timeout: 900)
endforeach

# The lab's programs use these two as well.
checker = static_library('checker', '../checker/checker.c', '../checker/initiator.c',
  '../checker/managed.c', '../checker/shared_receives.c',
  include_directories: top, dependencies: verbs_headers)
blind_reconcile_source = files('../checker/blind_reconcile.c')

checker_pair = static_library('checker-pair', 'checker_pair.c', dependencies: world_dep.partial_dependency(
  includes: true, compile_args: true))
sim_managed = executable('sim-managed', 'test_managed.c',
  link_with: [checker_pair, checker], dependencies: world_dep)
sim_managed_srq = executable('sim-managed-srq', 'test_managed_srq.c',
  link_with: [checker_pair, checker], dependencies: world_dep)
sim_cuts = executable('sim-cuts', 'test_cuts.c',
  link_with: [checker_pair, checker], dependencies: world_dep)
sim_blind = executable('sim-cuts-blind', 'test_cuts.c', blind_reconcile_source, c_args: '-DBLIND=1',
  link_with: [checker_pair, checker], dependencies: world_dep)
foreach name : ['edge-cases', 'devices', 'moves', 'fast-path', 'path-causes', 'endings', 'receive-pool']
  test('sim-' + name,
    executable('sim-' + name, 'test_@0@.c'.format(name.underscorify()),
      link_args: name == 'fast-path' ? ['-Wl,--wrap=managed_post_send,--wrap=ibv_get_cq_event'] : [],
      dependencies: world_dep),
    args: ['--count', '10'], suite: 'sim', protocol: 'tap', timeout: 900)
endforeach
test('sim-adapters', executable('sim-adapters', 'test_adapters.c', dependencies: world_dep),
  args: ['--count', '10'], suite: 'sim', protocol: 'tap', timeout: 300)
test('sim-memory', executable('sim-memory', 'test_memory.c', dependencies: world_dep),
  args: ['--count', '5'], suite: 'sim', protocol: 'tap', timeout: 300)
sim_keys = executable('sim-keys', 'test_keys.c', dependencies: world_dep)
test('sim-keys', sim_keys, args: ['--seed', '2', '--count', '3'], suite: 'sim', protocol: 'tap',
  timeout: 300)
# Only seed 1 has the long cases.
test('sim-keys-million', sim_keys, args: ['--seed', '1'], suite: ['sim', 'slow'], protocol: 'tap',
  timeout: 300)
test('sim-queues', executable('sim-queues', 'test_queues.c', dependencies: world_dep,
    link_args: '-Wl,--wrap=ibv_create_cq'),
  args: ['--count', '3'], suite: 'sim', protocol: 'tap', timeout: 300)
test('sim-selftest', executable('sim-selftest', 'test_selftest.c', dependencies: world_dep),
  args: ['--count', '10'], suite: 'sim', protocol: 'tap', timeout: 300)
# ./dev check leaves out the suite 'slow'.
test('sim-managed', sim_managed, args: ['--count', '1000'], suite: ['sim', 'slow'],
  protocol: 'tap', timeout: 900, priority: 1)
test('sim-managed-srq', sim_managed_srq, args: ['--count', '200'], suite: ['sim', 'slow'],
  protocol: 'tap', timeout: 900)
foreach name, run : {
  'managed-srq-short': [sim_managed_srq, '24'],
  'raw-short': [sim_raw, '400'], 'managed-short': [sim_managed, '150'],
  'cuts': [sim_cuts, '12'], 'cuts-blind': [sim_blind, '1'],
}
  test('sim-' + name, run[0], args: ['--count', run[1]], suite: 'sim', protocol: 'tap',
    timeout: 900)
endforeach

# Seeds that reach rare faults. A change of the models or of the core's timing can make them miss.
foreach name, run : {
  'redial-forgets-the-earlier-peer': [sim_raw, '9400015561'],
  'late-proof-does-not-bring-a-path-up': [sim_raw, '50871814028'],
  'late-hello-of-a-dead-daemon-is-no-restart': [sim_raw, '3127533878192'],
  'second-offer-has-another-mtu': [sim_managed, '3127533927302'],
  'failback-outlasts-a-restart': [sim_managed, '9400006728'],
}
  test('sim-' + name, run[0], args: ['--seed', run[1]], suite: 'sim', protocol: 'tap')
endforeach

sim_users = executable('sim-users', 'test_users.c', dependencies: world_dep)
test('sim-users', sim_users, args: ['--count', '10'], suite: 'sim', protocol: 'tap', timeout: 300)

foreach name, count : {'layouts': '1', 'rails': '5'}
  test('sim-' + name, executable('sim-' + name, 'test_@0@.c'.format(name), dependencies: world_dep),
    args: ['--count', count], suite: 'sim', protocol: 'tap', timeout: 300)
endforeach

test('sim-idle', executable('sim-idle', 'test_idle.c', dependencies: world_dep),
  args: ['--count', '10'], suite: 'sim', protocol: 'tap', timeout: 300)

test('sim-busy', executable('sim-busy', 'test_busy.c', dependencies: world_dep),
  args: ['--count', '10'], suite: 'sim', protocol: 'tap', timeout: 300)

test('sim-watch', executable('sim-watch', 'test_watch.c', dependencies: world_dep,
    link_args: '-Wl,--wrap=io_notice,--wrap=io_peer_dial'),
  args: ['--count', '10'], suite: 'sim', protocol: 'tap', timeout: 300)

test('sim-stats', executable('sim-stats', 'test_stats.c', dependencies: world_dep),
  args: ['--count', '10'], suite: 'sim', protocol: 'tap', timeout: 300)

foreach name, count : {'preference': '5', 'conn-info': '5', 'stall': '60', 'hung-qps': '10', 'redial': '40'}
  test('sim-' + name,
    executable('sim-' + name, 'test_@0@.c'.format(name.underscorify()),
      link_with: [checker_pair, checker], dependencies: world_dep),
    args: ['--count', count], suite: 'sim', protocol: 'tap', timeout: 300)
endforeach

test('sim-channels', executable('sim-channels', 'test_channels.c', dependencies: world_dep),
  args: ['--count', '10'], suite: 'sim', protocol: 'tap', timeout: 300)

sim_opening = executable('sim-opening', 'test_opening.c', dependencies: world_dep)
test('sim-opening', sim_opening, args: ['--count', '20'], suite: 'sim', protocol: 'tap',
  timeout: 300)

test('sim-steps', executable('sim-steps', 'test_steps.c', dependencies: world_dep, link_args: [
    '-Wl,--wrap=latency,--wrap=agent_send,--wrap=io_peer_send,--wrap=ibv_create_cq',
    '-Wl,--wrap=ibv_create_qp,--wrap=ibv_modify_qp,--wrap=ibv_query_qp',
    '-Wl,--wrap=ibv_query_ece,--wrap=ibv_set_ece']),
  args: ['--count', '3'], suite: 'sim', protocol: 'tap', timeout: 300)

sim_reboot = executable('sim-reboot', 'test_reboot.c', dependencies: world_dep)
test('sim-reboot', sim_reboot, args: ['--count', '5'], suite: 'sim', protocol: 'tap', timeout: 300)

test('sim-trust', executable('sim-trust', 'test_trust.c', dependencies: world_dep),
  args: ['--count', '5'], suite: 'sim', protocol: 'tap', timeout: 300)

test('sim-names', executable('sim-names', 'test_names.c', dependencies: world_dep),
  args: ['--count', '5'], suite: 'sim', protocol: 'tap', timeout: 300)

test('sim-traffic-class',
  executable('sim-traffic-class', 'test_traffic_class.c', dependencies: world_dep),
  args: ['--count', '5'], suite: 'sim', protocol: 'tap', timeout: 300)

sim_plain = executable('sim-plain', 'test_plain.c', dependencies: world_dep)
test('sim-plain', sim_plain, args: ['--count', '2000'], suite: 'sim', protocol: 'tap', timeout: 300)

wrapped = []
foreach function : ['malloc', 'calloc', 'realloc', 'reallocarray', 'aligned_alloc']
  wrapped += '-Wl,--wrap=' + function
endforeach
sim_shortage = executable('sim-shortage', 'test_shortage.c', 'allocations.c', link_args: wrapped,
  dependencies: world_dep)
test('sim-shortage', sim_shortage, args: ['--count', '20'], suite: 'sim', protocol: 'tap',
  timeout: 300)

test('sim-matching',
  executable('sim-matching', 'test_matching.c', 'scripted.c', 'allocations.c',
    dependencies: world_dep, link_args: wrapped + [
      '-Wl,--wrap=io_client_send,--wrap=io_client_close,--wrap=io_client_alive',
      '-Wl,--wrap=io_notice,--wrap=io_peer_send,--wrap=io_peer_dial']),
  args: ['--count', '5'], suite: 'sim', protocol: 'tap', timeout: 300)

test('sim-combined', executable('sim-combined', 'test_combined.c', dependencies: world_dep),
  args: ['--count', '5'], suite: 'sim', protocol: 'tap', timeout: 300)

program = static_library('program', 'program.c', 'program_srq.c',
  objects: rdmad_adopt.extract_objects(adopt_own_sources),
  dependencies: world_dep.partial_dependency(includes: true, compile_args: true))
program_dep = declare_dependency(link_with: [program, checker], dependencies: world_dep,
  link_args: '-Wl,--wrap=getrlimit64')
sim_adopted = executable('sim-adopted', 'test_adopted.c', dependencies: program_dep)
sim_adopted_cases = executable('sim-adopted-cases', 'test_adopted_cases.c', dependencies: program_dep)
sim_adopted_srq = executable('sim-adopted-srq', 'test_adopted_srq.c', dependencies: program_dep)
# A sibling's daemon dies after the match, and before its library has taken it.
test('sim-adopted-srq-500063', sim_adopted_srq, args: ['--seed', '500063'], suite: 'sim',
  protocol: 'tap')
test('sim-undone-failback-is-tried-again', sim_adopted, args: ['--seed', '2451955988940'],
  suite: 'sim', protocol: 'tap')
test('sim-match-without-an-address', sim_adopted, args: ['--seed', '236386163651'],
  suite: 'sim', protocol: 'tap')
test('sim-infiniband', executable('sim-infiniband', 'test_infiniband.c', dependencies: program_dep),
  args: ['--count', '12'], suite: 'sim', protocol: 'tap', timeout: 300)
sim_adopted_blind = executable('sim-adopted-blind', 'test_adopted.c', blind_reconcile_source,
  c_args: '-DBLIND=1', dependencies: program_dep)
foreach name, run : {
  'adopted-short': [sim_adopted, '150', []], 'adopted': [sim_adopted, '1000', ['slow']],
  'adopted-cases-short': [sim_adopted_cases, '6', []],
  'adopted-cases': [sim_adopted_cases, '30', ['slow']],
  'adopted-srq': [sim_adopted_srq, '10', []],
  'adopted-blind': [sim_adopted_blind, '150', []],
}
  test('sim-' + name, run[0], args: ['--count', run[1]], suite: ['sim'] + run[2], protocol: 'tap',
    timeout: 900)
endforeach
