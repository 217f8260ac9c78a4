project('rdmad', 'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>= 0.61',
  default_options: ['c_std=gnu11', 'warning_level=2', 'buildtype=debugoptimized'])

add_project_arguments(
  '-D_GNU_SOURCE',
  '-DRDMAD_VERSION="@0@"'.format(meson.project_version()),
  '-Wshadow', '-Wmissing-prototypes', '-Wstrict-prototypes', '-Wformat-security', '-Wvla',
  language: 'c')

if get_option('fuzzers')
  add_project_arguments('-fsanitize=fuzzer-no-link', '-fno-sanitize-recover=all',
    '-fsanitize-coverage-ignorelist=' + meson.current_source_dir() / 'tests/fuzz/untraced.txt',
    language: 'c')
endif

# Headers are included by their path from the top: "lib/protocol/codec.h".
top = include_directories('.', 'lib/include')

threads = dependency('threads')
ibverbs = dependency('libibverbs')
rdmacm = dependency('librdmacm')
libevent = dependency('libevent_core', version: '>= 2.1')
libevent_http = dependency('libevent_extra', version: '>= 2.1')
libsystemd = dependency('libsystemd')
inih = dependency('inih')
openssl = dependency('openssl', version: '>= 1.1.1')
json_c = dependency('json-c', version: '>= 0.15')
icu = dependency('icu-uc', version: '>= 64')
pcre2 = dependency('libpcre2-8')
smartcols = dependency('smartcols')
libnl = [dependency('libnl-3.0'), dependency('libnl-route-3.0')]

if meson.get_compiler('c').has_header_symbol('ini.h', 'ini_max_line', dependencies: inih)
  add_project_arguments('-DHAVE_INI_MAX_LINE', language: 'c')
endif

subdir('lib')
subdir('lib/json')
subdir('lib/doctor/facts')
subdir('lib/doctor/rules')
subdir('lib/doctor/probe')
subdir('daemon')
subdir('cli')
subdir('examples')
subdir('etc')
subdir('man')
subdir('systemd')
if get_option('tests')
  subdir('tests')
endif
