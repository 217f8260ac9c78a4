# The stub is loaded into every process of a job, so it links only libc, and is never built with a
# sanitizer. LTO would not see that the assembly in lookup.c calls C functions. With -fexceptions,
# pthread_cleanup_push() would need libgcc_s.
preload_sources = files('loader.c', 'lookup.c', 'real.c', 'stub.c')
preload_map = meson.current_source_dir() / 'preload.map'
preload_flags = ['-fno-sanitize=all', '-fno-lto', '-fno-exceptions']
preload_dependencies = [cc.find_library('dl', required: false), threads,
  ibverbs.partial_dependency(compile_args: true), rdmacm.partial_dependency(compile_args: true)]

preload = shared_module('rdmad-preload', preload_sources,
  c_args: preload_flags,
  link_args: [preload_flags, '-Wl,-z,defs', '-Wl,--version-script=' + preload_map],
  link_depends: 'preload.map',
  gnu_symbol_visibility: 'hidden',
  include_directories: top,
  dependencies: preload_dependencies,
  install: true,
  install_dir: run_library_dir)
run_libraries += preload
