rdmaclient(7)

# NAME

rdmaclient - RDMA RC connections that recover from faults

# SYNOPSIS

```
#include <rdmaclient.h>

rdmac_open(&client);
rdmac_connect(client, "storage-1", 7000, NULL, &conn);
rdmac_acquire(conn, timeout_ms, &lease);
ibv_post_send(rdmac_lease_qp(lease), &wr, &bad);
rdmac_release(lease);
```

Build with *pkg-config --cflags --libs rdmaclient*, as C or C++.

# DESCRIPTION

The library asks *rdmad*(8) for connections, and creates their QPs in the
application's process. A _connection_ outlives its QPs. Each pair of QPs that
serves it is a _generation_, and is handed to the application only after a test
WRITE, the _probe_, has succeeded in each direction. The end that connects is
the _dialler_, and the other is the _acceptor_.

The library handles no signals, and never prints or exits, unless a bug in the
library fails one of its assertions.

In _raw mode_, the default, the application uses ordinary verbs on a real QP.
After a fault its work is flushed, and it gets a new QP. In _managed mode_ it
posts and polls through the library, and sees a fault only as a delay, with four
exceptions. An atomic's result can be lost, it can be unknown whether a WRITE
ran (see *rdmac_conn_guarantee*(3)), and the peer can be gone: completions
report these. Soft-RoCE can also damage data and report success when packets are
reordered or a READ's response cannot be sent. The library notices that only
sometimes, and afterwards.

# PLAIN PEERS

With *RDMAC_OPT_PLAIN*, a raw connection dials or accepts an ordinary librdmacm
program that has no daemon. The port is then one of the RDMA CM, and the host
must resolve to an address on an RDMA device. There is no probe and no
heartbeat.

Private data passes unchanged, padded with zeroes to the most that fits: 56
bytes with a connect, 196 with an accept and 148 with a reject. More gives
*-EINVAL*.

After a disconnect or a fault, a dialler dials again until
*RDMAC_OPT_GIVE_UP_MS*, and each later *RDMAC_EVENT_UP* has the flag
*RDMAC_EVENT_NEW_PEER*. An accepted connection closes. A restart of the daemon
disconnects.

The peer is asked to repeat a SEND until a receive has been posted. If it
overrides its QP's _rnr_retry_, post to a group's SRQ before the connect or the
accept; see *rdmac_group_new*(3).

# RULES FOR EVERY CALL

*Errors*
	Calls return 0 or a negative errno, and leave their outputs unchanged when
	they fail. *rdmac_last_error*(3) then describes the failure. *-EINVAL* is a
	bad argument and *-ENOMEM* a lack of memory. Functions that free something
	accept NULL.

*Timeouts*
	They are in milliseconds. 0 does not wait, and gives *-EAGAIN* where a wait
	would give *-ETIMEDOUT*. *RDMAC_FOREVER* has no limit. Signals do not
	interrupt a wait. A call is never held up by another thread's memory
	registration or wait for the network, nor while the library creates or
	connects another connection's QP. It can be while the library ends or
	destroys one, or first uses a device.

*Threads*
	Any call may be made from any thread at any time, with two exceptions:
	nothing may be using a handle while it is being freed, and options must not
	be changed while another thread uses them. The library runs one thread of
	its own for each client, with signals blocked, and starts a second if a
	device appears or is removed while managed memory is registered. Each
	Soft-RoCE device adds one that destroys QPs. Each lookup of a host name has
	one while it lasts, for which *rdmac_close*(3) does not wait, so *dlclose*(3)
	leaves the library loaded.

*fork*(2)
	In the child, calls on inherited handles fail with *-ECHILD* or do nothing,
	without touching the device. The child may open a client of its own.

*File descriptors*
	They belong to the library. Poll them for reading; never read or close them.

# CALLS

The client: *rdmac_open*(3), *rdmac_last_error*(3), *rdmac_options_new*(3)

Connections: *rdmac_connect*(3), *rdmac_listen*(3), *rdmac_next_request*(3),
*rdmac_conn_state*(3), *rdmac_disconnect*(3)

Raw QPs: *rdmac_acquire*(3), *rdmac_lease_wait*(3), *rdmac_group_new*(3)

Managed mode: *rdmac_reg_mr*(3), *rdmac_post_send*(3), *rdmac_poll*(3)

Events: *rdmac_next_event*(3), *rdmac_event_type*(3)

Memory: *rdmac_domain_new*(3)

# ENVIRONMENT

*RDMAD_RUN_DIR*
	The folder of the daemon's sockets, in place of /run/rdmad.

# SEE ALSO

*rdmad*(8), *rdmactl*(1), *ibv_post_send*(3)
