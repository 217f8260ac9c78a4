# The lab copies every program built here into the guests. They use the public API only.
lab_say = static_library('say', 'say.c', dependencies: rdmaclient_dep)

foreach name, sources : {
  'lab-traffic': ['traffic.c'],
  'lab-crowd': ['crowd.c'],
  'lab-shell': ['shell.c', 'shell_setup.c', 'shell_work.c'],
}
  executable(name, sources, link_with: lab_say, dependencies: rdmaclient_dep)
endforeach

shared_module('finite-retries', 'finite_retries.c', name_prefix: '',
  dependencies: ibverbs)
shared_module('heap-report', 'heap_report.c', name_prefix: '', dependencies: threads)
