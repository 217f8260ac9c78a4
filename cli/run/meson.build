run_command_library = static_library('run', 'environment.c', 'run.c',
  c_args: ['-DBINDIR="@0@"'.format(get_option('bindir')),
    '-DRUN_LIBRARY_DIR="@0@"'.format(run_library_dir),
    '-DRUN_LIBRARY_PATH="@0@"'.format(get_option('prefix') / run_library_dir)],
  dependencies: [common_dep, json_dep, rdmacm.partial_dependency(compile_args: true)])
