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

It runs in the foreground, as root or with *CAP_NET_BIND_SERVICE*. Daemons
connect to each other on TCP port 918, from seven ports below 1024, and also use
port 918 of the RDMA CM. The daemon can start without an RDMA device, or while
another program has the TCP port, and uses each as soon as it can.

# OPTIONS

*--config* _file_
	Read _file_, which must exist, and _file_.d/\*.conf. See *rdmad.conf*(5).

*--check-config*
	Print the merged configuration with the origin of each value, or its
	errors, and exit.

*--handshake* _way_
	Override the configuration key *handshake* with *auto*, *cm* or *direct*.

*--force-fallback*
	Override the configuration key *force_fallback* with *yes*.

*--version*, *--help*
	Print the version or a summary, and exit.

# SIGNALS

*SIGHUP*
	Read the configuration again. If it has an error, the old settings stay.
	*rdmactl reload* does the same, and waits for the result.

*SIGTERM*, *SIGINT*
	Stop. Open connections keep their QPs, and the next daemon takes them over.

# SYSTEMD

*rdmad.service* runs the daemon as the user *rdmad*, in a sandbox, with a
watchdog. *rdmad.socket* holds the two Unix sockets, and starts the service when
a client connects. To keep the daemon stopped, stop both units. While either is
active, an *rdmad* that is run by hand refuses to start, and changes nothing.

The log goes to the journal if standard error is connected to it, and otherwise
to standard error. In the journal, each type of event has a
*MESSAGE_ID*, which *journalctl -x* explains, and each of its JSON keys becomes
a field, such as *RDMAD_TYPE*, *RDMAD_CONNECTION* or *RDMAD_ERROR_CAUSE*. Each
kind of line has a rate limit, and the daemon logs how many lines it dropped.

# ENVIRONMENT

*RDMAD_RUN_DIR*
	The folder to use in place of /run/rdmad.

*STATE_DIRECTORY*
	The folder of ports.json, which systemd sets to /var/lib/rdmad. Without it,
	the file is beside the sockets, and is lost at a reboot.

# FILES

/etc/rdmad/rdmad.conf, /etc/rdmad/rdmad.conf.d/\*.conf
	The configuration. None is needed.

/run/rdmad/broker.sock, /run/rdmad/control.sock
	The sockets that the library and *rdmactl*(1) connect to.

/run/rdmad/ledger
	The state file. It records which process holds each listener and connection,
	so that a restarted daemon can reserve them.

/var/lib/rdmad/ports.json
	The ports that have worked, which *rdmactl health* expects to keep working.

# EXIT STATUS

0 after a stop or a passed check, 1 after a failure or an error in the
configuration, and 2 after wrong usage.

# SEE ALSO

*rdmactl*(1), *rdmad.conf*(5), *rdmaclient*(7)
