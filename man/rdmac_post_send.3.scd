rdmac_post_send(3)

# NAME

rdmac_post_send, rdmac_post_recv, rdmac_conn_guarantee - post work on a managed connection

# SYNOPSIS

```
#include <rdmaclient.h>

int rdmac_post_send(struct rdmac_conn *conn,
        struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr);
int rdmac_post_recv(struct rdmac_conn *conn,
        struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr);
int rdmac_conn_guarantee(struct rdmac_conn *conn);
```

# DESCRIPTION

*rdmac_post_send*() and *rdmac_post_recv*() are like *ibv_post_send*(3) and
*ibv_post_recv*(3), for a connection with *RDMAC_OPT_MANAGED*. They may be called
at any time from *rdmac_connect_start*(3) on, during an outage too. The opcodes
are SEND and WRITE, with or without an immediate, READ and the two atomics. Keys
come from *rdmac_mr_key*(3).

Across faults, each message, WRITE and atomic takes effect once and in order, or
its completion says that it did not, or that this cannot be known. READs, and
WRITEs that were cut short, are repeated.

*rdmac_conn_guarantee*() returns the guarantee that the devices of the latest
generation can give.

*RDMAC_GUARANTEE_EXACT*
	After a fault, the library can tell for every request whether it ran.

*RDMAC_GUARANTEE_MESSAGES*
	Each SEND and each WRITE with an immediate arrives once. If a fault leaves
	it unknown whether another WRITE or an atomic ran, the connection closes;
	but see *RDMAC_OPT_REPEAT_WRITES*.

# RETURN VALUE

A negative errno on failure. *-ENOMEM*: the queue is full, so poll.
*-ENOTCONN*: the peer has gone, and the event that announces the next has not
been freed; see *RDMAC_OPT_REDIAL* in *rdmac_options_new*(3). Unless it is NULL,
_bad_wr_ gets the first request that was not taken.

# SEE ALSO

*rdmaclient*(7), *rdmac_poll*(3), *rdmac_reg_mr*(3), *rdmac_options_new*(3)
