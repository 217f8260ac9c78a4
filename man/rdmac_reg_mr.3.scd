rdmac_reg_mr(3)

# NAME

rdmac_reg_mr, rdmac_dereg_mr, rdmac_mr_key - register memory for managed connections

# SYNOPSIS

```
#include <rdmaclient.h>

int rdmac_reg_mr(struct rdmac_domain *domain, void *address,
        size_t length, unsigned int access, struct rdmac_mr **mr);
void rdmac_dereg_mr(struct rdmac_mr *mr);
uint32_t rdmac_mr_key(const struct rdmac_mr *mr);
```

# DESCRIPTION

*rdmac_reg_mr*() registers memory on every device that has an active port,
including those that get one later, or on one device if all are down. _access_ takes these flags of *ibv_reg_mr*(3):
LOCAL_WRITE, REMOTE_WRITE, REMOTE_READ, REMOTE_ATOMIC, ON_DEMAND, HUGETLB and
RELAXED_ORDERING. A domain holds up to 16384 registrations, and the memlock
limit counts each once for every device. *rdmac_dereg_mr*() deregisters the
memory. When it returns, no device has that memory registered.

It fails if the memlock limit is reached, if every device refuses the memory, or
if a device that one of the domain's managed connections is using does. Any
other device that refuses, as one without on-demand paging does, is left out:
the domain's managed connections cannot use it while that memory is registered.

Neither call holds up another thread's calls, or a recovery. The library
registers the domain's memory on a new device when a connection first needs it
there. That connection waits for it. *rdmac_dereg_mr*() also waits if its region
is being registered at that moment.

*rdmac_mr_key*() returns the key, which is both the lkey and the rkey, for managed
connections only. It stays valid when a connection changes devices. A domain never
reuses a key.

# RETURN VALUE

*rdmac_reg_mr*() returns 0 or a negative errno. *-ENOSPC* means that the domain
has no key left, as it holds the most registrations.

# SEE ALSO

*rdmaclient*(7), *rdmac_post_send*(3), *rdmac_domain_new*(3)
