project('rdmad', 'c',
  version: '0.2.0',
  license: 'MIT',
  meson_version: '>= 0.56',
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

# The configuration is in /etc under any prefix, unless --sysconfdir names another folder.
sysconfdir = get_option('sysconfdir')
sysconfdir = sysconfdir == 'etc' ? '/etc' : get_option('prefix') / sysconfdir
add_project_arguments('-DSYSCONFDIR="@0@"'.format(sysconfdir), language: 'c')

# Each minimum is the oldest version that has been tried, unless a function is named.
cc = meson.get_compiler('c')
threads = dependency('threads')
ibverbs = dependency('libibverbs', version: '>= 1.11.33') # 33 is the release of rdma-core
rdmacm = dependency('librdmacm', version: '>= 1.3.33')
libevent = dependency('libevent_core', version: '>= 2.1.8')
libevent_http = dependency('libevent_extra', version: '>= 2.1.8')
libsystemd = dependency('libsystemd', version: '>= 233') # for sd_id128_get_machine_app_specific()
inih = dependency('inih')
openssl = dependency('openssl', version: '>= 1.1.1')
json_c = dependency('json-c', version: '>= 0.13.1')
icu = dependency('icu-uc', version: '>= 60')
pcre2 = dependency('libpcre2-8', version: '>= 10.31')
smartcols = dependency('smartcols', version: '>= 2.29') # for scols_table_set_termforce()
xxhash = dependency('libxxhash') # some packages of 0.8 give no version, so its header is checked
libnl = [dependency('libnl-3.0', version: '>= 3.4'), dependency('libnl-route-3.0', version: '>= 3.4')]
cc.has_header_symbol('xxhash.h', 'XXH3_128bits_digest', dependencies: xxhash, required: true)
cc.has_header('uthash.h', required: true)

if cc.has_header_symbol('ini.h', 'ini_max_line', dependencies: inih)
  add_project_arguments('-DHAVE_INI_MAX_LINE', language: 'c')
endif

# The libraries that rdmactl run loads into a program. Each adds itself to the list.
run_library_dir = get_option('libdir') / 'rdmad'
run_libraries = []

subdir('lib')
subdir('lib/preload')
subdir('lib/adopt')
subdir('lib/json')
subdir('lib/doctor/facts')
subdir('lib/doctor/rules')
subdir('lib/doctor/probe')
subdir('lib/doctor/cluster')
subdir('daemon')
subdir('cli')
subdir('examples')
subdir('etc')
subdir('man')
subdir('systemd')
if get_option('tests')
  subdir('tests')
endif
