# What the library, the daemon and rdmactl share. The files outside common_sources call the
# kernel, so the simulation replaces or omits them.
common_sources = files(
  'base/list.c', 'base/lock.c', 'base/outbox.c', 'base/table.c', 'base/thread.c', 'base/timer.c', 'base/util.c',
  'protocol/address.c', 'protocol/broker.c', 'protocol/cause.c', 'protocol/codec.c', 'protocol/fault.c', 'protocol/peer.c',
  'protocol/rail_pairing.c', 'protocol/record.c', 'protocol/types.c',
  'verbs/loopback.c', 'verbs/qp.c', 'verbs/selftest.c')
common = static_library('common', common_sources, 'base/quantity.c', 'base/system.c', 'protocol/tcp_dial.c',
  'base/host_list.c', 'protocol/resolution.c', 'verbs/destroyer.c', 'verbs/device_id.c', 'verbs/own_address.c',
  include_directories: top, dependencies: [ibverbs, threads], pic: true)
common_dep = declare_dependency(link_with: common, include_directories: top,
  dependencies: [ibverbs, threads])

# Apart, because librdmaclient must not need libnl.
tcp_route = static_library('tcp-route', 'protocol/tcp_race.c', 'protocol/tcp_route.c',
  dependencies: [common_dep, libnl])

# All of the library but its threads, which the simulation also replaces.
library_sources = files(
  'client/client.c', 'client/conn.c', 'client/conn_protocol.c', 'client/domain.c', 'client/error.c', 'client/event.c', 'client/generation.c',
  'client/group.c', 'client/group_poll.c', 'client/lease.c', 'client/listener.c', 'client/options.c', 'client/wc_summary.c', 'client/wait.c', 'client/watch.c',
  'client/conn_info.c', 'client/outage.c',
  'client/device_removal.c', 'client/managed/complete.c', 'client/managed/replay_queue.c', 'client/managed/keys.c', 'client/managed/rkey_buffer.c',
  'client/managed/key_index.c', 'client/managed/peer_keys.c', 'client/managed/published_keys.c',
  'client/managed/dmabuf.c', 'client/managed/reg_mr.c',
  'client/managed/fast_path.c', 'client/managed/fast_path_switch.c',
  'client/managed/lifecycle.c', 'client/managed/library_keys.c', 'client/managed/post.c', 'client/managed/resume.c', 'client/managed/quiesce.c',
  'client/managed/atomics.c', 'client/managed/redial.c', 'client/managed/stats.c',
  'client/managed/receive_pool.c', 'client/managed/pool_srq.c', 'client/managed/pool_review.c')
# Apart, because tests put a blind replay in its place to show that they would notice.
reconcile_source = files('client/managed/reconcile.c')
agent_source = files('client/agent.c', 'client/resolver.c', 'client/worker.c')

rdmaclient = shared_library('rdmaclient', library_sources, reconcile_source, agent_source,
  dependencies: [common_dep, threads],
  # A name lookup can outlast rdmac_close(), so dlclose() must leave its code in place.
  link_args: ['-Wl,-z,nodelete',
    '-Wl,--version-script=' + meson.current_source_dir() / 'rdmaclient.map'],
  link_depends: 'rdmaclient.map',
  version: '1.1.0',
  install: true)
rdmaclient_dep = declare_dependency(link_with: rdmaclient,
  include_directories: include_directories('include'), dependencies: [ibverbs, threads])

install_headers('include/rdmaclient.h')
import('pkgconfig').generate(rdmaclient,
  description: 'Reliable RDMA connections that heal, brokered by rdmad',
  requires: 'libibverbs')
