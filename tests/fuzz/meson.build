# For each fuzz_NAME.c: what it links, the functions that it replaces, and the runs in CI.
fuzzers = {
  'broker': {'deps': world_dep, 'wrap': ['io_client_send', 'io_client_close', 'io_late_ending'],
    'runs': 2000},
  'cm_data': {'deps': common_dep, 'runs': 100000},
  'config': {'deps': daemon_dep, 'runs': 5000},
  'control': {'deps': daemon_dep, 'wrap': ['io_peer_dial', 'io_lookup_start', 'posix_spawn',
    'devices_rescan', 'tcp_stream_dial'],
    'runs': 5000},
  'doctor': {'deps': doctor_probe_dep, 'runs': 20000},
  'explain': {'deps': explain_dep, 'seeds': meson.project_source_root() / 'tests/explain/logs',
    'runs': 300},
  'state_file': {'deps': world_dep, 'runs': 5000},
  'peer_socket': {'deps': world_dep, 'wrap': ['io_peer_send', 'io_peer_close'],
    'runs': 2000},
}

headers = [json_c, inih, libevent, common_dep]
fuzz_support = static_library('fuzz-support', 'fuzz.c', 'fixture.c', dependencies: headers)

programs = []
foreach name, fuzzer : fuzzers
  source = 'fuzz_' + name + '.c'
  if not get_option('fuzzers')
    # Only compiled, for the compiler's and the linter's checks.
    static_library('fuzz-' + name, source, dependencies: headers)
    continue
  endif
  link_args = ['-fsanitize=fuzzer']
  foreach function : fuzzer.get('wrap', [])
    link_args += '-Wl,--wrap=' + function
  endforeach
  program = executable('fuzz-' + name, source, link_with: fuzz_support,
    objects: fuzz_support.extract_objects('fuzz.c'),
    dependencies: fuzzer['deps'], link_args: link_args)
  programs += program
  test(name, find_program('run.sh'), suite: 'fuzz', timeout: 300,
    args: [program, fuzzer['runs'].to_string(), fuzzer.get('seeds', [])])
endforeach

if get_option('fuzzers')
  alias_target('fuzzers', programs)
endif
