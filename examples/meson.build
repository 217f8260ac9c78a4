executable('echo', 'echo.c', dependencies: rdmaclient_dep)
executable('count', 'count.c', dependencies: rdmaclient_dep)
