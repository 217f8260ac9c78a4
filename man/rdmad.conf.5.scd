rdmad.conf(5)

# NAME

rdmad.conf - configuration of the RDMA connection manager

# SYNOPSIS

/etc/rdmad/rdmad.conf++
/etc/rdmad/rdmad.conf.d/\*.conf

# DESCRIPTION

*rdmad*(8) reads the main file, then the drop-ins in the order of their names.
None has to exist. A later file overrides an earlier one, and the command line
overrides them all. *rdmad --check-config* prints the result.

*rdmactl reload* applies every key without a restart. Open connections keep
their QPs, and use the new settings for their next QPs. If any file has an error,
no setting changes.

# SYNTAX

Lines are *[*_section_*]* or _key_ *=* _value_. A comment starts with *#*, or
with *;* after a blank. Indentation, quotes around a value, line endings, and
letter case in sections, keys and units do not matter. Names and values are in
ASCII; a comment may hold any text. Save a file as UTF-8, not UTF-16. A file has
at most 1 MiB, and a line 16 KiB without its comment
(198 bytes with an inih that is not Debian's).

A *time* has a unit: *us*, *ms*, *s*, *min* or *h*, as in 500ms or 1.5s. A
*size* is in bytes, *KiB*, *MiB* or *GiB*; *K*, *M*, *G*, *KB*, *MB* and *GB*
mean the same powers of 1024. A *list* is separated by commas or blanks. Giving
its key again adds to it, in a later file too, and giving no value empties it.
Any other key may appear only once in a file.

*version* = 1
	Optional, above the first section: the format of this file. A daemon
	refuses a format that is newer than its own.

# [devices]

These keys match a device's current name, also after it has been renamed. A port
that is left out by a rename or a restart keeps its established connections.

*use* = _list_
	The devices or ports to use: mlx5\_0, mlx5\_0:2, or a pattern such as
	mlx5\_\*. By default, all. At most 32.

*exclude* = _list_
	Devices or ports not to use, in the same forms. It wins over *use*. A reload
	is refused if it would leave out a port that carries connections, including
	plain ones and those that are being opened.

*prefer* = _list_
	Names of devices, the best first. Others come after them, the fastest first.
	At most 32.

*pair* = _list_
	Which rail of a peer is the counterpart of one of ours. Each entry is
	_ours_=_theirs_, with no blanks. Each side is a device, a port, an address or
	a subnet, as in mlx5\_0=mlx5\_4:1 or mlx5\_1=10.5.0.0/16. Entries apply in
	order, to the connections that this host dials. One that matches no rail of a
	peer is skipped. Rails that no entry pairs are paired by subnet, address range,
	device name and order. At most 64.

# [connections]

*handshake* = auto | cm | direct
	How QPs are connected on RoCE. With *auto*, the default, each path is
	tested through the RDMA CM if that answers, and its connections use the
	faster *direct* handshake, in which the daemons exchange QP numbers over
	TCP. InfiniBand always uses the CM.

*traffic_class* = auto | 0 to 255
	For heartbeats, and for connections that do not set their own: the DSCP
	times 4, plus the ECN bits. The default is *auto*, the class that the RDMA CM
	gives. On RoCE that is _default_roce_tos_ of the dialler's port.

*ack_timeout* = 1 to 31
	As _timeout_ in *ibv_modify_qp*(3), for connections that do not set their
	own. The default is 15.

*managed_ack_timeout* = 0 to 31
	The same for managed connections. The default is *ack_timeout* if that is
	set, and otherwise 0, which means the value that the RDMA CM gives on that
	path, usually 17 to 19. A lower value repeats a lost packet sooner, but a
	shorter outage then loses the result of an atomic.

*retry_count* = 0 to 6
	Likewise for _retry_cnt_. The default is 6. A request fails after
	(*retry_count* + 1) x 4.096 us x 2^*ack_timeout*: 0.94 s by default.

*force_fallback* = yes | no
	Resume managed connections without trusting the device's receive PSN. The
	default is no.

*shared_atomics* = yes | no
	Whether applications on this host may let the atomics of several connections
	work on one word. Most adapters keep that atomic only within one adapter. With
	yes, the default, a managed connection that names no rail is spread over equal
	rails only until it uses an atomic, and a raw one is not. With no at both
	hosts, all that may move are spread.

*share_tcp_from* = 0 to 1000000
	Once either host has this many peers, new paths between the two share a few
	TCP connections, instead of having one each. The default is 32.

# [timeouts]

Each is a time from 100ms to 1min.

*dial* = _time_
	How long to wait for one address of a peer to answer over TCP.
	The default is 2s.

*step* = _time_
	How long one step of a handshake may take. The default is 4s.

*cm* = _time_
	How long to wait for the RDMA CM to answer a connection request.
	The default is 2s.

# [heartbeat]

*interval* = 10ms to 1min
	The time between the zero-length RDMA WRITEs that check a path.
	The default is 100ms.

*missed* = 1 to 1000
	How many may go unanswered before the path is down. The default is 6.

*budget* = 1 to 100000000
	Heartbeats a second for the whole host. If its paths would need more, the
	idle ones share this number, and those that carry traffic keep *interval*.
	The default is 1000, which is enough for 100 paths.

# [backoff]

*first* = 1ms to 1min
	The wait after a failed attempt, which doubles with each one. The default
	is 20ms.

*max* = 1ms to 10min
	The longest wait between a connection's attempts. The default is 1s.

# [hold_down]

*first* = 100ms to 1h
	How long a better path must be steady before connections move back to it.
	Each flap doubles it. The default is 2s.

*max* = 100ms to 24h
	The longest such wait. The default is 5min.

# [access]

*allow* = _list_
	Addresses and subnets, such as 192.0.2.0/24, whose daemons may connect to
	this one, and which this one may dial. Name every network that a peer uses,
	including a management network. By default, any host may connect to a rail,
	only the local subnet may connect to another interface, and any address may
	be dialled. At most 256.

	A reload closes the TCP connections that the new list excludes. RDMA
	connections to those hosts keep their QPs, but cannot recover from a fault.

*admin_group* = _name or number_
	Its members see and control every user's connections, and may reload. With no
	value there is no such group. The default is rdmad-admin, if that exists.

*key_file* = _absolute path_
	A file with the key that all hosts share. The daemon then talks only to
	daemons that have the key, over TLS 1.3. By default there is none, and peers
	are not authenticated.

	A key is a line of 64 hexadecimal digits, as *openssl rand -hex 32* prints.
	The file may have two keys, blank lines, and comments after #. It must belong
	to the user that the daemon runs as, and give no other user access. A reload
	reads it again, and fails if it cannot be used. A daemon that starts with such
	a file refuses every peer, and says why.

	To replace a key, add the new one on every host and reload. Then remove the
	old one on every host and reload.

# [user_quota]

The most that one user, root included, may hold. Past a quota, the call fails
with *-EDQUOT* and a message that names the key, and the daemon logs
*quota.reached*. Lowering a quota closes nothing, even at a restart.

*clients* = _number_
	Open instances of the library. The default is 2048.

*connections* = _number_
	Ends of connections, dialled or accepted, and requests that wait. Closed
	ones, which are remembered for up to 70 s, count too once there are 131072
	in all. The default is 131072.

*listeners* = _number_
	The default is 4096.

*pending_accepts* = _number_
	Requests that wait at the user's listeners. The default is 65536.

*buffered_output* = 64KiB to 64GiB
	Output that the user's programs have not read yet, on the broker and control
	sockets. At the quota, new clients, connections, listeners and *rdmactl*
	requests are refused, subscribers that are behind miss events, and a library
	that is behind must register again, which loses nothing. One reply may exceed
	it. The default is 64MiB.

# [peer_quota]

The most that one other host may hold here. So that no user can shut the others
out, a request is still admitted if its listener's user holds less than a sixteenth
of the quota.

*connections* = _number_
	Connections that the peer dialled. The default is 65536.

*pending_accepts* = _number_
	The default is 16384.

*buffered_output* = 64KiB to 64GiB
	Output that the peer's daemon has not read yet, over all TCP connections to
	it. Past the quota, the TCP connection is closed and dialled again, which
	harms no RDMA connection. The default is 32MiB.

# [health]

What *rdmactl health* requires of this node.

*ports* = _list_
	The devices or ports that must work, in the forms of *use*. An entry may end
	in *@* and its own speed, with no blanks, as in mlx5\_[0-7]@400G; the last
	entry that matches a port applies. Brackets match one character. Each entry
	must match a port, and a pattern also requires the ports that it has matched
	before. By default, every port that has ever worked is required, unless
	*[devices]* leaves it out. At most 64.

*min_ports* = 0 to 256
	At least this many of those ports must work. The default is 1.

*speed* = auto | _speed_
	The least speed of each port, in *Gb/s* or *Mb/s*; *G*, *Gbps* and *Gbit/s*
	mean Gb/s, and GB/s is refused. The default is *auto*, the best speed that
	the port has had.

*flaps* = 0 to 16
	A port is flapping if it has gone down this often within *flap_window*. The
	default is 3, and 0 turns the check off.

*flap_window* = 1s to 24h
	The default is 10min.

# [watch]

*hosts* = _list_ | @_absolute path_
	Hosts to which every rail keeps a path while no connection is open, so that
	events, causes and metrics cover the fabric between jobs. Give names,
	addresses, or Slurm's ranges such as gpu[001-128,200]. A host skips itself,
	so all can have the same list. By default there are none. At most 2048, whose
	names may take 64 KiB outside files.

	A line that has only *@* and a path adds the hosts in that file, in the same
	forms, with comments after #. A reload reads the file again, and fails if it
	has an error. A daemon that starts with such a file logs the error, and does
	not watch its hosts.

# [metrics]

*listen* = off | _port_ | _address_:_port_
	Where to serve /metrics over HTTP, with no authentication. A port alone is
	on 127.0.0.1. An IPv6 address goes in brackets, and serves IPv6 only. The
	default is off.

*process_names* = yes | no
	Whether the metrics over HTTP name the users and processes of adopted QPs.
	Anyone who can reach the listener can then read those, and so can every local
	user. The default is no.

# EXAMPLE

```
[devices]
exclude = mlx5_2
prefer = mlx5_1, mlx5_0

[connections]
traffic_class = 106

[metrics]
listen = 0.0.0.0:9918
```

# SEE ALSO

*rdmad*(8), *rdmactl*(1)
