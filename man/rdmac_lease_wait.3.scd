rdmac_lease_wait(3)

# NAME

rdmac_lease_wait, rdmac_lease_fd, rdmac_lease_report - wait for completions on private CQs, and report failures

# SYNOPSIS

```
#include <rdmaclient.h>

int rdmac_lease_wait(struct rdmac_lease *lease, int timeout_ms);
int rdmac_lease_fd(struct rdmac_lease *lease);
int rdmac_lease_report(struct rdmac_lease *lease,
        const struct ibv_wc *wc);
```

# DESCRIPTION

*rdmac_lease_wait*() sleeps until the lease's CQs may have new completions. Poll
both until they are empty before each call. The library arms the CQs and takes
their events. One thread at a time should wait on a lease.

*rdmac_lease_fd*() returns an fd. When it is readable, call *rdmac_lease_wait*()
with a timeout of 0, and then poll the CQs. It stays readable once the
generation is over.

Pass each failed completion to *rdmac_lease_report*(). Recovery then starts at
once, and events and *rdmactl*(1) show the real error.

# RETURN VALUE

A negative errno on failure. *-ENOTCONN*: the generation is over, so poll once
more and release the lease. *-EINVAL*: the connection is in a group.

# SEE ALSO

*rdmaclient*(7), *rdmac_acquire*(3), *rdmac_group_new*(3)
