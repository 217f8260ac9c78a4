# The lab copies every program built here into the guests. They use the public API only.
lab_say = static_library('say', 'say.c', 'say_rdmac.c', dependencies: rdmaclient_dep)

foreach name, sources : {
  'lab-traffic': ['traffic.c'],
  'lab-many': ['many.c'],
  'lab-shell': ['shell.c', 'shell_setup.c', 'shell_work.c', 'shell_managed.c'],
  'lab-rping': ['rping.c'],
  'lab-keys': ['keys.c', 'pairing.c'],
  'lab-requests': ['requests.c', 'pairing.c'],
}
  executable(name, sources, link_with: lab_say, dependencies: rdmaclient_dep)
endforeach

# These speak the sockets' protocols themselves, as no library would.
executable('lab-flood', 'flood.c', dependencies: common_dep)
executable('lab-claims', 'claims.c', dependencies: [common_dep, threads])

executable('lab-verbs-cases', 'verbs_cases.c', 'say.c', include_directories: top,
  dependencies: [ibverbs, threads])

# An ordinary librdmacm program.
executable('lab-cm-peer', 'cm_peer.c', dependencies: [rdmacm, ibverbs])

shared_module('old-kernel', 'old_kernel.c', name_prefix: '')
shared_module('odd-device', 'odd_device.c', name_prefix: '', dependencies: [ibverbs, rdmacm])
shared_module('finite-retries', 'finite_retries.c', name_prefix: '',
  dependencies: ibverbs)
shared_module('adapter', 'adapter.c', 'adapter_queue.c', adapter_profiles, name_prefix: '',
  gnu_symbol_visibility: 'hidden', link_args: '-Wl,--exclude-libs,ALL',
  dependencies: [common_dep, threads])
shared_module('heap-report', 'heap_report.c', name_prefix: '', dependencies: threads)

executable('lab-checker', 'soak.c', 'checker_report.c', link_with: [lab_say, checker],
  include_directories: top, dependencies: rdmaclient_dep)

executable('lab-srq-checker', 'srq_checker.c', 'checker_report.c', link_with: [lab_say, checker],
  include_directories: top, dependencies: rdmaclient_dep)

# It links neither librdmaclient nor libibverbs.
executable('lab-verbs-checker', 'verbs_checker.c', 'verbs_endpoint.c', 'verbs_srq.c',
  'checker_report.c', 'say.c', link_with: checker, include_directories: top,
  dependencies: [verbs_headers, cc.find_library('dl', required: false)])

# As under rdmactl run, the relay takes these calls from the program and from librdmacm itself.
relay_aliases = []
foreach call : ['connect', 'accept', 'disconnect', 'get_cm_event', 'ack_cm_event', 'migrate_id',
  'destroy_id', 'destroy_ep', 'destroy_event_channel']
  relay_aliases += '-Wl,--defsym=rdma_@0@=adopt_rdma_@0@'.format(call)
endforeach
executable('lab-cm-relay', 'cm_relay_cases.c', '../../../lib/adopt/cm_relay.c',
  link_args: relay_aliases, export_dynamic: true,
  dependencies: [common_dep, rdmacm, cc.find_library('dl', required: false)])

# These have the library built in: to replay blindly, or under ThreadSanitizer.
executable('lab-checker-blind', 'soak.c', 'checker_report.c', 'say.c', 'say_rdmac.c',
  blind_reconcile_source,
  objects: rdmaclient.extract_objects(library_sources, agent_source),
  link_with: checker, dependencies: [common_dep, threads])
shared_module('adopt-blind', blind_reconcile_source, name_prefix: '',
  objects: [rdmad_adopt.extract_objects(adopt_sources),
    rdmaclient.extract_objects(library_sources, agent_source)],
  link_args: adopt_link_args, dependencies: [common_dep, threads])
if get_option('b_sanitize') == 'none'
  sanitized_library = static_library('thread-sanitized', 'say.c', 'say_rdmac.c',
    '../../../lib/base/system.c',
    '../../../lib/verbs/destroyer.c', '../../../lib/verbs/device_id.c',
    common_sources, library_sources, reconcile_source, agent_source,
    files('../../../lib/protocol/resolution.c'),
    c_args: '-fsanitize=thread', include_directories: top, dependencies: [ibverbs, threads])
  foreach name, sources : {
    'lab-threads': ['threads.c', 'pairing.c'],
    'lab-group-threads': ['group_threads.c'],
  }
    executable(name, sources, link_with: sanitized_library,
      c_args: '-fsanitize=thread', link_args: '-fsanitize=thread',
      include_directories: top, dependencies: [ibverbs, threads])
  endforeach
endif

# The packaging tests build this in a guest. It is compiled here so that clang-tidy has its flags.
static_library('external', '../support/external.c', dependencies: rdmaclient_dep)
