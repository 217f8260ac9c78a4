executable('echo', 'echo.c', dependencies: rdmaclient_dep)
