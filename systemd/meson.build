# Installs the units, the service's user and the journal catalog. They go under the prefix, because
# systemd searches both /usr and /usr/local.
unit_dir = get_option('systemd_unit_dir')

configure_file(input: 'rdmad.service.in', output: 'rdmad.service',
  configuration: {
    'bindir': get_option('prefix') / get_option('bindir'),
    # Before version 250, libsystemd hashes the machine id through the kernel.
    'more_families': libsystemd.version().version_compare('< 250') ? ' AF_ALG' : '',
    'sbindir': get_option('prefix') / get_option('sbindir'),
  },
  install_dir: unit_dir)
install_data('rdmad.socket', install_dir: unit_dir)
install_data('rdmad.sysusers', rename: 'rdmad.conf', install_dir: 'lib/sysusers.d')
install_data('rdmad.catalog', install_dir: 'lib/systemd/catalog')
