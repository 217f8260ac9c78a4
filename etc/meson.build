# No configuration is needed, and installing one could overwrite the operator's. The Debian
# package puts this sample under /etc, where dpkg preserves local changes.
install_data('rdmad.conf', 'rdmad.rules.yml', 'rdmad.schema.json',
  install_dir: get_option('datadir') / 'rdmad')
install_data('node-problem-detector.json', 'slurm-health.sh',
  install_dir: get_option('datadir') / 'rdmad')
install_data('rdmactl.bash', rename: 'rdmactl',
  install_dir: get_option('datadir') / 'bash-completion/completions')
