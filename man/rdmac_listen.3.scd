rdmac_listen(3)

# NAME

rdmac_listen, rdmac_listen_start, rdmac_listener_free, rdmac_listener_port,
rdmac_listener_fd - wait for connections

# SYNOPSIS

```
#include <rdmaclient.h>

int rdmac_listen(struct rdmac *client, uint16_t port,
        const struct rdmac_options *options,
        struct rdmac_listener **listener);
int rdmac_listen_start(struct rdmac *client, uint16_t port,
        const struct rdmac_options *options,
        struct rdmac_listener **listener);
void rdmac_listener_free(struct rdmac_listener *listener);
uint16_t rdmac_listener_port(struct rdmac_listener *listener);
int rdmac_listener_fd(struct rdmac_listener *listener);
```

# DESCRIPTION

*rdmac_listen*() listens on a port. rdmad has its own port numbers, separate
from TCP's and the RDMA CM's. With *RDMAC_OPT_PLAIN* the port is one of the
CM's. Port 0 picks a free one, which *rdmac_listener_port*() returns.

The listener itself uses the source address, *RDMAC_OPT_BACKLOG*,
*RDMAC_OPT_TIMEOUT_MS* and *RDMAC_OPT_PLAIN*. An accept with NULL options takes
all of the listener's. An accept with its own takes only the domain and
*RDMAC_OPT_PLAIN*; see *rdmac_next_request*(3).

*rdmac_listen_start*() does not wait. A failure makes the listener's fd
readable, and *rdmac_next_request*(3) returns it.

*rdmac_listener_fd*() returns an fd that is readable while *rdmac_next_request*(3)
would not wait.

*rdmac_listener_free*() refuses the requests not yet taken. Accepted connections
stay open.

# RETURN VALUE

A negative errno on failure. *-EADDRINUSE*: the port is taken. *-EACCES*: only
root may listen below port 1024. *-EDQUOT*: the user is at a quota.

# SEE ALSO

*rdmaclient*(7), *rdmac_next_request*(3), *rdmac_options_new*(3)
