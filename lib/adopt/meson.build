# All but the two that the simulation replaces.
adopt_own_sources = files(
  'async_events.c', 'cm_relay.c', 'context.c', 'cq.c', 'cq_events.c', 'cq_poll.c',
  'datagram.c', 'direct_access.c', 'extended_cq.c', 'extended_qp.c', 'generations.c', 'key_map.c',
  'matching.c', 'memory.c', 'objects.c', 'outage.c', 'process.c', 'program_keys.c', 'qp.c',
  'qp_complete.c', 'qp_modify.c', 'qp_post.c', 'raised_events.c', 'real_srq.c', 'request_log.c',
  'recording.c', 'srq.c', 'srq_moves.c', 'srq_receives.c', 'standby.c')
adopt_sources = adopt_own_sources + files('last_thread.c', 'real_calls.c')
adopt_link_args = ['-Wl,-z,nodelete',
  '-Wl,--version-script=' + meson.current_source_dir() / 'adopt.map']

# The client library is linked in, and only rdmad_adopt_start() is exported. A program can thus use
# librdmaclient too.
rdmad_adopt = shared_module('rdmad-adopt', adopt_sources,
  objects: rdmaclient.extract_objects(library_sources, reconcile_source, agent_source),
  dependencies: [common_dep, threads, rdmacm.partial_dependency(compile_args: true)],
  gnu_symbol_visibility: 'hidden',
  link_args: adopt_link_args,
  link_depends: 'adopt.map',
  install: true,
  install_dir: run_library_dir)
run_libraries += rdmad_adopt
