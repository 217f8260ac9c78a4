# The fakes and programs of the stub's tests. Like the stub, they ignore the build's sanitizers.
unsanitized = declare_dependency(compile_args: '-fno-sanitize=all', link_args: '-fno-sanitize=all',
  include_directories: top, dependencies: preload_dependencies)
version_script = '-Wl,--version-script=' + meson.current_source_dir()

fake_verbs = shared_library('ibverbs', 'fake_verbs.c', soversion: 1, dependencies: unsanitized,
  link_args: version_script / 'verbs.map', link_depends: 'verbs.map')
fake_cm = shared_library('rdmacm', 'fake_cm.c', soversion: 1, dependencies: unsanitized,
  link_with: fake_verbs, link_args: version_script / 'cm.map', link_depends: 'cm.map')
fake_mlx5 = shared_library('mlx5', 'fake_mlx5.c', soversion: 1, dependencies: unsanitized,
  link_args: version_script / 'mlx5.map', link_depends: 'mlx5.map')
renamed_verbs = shared_library('renamed-verbs', 'fake_verbs.c', dependencies: unsanitized,
  link_args: version_script / 'verbs.map', link_depends: 'verbs.map')
linked_to_fakes = declare_dependency(compile_args: '-DLINKED', link_with: [fake_cm, fake_mlx5, fake_verbs],
  dependencies: unsanitized)

preload_fixtures = [
  shared_module('old-verbs', 'fake_verbs.c', dependencies: unsanitized,
    link_args: [version_script / 'old_verbs.map', '-Wl,-soname,libibverbs.so.1'],
    link_depends: 'old_verbs.map'),
  renamed_verbs,
  shared_module('fake-layer', 'fake_layer.c', dependencies: unsanitized),
  shared_module('tracer', 'tracer.c', dependencies: unsanitized),
  shared_module('plugin', 'steps.c', dependencies: linked_to_fakes),
  shared_module('underlinked', 'steps.c', c_args: '-DLINKED', dependencies: unsanitized),
  executable('linked', 'steps.c', dependencies: linked_to_fakes),
  executable('unlinked', 'steps.c', dependencies: unsanitized),
]
foreach sanitizer : ['address', 'thread']
  preload_fixtures += executable('linked-' + sanitizer, 'steps.c',
    c_args: ['-DLINKED', '-fsanitize=' + sanitizer], link_args: '-fsanitize=' + sanitizer,
    override_options: 'b_sanitize=none', link_with: [fake_cm, fake_mlx5, fake_verbs],
    include_directories: top, dependencies: preload_dependencies)
endforeach

test('preload', find_program('python3'),
  args: [files('test_stub.py'), preload, meson.current_build_dir()],
  depends: preload_fixtures,
  suite: 'unit',
  protocol: 'tap')

test('run', find_program('python3'),
  args: [files('test_command.py'), rdmactl, rdmaclient, preload, get_option('bindir'), run_library_dir],
  suite: 'unit',
  protocol: 'tap')
