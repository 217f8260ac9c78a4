rdmac_connect(3)

# NAME

rdmac_connect, rdmac_connect_start - dial a listener on another host, or on this one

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

*rdmac_connect*() dials _port_ at _host_, which is any name or address of the
peer, even one with no RDMA. It returns once a probed QP is ready, or fails
after *RDMAC_OPT_TIMEOUT_MS*. From then on the connection heals by itself.

*rdmac_connect_start*() does not wait. *RDMAC_EVENT_UP* or *RDMAC_EVENT_CLOSED*
follows, or wait in *rdmac_acquire*(3).

Free every connection with *rdmac_conn_free*(3).

# RETURN VALUE

0 or a negative errno, among them:

*-ENXIO*
	The name is not known.

*-EHOSTUNREACH*, *-EHOSTDOWN*
	The host does not answer on TCP port 918, or no daemon runs there.

*-EACCES*
	The peer's daemon does not allow this host.

*-ENODEV*, *-ENETUNREACH*
	A host has no RDMA device with an address, or no two rails fit.

*-ECONNREFUSED*, *-EBUSY*
	Nothing listens there or the peer rejected it, or the backlog is full.

*-ETIMEDOUT*
	RDMA does not pass, or the peer did not accept in time.

*-EDQUOT*
	A quota or a limit of either daemon was reached. *rdmac_last_error*(3) names
	the quota; see *rdmad.conf*(5).

# SEE ALSO

*rdmaclient*(7), *rdmac_options_new*(3), *rdmac_listen*(3),
*rdmac_disconnect*(3)
