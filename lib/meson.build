# What the library, the daemon and rdmactl share. system.c and device_id.c stand apart because the
# simulation replaces them.
common_sources = files(
  'util/list.c', 'util/outbox.c', 'util/table.c', 'util/timer.c', 'util/util.c',
  'wire/address.c', 'wire/broker.c', 'wire/codec.c', 'wire/fault.c', 'wire/link.c',
  'wire/record.c', 'wire/types.c',
  'verbs/qp.c', 'verbs/selftest.c')
common = static_library('common', common_sources, 'util/system.c', 'verbs/device_id.c',
  include_directories: top, dependencies: ibverbs, pic: true)
common_dep = declare_dependency(link_with: common, include_directories: top, dependencies: ibverbs)

# All of the library but its threads, which the simulation also replaces.
library_sources = files(
  'client.c', 'conn.c', 'conn_protocol.c', 'domain.c', 'error.c', 'event.c', 'generation.c',
  'group.c', 'group_poll.c', 'lease.c', 'listener.c', 'options.c', 'tally.c', 'wait.c', 'watch.c',
  'removal.c', 'managed/complete.c', 'managed/engine.c', 'managed/keys.c', 'managed/landing.c',
  'managed/lane.c', 'managed/lane_gate.c',
  'managed/life.c', 'managed/lookup.c', 'managed/post.c', 'managed/resume.c', 'managed/tend.c')
# Apart, because tests put a blind replay in its place to show that they would notice.
settle_source = files('managed/settle.c')
agent_source = files('agent.c', 'worker.c')

rdmaclient = shared_library('rdmaclient', library_sources, settle_source, agent_source,
  dependencies: [common_dep, threads],
  link_args: '-Wl,--version-script=' + meson.current_source_dir() / 'rdmaclient.map',
  link_depends: 'rdmaclient.map',
  version: '1.0.0',
  install: true)
rdmaclient_dep = declare_dependency(link_with: rdmaclient,
  include_directories: include_directories('include'), dependencies: [ibverbs, threads])

install_headers('include/rdmaclient.h')
import('pkgconfig').generate(rdmaclient,
  description: 'Reliable RDMA connections that heal, brokered by rdmad',
  requires: 'libibverbs')
