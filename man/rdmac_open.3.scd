rdmac_open(3)

# NAME

rdmac_open, rdmac_open_start, rdmac_close - open and close a session with rdmad

# SYNOPSIS

```
#include <rdmaclient.h>

int rdmac_open(struct rdmac **client);
int rdmac_open_start(struct rdmac **client);
void rdmac_close(struct rdmac *client);
```

# DESCRIPTION

*rdmac_open*() creates a client, which owns every other handle, and waits up to
5 s for the daemon to answer. If the daemon restarts, the client connects to it
again by itself.

*rdmac_open_start*() does not wait, and succeeds with no daemon. Connects and
listens then wait for one to appear.

*rdmac_close*() aborts the open connections and frees every handle of the
client, including leases and events. First deregister any memory that you
registered with *ibv_reg_mr*(3). It waits up to 1 s for the daemon to read the
last messages.

# RETURN VALUE

0 or a negative errno. *-EHOSTDOWN*: no daemon is running. *-ETIMEDOUT*: it does
not answer. *-EPROTONOSUPPORT*: it has no protocol version in common with the
library. *-EDQUOT*: the user is at a quota. *-EXDEV*: the process is in another
network namespace than the daemon. *-EMFILE*, *-ENOMEM*: the process or the daemon
is out of files or memory; *rdmac_last_error*(3) says which.

# SEE ALSO

*rdmaclient*(7), *rdmac_connect*(3), *rdmac_listen*(3)
