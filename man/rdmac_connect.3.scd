rdmac_connect(3)

# NAME

rdmac_connect, rdmac_connect_start - connect to a listener

# SYNOPSIS

```
#include <rdmaclient.h>

int rdmac_connect(struct rdmac *client, const char *host,
        uint16_t port, const struct rdmac_options *options,
        struct rdmac_conn **conn);
int rdmac_connect_start(struct rdmac *client, const char *host,
        uint16_t port, const struct rdmac_options *options,
        struct rdmac_conn **conn);
```

# DESCRIPTION

*rdmac_connect*() connects to _port_ at _host_, which is any name or address of
the peer, even an address that is not on an RDMA device. It returns once a QP
has been connected and tested, or fails after *RDMAC_OPT_TIMEOUT_MS*. From then
on the connection recovers from faults by itself.

A name is resolved in the calling process, by *getaddrinfo*(3) on a thread of
the library, and the timeout includes that. Up to 8 addresses are tried in turn.
The name is looked up again if none answers, and for each redial. A daemon of
release 0.1.0 resolves the name itself, as its host sees it.

*rdmac_connect_start*() does not wait. *RDMAC_EVENT_UP* or *RDMAC_EVENT_CLOSED*
follows, or wait in *rdmac_acquire*(3).

A failed *rdmac_connect*() returns no connection. So to read the private data of
a reject, use *rdmac_connect_start*(), and call *rdmac_conn_private_data*(3) once
the connection has closed.

Free every connection with *rdmac_conn_free*(3).

# RETURN VALUE

0 or a negative errno, among them:

*-ENXIO*
	The name is not known, or the name service did not answer in time.

*-EHOSTUNREACH*, *-EHOSTDOWN*
	The host does not answer on TCP port 918, or no daemon runs there.

*-EACCES*
	The peer's daemon does not allow this host.

*-ENODEV*, *-ENETUNREACH*
	A host has no RDMA device with an address, or no local address can reach one
	of the peer's.

*-ECONNREFUSED*, *-EBUSY*
	Nothing listens on the port, or the peer rejected the request; or the
	listener's backlog is full.

*-ETIMEDOUT*
	RDMA traffic does not reach the peer, or the peer did not accept in time.

*-ERANGE*
	The device refuses a size in the options. *rdmac_last_error*(3) and the text
	of *RDMAC_EVENT_CLOSED* name the option.

*-EIO*
	The peer could not create its QP.

*-EPROTOTYPE*
	One end is managed and the other raw.

*-EDQUOT*
	A quota or a limit of either daemon was reached. *rdmac_last_error*(3) names
	the quota; see *rdmad.conf*(5).

# SEE ALSO

*rdmaclient*(7), *rdmac_options_new*(3), *rdmac_listen*(3),
*rdmac_disconnect*(3)
