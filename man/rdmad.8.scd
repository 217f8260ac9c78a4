rdmad(8)

# NAME

rdmad - broker RDMA reliable connections, and heal them

# SYNOPSIS

*rdmad* [*--config* _file_] [*--check-config*] [*--handshake* _way_] [*--force-fallback*]

# DESCRIPTION

*rdmad* makes reliable RDMA connections for the applications of one host, which
reach it through *rdmaclient*(7). It chooses the device, route and MTU, proves
each pair of QPs with a probe, and replaces them after a fault. It is not in the
data path: a working connection is not harmed when the daemon stops, crashes or
is upgraded.

It runs in the foreground, as root or with *CAP_NET_BIND_SERVICE*. Daemons call
each other on TCP port 918, from ports below 1024, and use the same port of the
RDMA CM. It starts without a device, and takes one up when it appears.

# OPTIONS

*--config* _file_
	Read _file_, which must exist, and _file_.d/\*.conf. See *rdmad.conf*(5).

*--check-config*
	Print the merged configuration with the origin of each value, or its
	mistakes, and exit.

*--handshake* _way_
	Override *handshake*: *auto*, *cm* or *direct*.

*--force-fallback*
	Override *force_fallback* with *yes*.

*--version*, *--help*
	Print the version or a summary, and exit.

# SIGNALS

*SIGHUP*
	Read the configuration again. After a mistake the old settings stay.
	*rdmactl reload* does the same, and waits for the result.

*SIGTERM*, *SIGINT*
	Stop. Open connections keep their QPs, and the next daemon takes them over.

# SYSTEMD

*rdmad.service* runs the daemon as the user *rdmad*, in a sandbox, with a
watchdog. *rdmad.socket* holds the two Unix sockets, and starts the service when
one is called; to keep the daemon stopped, stop both. Until then an *rdmad* that
is run by hand refuses to start, and changes nothing.

The log goes to the journal if standard error does. Each type of event has a
*MESSAGE_ID*, which *journalctl -x* explains, and each of its JSON keys becomes
a field, such as *RDMAD_TYPE*, *RDMAD_CONNECTION* or *RDMAD_ERROR_CAUSE*. At
most 100 lines of one kind are logged in 5 seconds, and the rest are counted.

# ENVIRONMENT

*RDMAD_RUN_DIR*
	The folder to use in place of /run/rdmad.

# FILES

/etc/rdmad/rdmad.conf, /etc/rdmad/rdmad.conf.d/\*.conf
	The configuration. None is needed.

/run/rdmad/broker.sock, /run/rdmad/control.sock
	The sockets of the library and of *rdmactl*(1).

/run/rdmad/ledger
	Who holds which port and connection, for the next daemon.

# EXIT STATUS

0 after a stop or a passed check, 1 after a failure or a mistake in the
configuration, and 2 after wrong usage.

# SEE ALSO

*rdmactl*(1), *rdmad.conf*(5), *rdmaclient*(7)
