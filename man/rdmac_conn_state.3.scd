rdmac_conn_state(3)

# NAME

rdmac_conn_state, rdmac_conn_id, rdmac_conn_peer, rdmac_conn_private_data,
rdmac_conn_set_context, rdmac_conn_context - ask about a connection

# SYNOPSIS

```
#include <rdmaclient.h>

enum rdmac_state rdmac_conn_state(struct rdmac_conn *conn);
int rdmac_conn_id(struct rdmac_conn *conn,
        char id[RDMAC_ID_SIZE]);
const char *rdmac_conn_peer(struct rdmac_conn *conn);
int rdmac_conn_private_data(struct rdmac_conn *conn, void *buffer,
        size_t size);
void rdmac_conn_set_context(struct rdmac_conn *conn,
        void *context);
void *rdmac_conn_context(struct rdmac_conn *conn);
```

# DESCRIPTION

*rdmac_conn_state*() returns *RDMAC_CONNECTING*, *RDMAC_READY*,
*RDMAC_RECOVERING*, *RDMAC_CLOSING* or *RDMAC_CLOSED*. Later versions may add
states.

*rdmac_conn_id*() stores 32 hexadecimal digits and a terminator. The id is the
same at both ends and in *rdmactl*(1).

*rdmac_conn_peer*() returns the host that was dialled, or the address that the
dialler came from.

*rdmac_conn_private_data*() copies what the peer sent with its connect, accept or
reject, and returns its size or a negative errno.

*rdmac_conn_set_context*() stores a pointer in the connection, and
*rdmac_conn_context*() returns it.

# SEE ALSO

*rdmaclient*(7), *rdmac_connect*(3), *rdmac_next_event*(3)
