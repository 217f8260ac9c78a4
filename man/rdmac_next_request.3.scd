rdmac_next_request(3)

# NAME

rdmac_next_request, rdmac_request_peer, rdmac_request_managed,
rdmac_request_private_data, rdmac_accept, rdmac_accept_start, rdmac_reject - accept or reject a connection

# SYNOPSIS

```
#include <rdmaclient.h>

int rdmac_next_request(struct rdmac_listener *listener,
        int timeout_ms, struct rdmac_request **request);
const char *rdmac_request_peer(struct rdmac_request *request);
int rdmac_request_managed(struct rdmac_request *request);
const void *rdmac_request_private_data(struct rdmac_request *request,
        size_t *size);
int rdmac_accept(struct rdmac_request *request,
        const struct rdmac_options *options,
        struct rdmac_conn **conn);
int rdmac_accept_start(struct rdmac_request *request,
        const struct rdmac_options *options,
        struct rdmac_conn **conn);
int rdmac_reject(struct rdmac_request *request,
        const void *private_data, size_t size);
```

# DESCRIPTION

*rdmac_next_request*() waits for an incoming connection request. The request has
no QP until it is accepted. Each request must be given to *rdmac_accept*(),
*rdmac_accept_start*() or *rdmac_reject*(). These free it even when they fail,
except with *-EINVAL*.

*rdmac_request_managed*() returns 1 if the dialler set *RDMAC_OPT_MANAGED*, and
otherwise 0.

*rdmac_request_peer*() returns the address that the dialler came from.
*rdmac_request_private_data*() returns the bytes that it sent, and stores their
size. Both last as long as the request. The bytes come from the peer: check them
before trusting or printing them.

*rdmac_accept*() returns once a QP has been connected and tested.
*rdmac_accept_start*() does not wait: *RDMAC_EVENT_UP* or *RDMAC_EVENT_CLOSED*
follows.

With NULL options, all of the listener's apply. Other options replace them, so
what they leave unset has the library's default: that includes the group, the
device, the private data and *RDMAC_OPT_MANAGED*. There are two exceptions.
*RDMAC_OPT_PLAIN* is always the listener's. The listener's domain is kept,
unless the options name a domain, or a group that was made with one.

A group that was made without a domain is in the default domain. If the listener
is in another, an accept into that group fails with *-EINVAL*, unless its
options name the default domain too.

*rdmac_reject*() refuses the request, and sends up to *RDMAC_PRIVATE_DATA_MAX*
bytes of private data to the dialler.

# RETURN VALUE

0 or a negative errno. An accept fails as *rdmac_connect*(3) does, or because the
dialler has gone meanwhile.

# SEE ALSO

*rdmaclient*(7), *rdmac_listen*(3), *rdmac_conn_state*(3)
