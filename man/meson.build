pages = [
  'rdmactl.1',
  'rdmad.8',
  'rdmad.conf.5',
  'rdmaclient.7',
  'rdmac_acquire.3',
  'rdmac_conn_state.3',
  'rdmac_connect.3',
  'rdmac_disconnect.3',
  'rdmac_domain_new.3',
  'rdmac_event_type.3',
  'rdmac_group_new.3',
  'rdmac_last_error.3',
  'rdmac_lease_wait.3',
  'rdmac_listen.3',
  'rdmac_next_event.3',
  'rdmac_next_request.3',
  'rdmac_open.3',
  'rdmac_options_new.3',
  'rdmac_poll.3',
  'rdmac_post_send.3',
  'rdmac_reg_mr.3',
]

scdoc = find_program('scdoc', required: get_option('man'))
if not scdoc.found()
  subdir_done()
endif

if meson.version().version_compare('>= 0.61')
  foreach page : pages
    section = page.split('.')[-1]
    folder = get_option('mandir') / 'man' + section
    custom_target(page, input: page + '.scd', output: page,
      command: scdoc, feed: true, capture: true,
      install: true, install_dir: folder)

    # Each other call that the page's NAME lists gets a link to it.
    names = import('fs').read(page + '.scd').split('# NAME')[1].split(' - ')[0]
    foreach name : names.split(',')
      alias = name.strip() + '.' + section
      if alias != page
        install_symlink(alias, pointing_to: page, install_dir: folder)
      endif
    endforeach
  endforeach
elif get_option('man').enabled()
  error('The manual pages need meson 0.61')
endif
