rdmac_domain_new(3)

# NAME

rdmac_domain_new, rdmac_domain_free, rdmac_default_domain, rdmac_domain_pd - keep peers away from each other's memory

# SYNOPSIS

```
#include <rdmaclient.h>

int rdmac_domain_new(struct rdmac *client,
        struct rdmac_domain **domain);
int rdmac_domain_free(struct rdmac_domain *domain);
struct rdmac_domain *rdmac_default_domain(struct rdmac *client);
int rdmac_domain_pd(struct rdmac_domain *domain,
        const char *device, struct ibv_pd **pd);
```

# DESCRIPTION

A domain holds a PD on each device. Memory registered in it is open to every
peer connected in it, so use several to isolate peers.

*rdmac_domain_new*() creates one, and *rdmac_domain_free*() frees it.
*rdmac_default_domain*() returns the one that is used when the options name no
other; it is freed with the client.

*rdmac_domain_pd*() stores the domain's PD on a device, for registering memory
before there is a connection. That PD lasts as long as the domain, and the
device cannot be removed until then.

# RETURN VALUE

0 or a negative errno. *-EBUSY*: a connection, lease, listener, group or
registration still uses the domain. *-ENODEV*: there is no such device.

# SEE ALSO

*rdmaclient*(7), *rdmac_options_new*(3)
