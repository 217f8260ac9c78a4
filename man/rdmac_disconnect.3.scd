rdmac_disconnect(3)

# NAME

rdmac_disconnect, rdmac_abort, rdmac_conn_free - close a connection

# SYNOPSIS

```
#include <rdmaclient.h>

int rdmac_disconnect(struct rdmac_conn *conn, int timeout_ms);
int rdmac_abort(struct rdmac_conn *conn);
void rdmac_conn_free(struct rdmac_conn *conn);
```

# DESCRIPTION

*rdmac_disconnect*() waits for the posted sends to complete, for up to
*RDMAC_OPT_LINGER_MS*, and then closes. Release the connection's leases first. A
managed connection goes on recovering from faults meanwhile.

*rdmac_abort*() closes at once, flushes all work, and wakes every thread that
waits on the connection.

*rdmac_conn_free*() frees the handle. Every connection must be freed, even a
closed one. An open one is aborted. Leases stay valid until they are released.

# RETURN VALUE

0 or a negative errno. *-EBUSY*: a lease is still held. *-EINPROGRESS*: the
timeout passed, and *RDMAC_EVENT_CLOSED* will follow. *-ECONNABORTED*: it closed
without the sends being confirmed. If the connection had already ended for another
reason, *rdmac_disconnect*() returns that reason's errno.

# SEE ALSO

*rdmaclient*(7), *rdmac_connect*(3), *rdmac_acquire*(3)
